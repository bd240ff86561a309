"""DistMult (Yang et al. 2015)."""

from graphmill.models.neural.facts import FactModel
from graphmill.train.settings.facts import Join, Rows


class DistMult(FactModel):
    """An edge type scales each dimension."""

    def query(self, nodes: Rows, edges: Rows, join: Join) -> Rows:
        return nodes * edges
