"""Layers over a block. With one channel, each computes what PyTorch Geometric's layer of that name does.

A layer takes the vectors of the block's sources and returns its targets'. Each channel has weights of its own.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.train.neural.gnn.blocks import Block, Hop
from graphmill.train.neural.inputs import dropout


class SageLayer(nn.Module):
    """GraphSAGE with the mean aggregator (Hamilton et al. 2017)."""

    def __init__(self, dim: int, channels: list[str]) -> None:
        super().__init__()
        self.own = nn.Linear(dim, dim)
        self.neighbors = nn.ModuleDict({name: nn.Linear(dim, dim, bias=False) for name in channels})

    def forward(self, vectors: Tensor, block: Block) -> Tensor:
        total: Tensor = self.own(vectors.index_select(0, block.own))
        for linear, hop in zip(self.neighbors.values(), block.hops, strict=True):
            total = total + block.widen(hop, linear(hop.mean(vectors)))
        return total


class GinLayer(nn.Module):
    """The graph isomorphism network (Xu et al. 2019). A sample's sum is scaled up to stand for all neighbours."""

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


class GatLayer(nn.Module):
    """Graph attention (Velickovic et al. 2018). A node attends to itself too, and an arc's weight scales its odds."""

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
