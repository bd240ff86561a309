"""What the trainer needs of a device. `cpu.py` and `gpu.py` each provide it."""

from typing import NamedTuple, Protocol

from torch import Tensor


class Routing(NamedTuple):
    """A pair's bucket is `first_buckets[source's partition, target's partition] + target's type`."""

    first_buckets: Tensor  # [partitions, partitions], int32
    type_stops: Tensor  # [types], int32: the row after each type's last

    @property
    def num_partitions(self) -> int:
        return len(self.first_buckets)

    @property
    def num_buckets(self) -> int:
        return self.num_partitions**2 * len(self.type_stops)


class Rates(NamedTuple):
    """A row moves at `rate` times its factor."""

    rate: float
    source_factors: Tensor
    target_factors: Tensor


class Negatives(NamedTuple):
    aliases: Tensor  # [rows, 2], int32
    first_row: int
    per_tile: int
    key: int


class Backend(Protocol):
    def make_pairs(self, walks: Tensor, reach: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
        """Return the pairs [n, 2] in order of bucket, as places within their partitions, and each bucket's size.

        Each node of `walks` is the target of the nodes up to `reach` steps from it. Without `reach`, a walk is
        one edge, from source to target.
        """

    def train(self, sources: Tensor, targets: Tensor, pairs: Tensor, negatives: Negatives, rates: Rates) -> None:
        """Train two partitions on the pairs between them, whose targets are all of one type."""

    def take_loss(self) -> tuple[float, float]:
        """Return the summed loss of a sample of the pairs since the last call, and their number."""
