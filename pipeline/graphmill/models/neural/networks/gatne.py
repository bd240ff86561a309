"""GATNE's attention over a node's relations."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.runtime.arrays import Array
from graphmill.store.parts import normalize
from graphmill.train.neural.gnn.blocks import Block
from graphmill.train.neural.gnn.embedder import Embedder
from graphmill.train.neural.gnn.network import CHUNK_ROWS, Network
from graphmill.train.neural.objective import Embedded, Scratch


class GatneNetwork(Network):
    """An input is a base vector and then an edge vector for each relation.

    The result is a unit vector for each relation, side by side.
    """

    def __init__(self, embedder: Embedder, dim: int, edge_dim: int) -> None:
        super().__init__()
        self._relations, num_relations = embedder.relations, len(embedder.relations)
        views = (tuple(way for way in embedder.directions if way.relation == name) for name in self._relations)
        self.channels = [embedder.channel(view) for view in views]
        self.dim, self.edge_dim = dim, edge_dim
        self.keys = nn.Parameter(torch.randn(num_relations, edge_dim, edge_dim) / edge_dim**0.5)
        self.queries = nn.Parameter(torch.randn(num_relations, edge_dim) / edge_dim**0.5)
        self.outputs = nn.Parameter(torch.randn(num_relations, edge_dim, dim) / dim**0.5)

    def layer(self, number: int, vectors: Tensor, block: Block, inputs: Tensor) -> Tensor:
        # n: nodes; r and s: relations; e and a: the edge vectors' columns; d: the result's
        own = vectors[:, self.dim :].split(self.edge_dim, 1)
        edges = torch.stack([block.widen(hop, hop.mean(its)) for hop, its in zip(block.hops, own, strict=True)], 1)
        scores = torch.einsum("nrsa,ra->nrs", torch.einsum("nse,rea->nrsa", edges, self.keys).tanh(), self.queries)
        mixed = torch.einsum("nre,red->nrd", scores.softmax(2) @ edges, self.outputs)
        return functional.normalize(inputs[:, None, : self.dim] + mixed, dim=2).flatten(1)

    def for_loss(self, vectors: Tensor, places: Array, relations: Array) -> tuple[Tensor, Array]:
        return vectors.reshape(-1, self.dim), places * len(self._relations) + relations

    def finish(self, embedded: Embedded, scratch: Scratch) -> Embedded:
        by_relation, overall = np.hsplit(embedded.vectors, len(self._relations)), scratch(self.dim)
        for start in range(0, len(overall), CHUNK_ROWS):
            some = slice(start, start + CHUNK_ROWS)
            overall[some] = normalize(np.sum([each[some] for each in by_relation], 0))
        return Embedded(overall, embedded.statuses, dict(zip(self._relations, by_relation, strict=True)))
