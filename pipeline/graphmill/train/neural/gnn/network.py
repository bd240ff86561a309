"""What the training needs of a graph neural network, and the stack of learnt layers that several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from torch import Tensor, nn
from torch.nn import functional

from graphmill.runtime.arrays import Array
from graphmill.train.neural.gnn.blocks import Block, Channel
from graphmill.train.neural.inputs import dropout
from graphmill.train.neural.task import Embedded, Scratch

if TYPE_CHECKING:
    from graphmill.models.neural.base import Layered
    from graphmill.train.neural.gnn.embedder import Embedder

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


class Stack(Network):
    """Without labels a node's input is added to the result, which then has length 1.

    A layer is made from the channels' names. It takes the vectors of a block's sources, and returns its targets'.
    """

    def __init__(self, model: "Layered", embedder: "Embedder", make_layer: Callable[[list[str]], nn.Module]) -> None:
        super().__init__()
        self.channels, self.dropout = [embedder.channel((way,)) for way in embedder.directions], model.dropout
        self.layers = nn.ModuleList(make_layer([each.name for each in self.channels]) for _ in model.fanouts)
        self.head = nn.Linear(model.dim, len(labels.classes)) if (labels := embedder.job.labelled) else None

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        result = self.layers[number](dropout(vectors, self.dropout), block)
        if number + 1 < len(self.layers) or self.head:
            return functional.elu(result)
        return functional.normalize(result + inputs)
