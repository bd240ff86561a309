"""How a neural model's training is cut into steps, and the memory that it takes. Imports no torch."""

import math
from typing import NamedTuple

from graphmill.config.neural import Gatne, Gnn, LightGcn, Neural
from graphmill.errors import InputError
from graphmill.runtime.usage import format_bytes

# Small data gets smaller batches and more epochs, since a model needs some hundreds of steps to learn anything.
_MIN_STEPS_PER_EPOCH, _SMALLEST_BATCH, _MIN_STEPS = 24, 256, 300
_SUPERVISED_BATCH = 512
_WARMUP = 0.05

# Past this many arcs, a pass over all of them costs more than sampling a batch's neighbourhood.
_MAX_WHOLE_ARCS = 50_000_000
_SAMPLED_FANOUT = 5


class Steps(NamedTuple):
    per_epoch: int
    total: int

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: a short rise, and then a straight fall to zero."""
        return min((step + 1) / math.ceil(_WARMUP * self.total), (1 - step / self.total) / (1 - _WARMUP), 1)

    def span(self, step: int, num_examples: int) -> range:
        """A step's places among an epoch's examples."""
        place = step % self.per_epoch
        return range(num_examples * place // self.per_epoch, num_examples * (place + 1) // self.per_epoch)


def plan_steps(model: Neural, num_examples: int, share: float = 1, largest_batch: int | None = None) -> Steps:
    """The batch is that of all ranks together, so the number of ranks does not change what is learnt."""
    largest = _SUPERVISED_BATCH if model.is_supervised else largest_batch or model.LARGEST_BATCH
    batch = model.batch_size or min(max(num_examples // _MIN_STEPS_PER_EPOCH, _SMALLEST_BATCH), largest)
    per_epoch = math.ceil(num_examples / batch)
    epochs = model.epochs or max(model.USUAL_EPOCHS, math.ceil(_MIN_STEPS / per_epoch))
    return Steps(per_epoch, math.ceil(epochs * per_epoch * share))


def fanouts_of(model: Gnn, num_arcs: int) -> list[int] | None:
    """None is LightGCN over the whole graph."""
    if isinstance(model, LightGcn) and not model.fanouts and num_arcs > _MAX_WHOLE_ARCS:
        return [_SAMPLED_FANOUT] * model.layers
    return model.fanouts


def table_width(model: Neural, num_relations: int) -> int:
    """The floats that are learnt for each node."""
    return model.dim + num_relations * model.edge_dim if isinstance(model, Gatne) else model.dim


def device_bytes(model: Neural, num_nodes: int, num_arcs: int, num_relations: int) -> int:
    """What each rank holds on its device, besides a batch."""
    table = num_nodes * (4 * table_width(model, num_relations) + 5)
    if isinstance(model, Gnn) and not fanouts_of(model, num_arcs):
        return 6 * table + 8 * num_arcs  # with the layers and their gradients
    return table


def require_room(model: Neural, num_nodes: int, needed: int, free: int | None) -> None:
    if free is not None and needed > free:
        sample = "set fanouts to sample neighbours, " * (isinstance(model, LightGcn) and not model.fanouts)
        raise InputError(
            f"{model.algorithm} keeps all {num_nodes:,} nodes x {model.dim} on every rank, which needs "
            f"{format_bytes(needed)}, and a rank has {format_bytes(free)}.\n"
            f"Lower dim, {sample}use fewer ranks on a host, or use a walk model, whose tables are sharded."
        )
