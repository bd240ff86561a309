"""With one channel, this computes what PyTorch Geometric's `GINConv` does."""

import torch
from torch import Tensor, nn

from graphmill.train.neural.gnn.blocks import Block


class GinLayer(nn.Module):
    """A sample's sum is scaled up to stand for all neighbours."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.epsilon = nn.Parameter(torch.zeros(1))
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.LayerNorm(dim), nn.ReLU(), nn.Linear(dim, dim))

    def forward(self, vectors: Tensor, block: Block) -> Tensor:
        total = (1 + self.epsilon) * vectors.index_select(0, block.own)
        for hop in block.hops:
            total = total + block.widen(hop, hop.mean(vectors) * hop.degrees[:, None])
        result: Tensor = self.mlp(total)
        return result
