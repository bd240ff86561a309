"""LightGCN (He et al. 2020)."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from graphmill.config.base import Amount
from graphmill.config.topk import Metric
from graphmill.models.neural import Fanouts, Gnn

if TYPE_CHECKING:
    from graphmill.train.neural.gnn.embedder import Embedder
    from graphmill.train.neural.gnn.network import Network

# Past this many arcs, a pass over all of them costs more than sampling a batch's neighbourhood.
_MAX_WHOLE_ARCS = 50_000_000
_SAMPLED_FANOUT = 5


class LightGcn(Gnn):
    """Smooths each node's vector over the graph, with no weights of its own."""

    USUAL_EPOCHS, LARGEST_BATCH = 12, 32768

    dim: int = Field(64, ge=2, le=4096)
    layers: int = Field(3, ge=1, le=8)  #: Steps of propagation.
    fanouts: Fanouts | None = None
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

    def fanouts_for(self, num_arcs: int) -> list[int] | None:
        return self.fanouts or ([_SAMPLED_FANOUT] * self.layers if num_arcs > _MAX_WHOLE_ARCS else None)

    def device_bytes(self, num_nodes: int, num_arcs: int, num_relations: int) -> int:
        table = super().device_bytes(num_nodes, num_arcs, num_relations)
        return table if self.fanouts_for(num_arcs) else 6 * table + 8 * num_arcs  # with the layers and their gradients

    def require_room(self, num_nodes: int, needed: int, free: int | None, other_fix: str = "") -> None:
        super().require_room(num_nodes, needed, free, "" if self.fanouts else "set fanouts to sample neighbours, ")

    def network(self, embedder: "Embedder") -> "Network":
        from graphmill.models.networks.lightgcn import LightNetwork

        return LightNetwork(self, embedder)
