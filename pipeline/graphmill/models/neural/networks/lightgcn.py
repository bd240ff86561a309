"""LightGCN's propagation, over a block or over the whole graph."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphmill.runtime.arrays import Array
from graphmill.store.parts import normalize
from graphmill.train.neural.gnn.blocks import Block, sample_neighbors
from graphmill.train.neural.gnn.embedder import Embedder
from graphmill.train.neural.gnn.network import CHUNK_ROWS, Network
from graphmill.train.neural.objective import Embedded, Scratch

_PRIOR_MEANS, _POWER_PER_TEMPERATURE = 2.5, 2.3
_CHUNK_ARCS = 1 << 22
_SPARSE_DEGREE, _MAX_DENSITY = 20, 3


class LightNetwork(Network):
    """The mean of the inputs after 0, 1, 2... steps of propagation, by Horner's rule."""

    corrects_negatives = False

    def __init__(self, embedder: Embedder, num_layers: int, lookalikes: float | None) -> None:
        super().__init__()
        self.channels, self._types = [embedder.channel(tuple(embedder.directions))], embedder.job.types
        arcs, self.num_layers, self._temperature = self.channels[0].arcs, num_layers, embedder.job.model.temperature
        self._arcs, self._roots = arcs, np.sqrt(arcs.strengths if len(arcs.strengths) else arcs.spans[:, 1])
        self.lookalikes = lookalikes
        self._whole = () if embedder.fanouts else self._load_whole(embedder.inputs.device)

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        [hop] = block.hops
        targets = block.targets[hop.targets].repeat(hop.counts.cpu().numpy())
        ratios = self._ratios(targets, block.sources[hop.sources][hop.neighbors.cpu().numpy()])
        result = inputs + block.widen(hop, hop.mean(vectors, hop.shares * ratios.to(vectors.device)))
        return result / (self.num_layers + 1) if number + 1 == self.num_layers else result

    def propagate(self, inputs: Tensor) -> Tensor:
        result: Tensor = cast(Any, _Symmetric).apply(inputs, self._smooth)
        return result

    def for_loss(self, vectors: Tensor, places: Array, relations: Array) -> tuple[Tensor, Array]:
        return functional.normalize(vectors), places

    def finish(self, embedded: Embedded, scratch: Scratch) -> Embedded:
        """Negatives drawn by degree took popularity out of the cosines, and the lengths put it back.

        A low degree says little about how popular a node will be, so it is shrunk towards its type's mean. On a dense
        graph the degrees are surer, so they are shrunk less and count for more.
        """
        for kind in self._types:
            degrees = self._arcs.spans[kind.first_row : kind.stop_row, 1]
            mean = degrees.sum() / max(1, np.count_nonzero(degrees))
            density = np.clip(mean / _SPARSE_DEGREE, 1, _MAX_DENSITY)
            prior = _PRIOR_MEANS * min(mean, _SPARSE_DEGREE) / density
            lengths = (degrees + prior) ** (_POWER_PER_TEMPERATURE * self._temperature * density**0.25)
            own = embedded.vectors[kind.first_row : kind.stop_row]
            for start in range(0, kind.count, CHUNK_ROWS):
                some = slice(start, start + CHUNK_ROWS)
                own[some] = normalize(own[some]) * lengths[some, None]
        return embedded

    def _load_whole(self, device: torch.device) -> tuple[Tensor, ...]:
        """The arcs' targets, each row's first arc, and the arcs' weights. The host makes a chunk at a time."""
        degrees, total = self._arcs.spans[:, 1], len(self._arcs.neighbors)
        starts = degrees.cumsum() - degrees
        targets, weights = torch.empty(total, dtype=torch.int32, device=device), torch.empty(total, device=device)
        for first, stop in pairwise([*np.unique(starts // _CHUNK_ARCS, return_index=True)[1], len(degrees)]):
            rows = np.arange(first, stop)
            counts, neighbors, shares = sample_neighbors(self._arcs, rows, len(degrees), 0)
            span = slice(starts[first], starts[first] + len(neighbors))
            targets[span].copy_(torch.from_numpy(neighbors))
            weights[span].copy_(torch.from_numpy(shares) * self._ratios(rows.repeat(counts), neighbors))
        return targets, torch.from_numpy(starts.astype(np.int32)).to(device), weights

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
