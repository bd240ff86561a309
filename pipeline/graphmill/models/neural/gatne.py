"""GATNE (Cen et al. 2019)."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from graphmill.models.neural.base import Gnn
from graphmill.train.settings.neural import Fanouts

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network


class Gatne(Gnn):
    """Gives each node a vector for each relation, as well as one overall."""

    edge_dim: int = Field(16, ge=1, le=4096)  #: The length of the vector that is learnt for each node and relation.
    fanouts: Fanouts = [10]

    @model_validator(mode="after")
    def _one_layer(self) -> Self:
        if len(self.fanouts) > 1:
            raise ValueError(f"fanouts has {len(self.fanouts)} entries, and gatne has one layer. Give one.")
        return self

    def table_shape(self, relations: list[str]) -> str:
        return f"gatne x {self.dim}, with {self.edge_dim} for each of {', '.join(relations)}"

    def table_width(self, num_relations: int) -> int:
        return self.dim + num_relations * self.edge_dim

    def relation_floats(self, num_relations: int) -> int:
        return num_relations * self.dim

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.neural.networks.gatne import GatneNetwork

        return GatneNetwork(embedder, self.dim, self.edge_dim)
