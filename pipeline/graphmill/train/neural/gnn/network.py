"""What the training needs of a graph neural network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from graphmill.runtime.arrays import Array
from graphmill.train.neural.gnn.blocks import Block, Channel
from graphmill.train.neural.objective import Embedded, Scratch

CHUNK_ROWS = 1 << 16


class Network(nn.Module, ABC):
    """Layers that can be computed one at a time. Messages go both ways along a directed relation too."""

    channels: list[Channel]
    dropout = 0.0
    corrects_negatives = True  # see `Pairs` for both
    lookalikes: float | None = 0

    @abstractmethod
    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        """From the vectors of the block's sources, and the inputs of its targets, to the targets' next vectors."""

    def propagate(self, inputs: Tensor) -> Tensor:
        """All layers over the whole graph, for a model that has no fanouts."""
        raise NotImplementedError

    def for_loss(self, vectors: Tensor, places: Array, relations: Array) -> tuple[Tensor, Array]:
        """The unit vectors that pairs are scored by, and where each of `places` is in them for its relation."""
        return vectors, places

    def finish(self, embedded: Embedded, scratch: Scratch) -> Embedded:
        """From the last layer of all nodes to what is published."""
        return embedded
