"""How a neural model lies on the ranks' devices. `graphmill check` and the trainer ask the model in the same terms."""

from typing import NamedTuple


class GraphSize(NamedTuple):
    nodes: int
    arcs: int = 0
    relations: int = 0


class Room(NamedTuple):
    free: int | None = None  # the least that a rank has on its device, if that is known
    ranks: int = 1  # on all hosts
    on_gpu: bool = False


class Placement(NamedTuple):
    held: int  # bytes on each device, besides a batch
    shards: int = 1  # of the ID table. With one, every rank has all of it
    fanouts: list[int] | None = None  # without them, a GNN propagates over the whole graph
