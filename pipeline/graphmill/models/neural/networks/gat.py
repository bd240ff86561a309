"""With one channel, this computes what PyTorch Geometric's `GATConv` does."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.train.neural.gnn.blocks import Block, Hop
from graphmill.train.neural.input_layer import dropout


class GatLayer(nn.Module):
    """A node attends to itself too, and an arc's weight scales its odds."""

    def __init__(self, dim: int, channels: list[str], heads: int, attention_dropout: float) -> None:
        super().__init__()
        self.channels = nn.ModuleDict({name: _Attention(dim, heads, attention_dropout) for name in channels})
        self.bias = nn.Parameter(torch.zeros(dim))

    def forward(self, vectors: Tensor, block: Block) -> Tensor:
        total: Tensor = self.bias
        for attention, hop in zip(self.channels.values(), block.hops, strict=True):
            total = total + block.widen(hop, attention(vectors, block.own[hop.targets], hop))
        return total


class _Attention(nn.Module):
    def __init__(self, dim: int, heads: int, attention_dropout: float) -> None:
        super().__init__()
        self.shape, self.dropout = (heads, dim // heads), attention_dropout
        self.project = nn.Linear(dim, dim, bias=False)
        self.sender, self.receiver = (nn.Parameter(torch.empty(self.shape)) for _ in range(2))
        for weight in (self.project.weight, self.sender, self.receiver):
            nn.init.xavier_uniform_(weight)

    def forward(self, vectors: Tensor, own: Tensor, hop: Hop) -> Tensor:
        # Shapes: [nodes or arcs, heads] for scores, and [nodes or arcs, heads, width] for vectors.
        sources = self.project(vectors[hop.sources]).unflatten(1, self.shape)
        targets = self.project(vectors.index_select(0, own)).unflatten(1, self.shape)
        owners = torch.repeat_interleave(hop.counts, output_size=len(hop.neighbors))
        heard = (targets * self.receiver).sum(2)
        said = (sources * self.sender).sum(2).index_select(0, hop.neighbors)
        scores = functional.leaky_relu(said + heard.index_select(0, owners), 0.2)
        scores = scores + (hop.shares * hop.counts[owners]).log()[:, None]
        own_scores = functional.leaky_relu((targets * self.sender).sum(2) + heard, 0.2)

        peaks = own_scores.detach().scatter_reduce(0, owners[:, None].expand_as(scores), scores.detach(), "amax")
        odds, own_odds = (scores - peaks[owners]).exp(), (own_scores - peaks).exp()
        totals = own_odds.index_add(0, owners, odds)
        messages = sources.index_select(0, hop.neighbors) * dropout(odds, self.dropout)[:, :, None]
        summed = (targets * dropout(own_odds, self.dropout)[:, :, None]).index_add(0, owners, messages)
        result: Tensor = (summed / totals[:, :, None]).flatten(1)
        return result
