"""The graph isomorphism network (Xu et al. 2019)."""

from typing import TYPE_CHECKING

from graphmill.models.neural.base import Layered

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network


class Gin(Layered):
    """Each layer is a small network on the sum of a node and its neighbours."""

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.neural.networks.gin import GinLayer
        from graphmill.train.neural.gnn.stack import Stack

        return Stack(embedder, self.dropout, lambda _: GinLayer(self.dim))
