"""The networks, each as a stack of layers that can be computed one at a time."""

from abc import ABC, abstractmethod
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.config.neural import Gat, Gatne, Gin, Layered
from graphmill.kernels.sampling import Array
from graphmill.train.neural.gnn.blocks import Block, Channel, sample_neighbors
from graphmill.train.neural.gnn.layers import GatLayer, GinLayer, SageLayer
from graphmill.train.neural.inputs import dropout


class Network(nn.Module, ABC):
    @abstractmethod
    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        """From the vectors of the block's sources, and the inputs of its targets, to the targets' next vectors."""


class Stack(Network):
    """GraphSAGE, GAT or GIN. Without labels a node's input is added to the result, which then has length 1."""

    def __init__(self, model: Layered, channels: list[str], num_classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(model, channels) for _ in model.fanouts)
        self.head = nn.Linear(model.dim, num_classes) if num_classes else None
        self.dropout = model.dropout

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        result = self.layers[number](dropout(vectors, self.dropout), block)
        if number + 1 < len(self.layers) or self.head:
            return functional.elu(result)
        return functional.normalize(result + inputs)


def _layer(model: Layered, channels: list[str]) -> nn.Module:
    if isinstance(model, Gat):
        return GatLayer(model.dim, channels, model.heads, model.dropout)
    return GinLayer(model.dim) if isinstance(model, Gin) else SageLayer(model.dim, channels)


class LightNetwork(Network):
    """LightGCN (He et al. 2020): the mean of the inputs after 0, 1, 2... steps of propagation, by Horner's rule."""

    def __init__(self, channel: Channel, num_layers: int) -> None:
        super().__init__()
        arcs, self.num_layers = channel.arcs, num_layers
        self._arcs, self._roots = arcs, np.sqrt(arcs.strengths if len(arcs.strengths) else arcs.spans[:, 1])
        self._whole: tuple[Tensor, ...] = ()

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        [hop] = block.hops
        targets = block.targets[hop.targets].repeat(hop.counts.cpu().numpy())
        ratios = self._ratios(targets, block.sources[hop.sources][hop.neighbors.cpu().numpy()])
        result = inputs + block.widen(hop, hop.mean(vectors, hop.shares * ratios.to(vectors.device)))
        return result / (self.num_layers + 1) if number + 1 == self.num_layers else result

    def propagate(self, inputs: Tensor) -> Tensor:
        """All layers, over the whole graph."""
        if not self._whole:
            rows = np.arange(len(inputs))
            counts, neighbors, shares = sample_neighbors(self._arcs, rows, len(rows), 0)
            weights = torch.from_numpy(shares) * self._ratios(rows.repeat(counts), neighbors)
            places = (torch.from_numpy(each.astype(np.int32)) for each in (neighbors, counts.cumsum() - counts))
            self._whole = tuple(each.to(inputs.device) for each in (*places, weights))
        result: Tensor = cast(Any, _Symmetric).apply(inputs, self._smooth)
        return result

    def _smooth(self, inputs: Tensor) -> Tensor:
        (neighbors, starts, weights), result = self._whole, inputs.detach().contiguous()
        for _ in range(self.num_layers):
            result = functional.embedding_bag(neighbors, result, starts, mode="sum", per_sample_weights=weights)
            result += inputs
        return result.div_(self.num_layers + 1)

    def _ratios(self, targets: Array, sources: Array) -> Tensor:
        """What turns an arc's share of its target's weight into its symmetrically normalized weight."""
        return torch.from_numpy((self._roots[targets] / self._roots[sources]).astype(np.float32))


class _Symmetric(torch.autograd.Function):
    """A symmetric linear map is its own gradient, which spares transposing the graph and keeping the layers."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, apply: Any) -> Any:
        context.apply_map = apply
        return apply(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.apply_map(gradient), None


class GatneNetwork(Network):
    """GATNE (Cen et al. 2019). An input is a base vector and then an edge vector for each relation.

    The result is a unit vector for each relation, side by side.
    """

    def __init__(self, model: Gatne, num_relations: int) -> None:
        super().__init__()
        self.dim, self.edge_dim = model.dim, model.edge_dim
        self.keys = nn.Parameter(torch.randn(num_relations, model.edge_dim, model.edge_dim) / model.edge_dim**0.5)
        self.queries = nn.Parameter(torch.randn(num_relations, model.edge_dim) / model.edge_dim**0.5)
        self.outputs = nn.Parameter(torch.randn(num_relations, model.edge_dim, model.dim) / model.dim**0.5)

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        # n: nodes; r and s: relations; e and a: the edge vectors' columns; d: the result's
        own = vectors[:, self.dim :].split(self.edge_dim, 1)
        edges = torch.stack([block.widen(hop, hop.mean(its)) for hop, its in zip(block.hops, own, strict=True)], 1)
        scores = torch.einsum("nrsa,ra->nrs", torch.einsum("nse,rea->nrsa", edges, self.keys).tanh(), self.queries)
        mixed = torch.einsum("nre,red->nrd", scores.softmax(2) @ edges, self.outputs)
        return functional.normalize(inputs[:, None, : self.dim] + mixed, dim=2).flatten(1)
