"""TransE (Bordes et al. 2013)."""

from pydantic import Field

from graphmill.models.neural.facts import FactModel
from graphmill.train.settings.facts import Join, Rows


class TransE(FactModel):
    """An edge type is a step from the source. Nodes have the length 1, so the nearest has the highest dot product."""

    ON_SPHERE, SCORE_SCALE = True, 10

    regularization: float = Field(0.0, ge=0, le=100)

    def query(self, nodes: Rows, edges: Rows, join: Join) -> Rows:
        return nodes + edges
