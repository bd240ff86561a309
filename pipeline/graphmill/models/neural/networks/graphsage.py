"""With one channel, this computes what PyTorch Geometric's `SAGEConv` does."""

from torch import Tensor, nn

from graphmill.train.neural.gnn.blocks import Block


class SageLayer(nn.Module):
    """The mean aggregator, with weights for each channel."""

    def __init__(self, dim: int, channels: list[str]) -> None:
        super().__init__()
        self.own = nn.Linear(dim, dim)
        self.neighbors = nn.ModuleDict({name: nn.Linear(dim, dim, bias=False) for name in channels})

    def forward(self, vectors: Tensor, block: Block) -> Tensor:
        total: Tensor = self.own(vectors.index_select(0, block.own))
        for linear, hop in zip(self.neighbors.values(), block.hops, strict=True):
            total = total + block.widen(hop, linear(hop.mean(vectors)))
        return total
