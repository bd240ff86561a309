"""The graph attention network (Velickovic et al. 2018)."""

from typing import TYPE_CHECKING, Self

from pydantic import PositiveInt, model_validator

from graphmill.models.neural.base import Classifier

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network


class Gat(Classifier):
    """Each layer attends to a node and its neighbours."""

    heads: PositiveInt = 4  #: Attention heads, which share `dim`.

    @model_validator(mode="after")
    def _heads_are_whole(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"{self.heads} heads share dim, which is {self.dim}. Make dim a multiple of heads.")
        return self

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.neural.networks.gat import GatLayer
        from graphmill.train.neural.gnn.stack import Stack

        return Stack(embedder, self.dropout, lambda channels: GatLayer(self.dim, channels, self.heads, self.dropout))
