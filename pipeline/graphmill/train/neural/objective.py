"""What the training loop needs of a model."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from graphmill.runtime.arrays import Array
from graphmill.train.neural.input_layer import InputLayer
from graphmill.train.neural.plan import Steps

# Makes a float32 array of zeros on local disk, with a row for each node and so many columns.
Scratch = Callable[[int], Array]


class Embedded(NamedTuple):
    vectors: Array
    statuses: Array  # cold where the model has nothing to say
    by_relation: dict[str, Array] = {}


class Objective(Protocol):
    """Every rank has the whole model, and takes its share of each batch."""

    inputs: InputLayer
    network: nn.Module
    steps: Steps

    def prepare(self) -> None:
        """Do what needs the other ranks, before the first step."""

    def loss(self, step: int) -> tuple[Tensor, int]:
        """The summed loss of this rank's share, and the size of the whole batch."""

    def embed(self, scratch: Scratch) -> Embedded: ...
