"""GraphSAGE (Hamilton et al. 2017)."""

from typing import TYPE_CHECKING

from graphmill.models.neural.base import Classifier

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network


class GraphSage(Classifier):
    """Each layer combines a node with the mean of its neighbours."""

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.neural.networks.graphsage import SageLayer
        from graphmill.train.neural.gnn.stack import Stack

        return Stack(embedder, self.dropout, lambda channels: SageLayer(self.dim, channels))
