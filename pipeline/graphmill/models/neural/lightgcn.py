"""LightGCN (He et al. 2020)."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from graphmill.config.base import Amount
from graphmill.config.topk import Metric
from graphmill.models.neural.base import Gnn
from graphmill.train.settings.neural import TABLE_SHARE, Fanouts
from graphmill.train.settings.placement import GraphSize, Placement, Room

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network

# Past this many arcs, a CPU's pass over all of them costs more than sampling a batch's neighbourhood.
_MAX_WHOLE_ARCS = 50_000_000
_MAX_WHOLE_ARCS_ON_GPU = 2**31 - 1  # there, sampling waits for the host, and the only limit is an arc's 32-bit place
_WHOLE_TABLES = 6  # with the layers and their gradients
_SAMPLED_FANOUT = 5


class LightGcn(Gnn):
    """Smooths each node's vector over the graph, with no weights of its own."""

    USUAL_EPOCHS, LARGEST_BATCH = 12, 32768

    dim: int = Field(64, ge=2, le=4096)
    layers: int = Field(3, ge=1, le=8)  #: Steps of propagation.
    fanouts: Fanouts | None = None
    #: The share of an edge's targets that training swaps for similar ones. By default up to 0.5, on dense data.
    lookalikes: Annotated[float, Field(ge=0, le=1)] | None = None
    temperature: Amount = 0.13
    learning_rate: Amount = 0.1  #: The peak learning rate.

    @model_validator(mode="after")
    def _one_fanout_a_layer(self) -> Self:
        if self.fanouts and len(self.fanouts) != self.layers:
            raise ValueError(f"fanouts has {len(self.fanouts)} entries, and layers is {self.layers}. Give one a layer.")
        return self

    @property
    def metric(self) -> Metric:
        return "dot"

    def place(self, graph: GraphSize, room: Room) -> Placement:
        # On a GPU, embedding_bag makes one more index for each arc.
        whole = _WHOLE_TABLES * self.table_bytes(graph) + (12 if room.on_gpu else 8) * graph.arcs
        fits = room.free is None or whole <= room.free * (TABLE_SHARE if room.on_gpu else 1)
        is_small = graph.arcs <= (_MAX_WHOLE_ARCS_ON_GPU if room.on_gpu else _MAX_WHOLE_ARCS)
        if not self.fanouts and is_small and fits:
            return Placement(whole)
        return super().place(graph, room)._replace(fanouts=self.fanouts or [_SAMPLED_FANOUT] * self.layers)

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.neural.networks.lightgcn import LightNetwork

        return LightNetwork(embedder, self.layers, self.lookalikes)
