"""The stack of learnt layers that several networks share."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from graphmill.train.neural.gnn.blocks import Block
from graphmill.train.neural.gnn.embedder import Embedder
from graphmill.train.neural.gnn.network import Network
from graphmill.train.neural.input_layer import dropout


class Stack(Network):
    """Without labels a node's input is added to the result, which then has length 1.

    A layer is made from the channels' names. It takes the vectors of a block's sources, and returns its targets'.
    """

    def __init__(self, embedder: Embedder, dropout_share: float, make_layer: Callable[[list[str]], nn.Module]) -> None:
        super().__init__()
        model, self.dropout = embedder.job.model, dropout_share
        self.channels = [embedder.channel((way,)) for way in embedder.directions]
        self.layers = nn.ModuleList(make_layer([each.name for each in self.channels]) for _ in model.fanouts or ())
        self.head = nn.Linear(model.dim, len(labels.classes)) if (labels := embedder.job.labelled) else None

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        result = self.layers[number](dropout(vectors, self.dropout), block)
        if number + 1 < len(self.layers) or self.head:
            return functional.elu(result)
        return functional.normalize(result + inputs)
