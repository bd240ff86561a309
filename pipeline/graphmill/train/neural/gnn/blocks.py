"""Neighbour sampling. A layer's block is its target nodes, with the neighbours that send to each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.train.neural.input_layer import distinct
from graphmill.walks.arcs import Arcs, pick
from graphmill.walks.sampling import mix


class Channel(NamedTuple):
    """Arcs that a layer treats alike, and the ranges of rows that they leave and reach."""

    name: str
    arcs: Arcs
    owners: tuple[int, int]
    neighbors: tuple[int, int]


class Hop(NamedTuple):
    """One channel's part of a block."""

    targets: slice  # those of the block's that the channel leaves
    sources: slice  # those that it reaches
    counts: Tensor  # [targets]: how many neighbours each has here
    degrees: Tensor  # [targets]: how many it has in the graph
    neighbors: Tensor  # [arcs]: places among `sources`
    shares: Tensor  # [arcs]: add up to 1 for each target

    def mean(self, vectors: Tensor, shares: Tensor | None = None) -> Tensor:
        """For each target, the weighted mean of its neighbours' `vectors`, which are the whole block's."""
        starts, weights = self.counts.cumsum(0) - self.counts, self.shares if shares is None else shares
        sources = vectors[self.sources].contiguous()
        return functional.embedding_bag(self.neighbors, sources, starts, mode="sum", per_sample_weights=weights)


class Block(NamedTuple):
    sources: Array  # rows, ascending: the targets and their neighbours
    targets: Array
    own: Tensor  # each target's place among the sources
    hops: list[Hop]

    def widen(self, hop: Hop, vectors: Tensor) -> Tensor:
        """From a row for each of the hop's targets to one for each of the block's."""
        before, after = hop.targets.start, len(self.targets) - hop.targets.stop
        return functional.pad(vectors, (0, 0, before, after)) if before or after else vectors


@kernel
def sample_neighbors(arcs: Arcs, rows: Array, fanout: int, key: int) -> tuple[Array, Array, Array]:
    """Each row's count, and its neighbours with their shares: all of them, or else `fanout` drawn by weight.

    A draw depends on the row and not on the batch, so that ranks which share a batch sample as one rank would.
    """
    counts = np.minimum(arcs.spans[:, 1][rows], fanout)
    neighbors, shares, place = np.empty(counts.sum(), np.int64), np.empty(counts.sum(), np.float32), 0
    for row in rows:
        first, degree, row_key = arcs.spans[row, 0], arcs.spans[row, 1], mix(key, row)
        for draw in range(min(degree, fanout)):
            if degree > fanout:
                neighbors[place], shares[place] = pick(arcs, first, degree, mix(row_key, draw)), 1 / fanout
            else:
                neighbors[place] = arcs.neighbors[first + draw]
                shares[place] = arcs.shares[first + draw] if len(arcs.shares) else 1 / degree
            place += 1
    return counts, neighbors, shares


def make_block(
    channels: list[Channel], targets: Array, fanout: int, key: int, tensor: Callable[[Array], Tensor]
) -> Block:
    """`targets` are ascending rows, so a type's are a slice of them."""
    spans = [slice(*np.searchsorted(targets, channel.owners).tolist()) for channel in channels]
    samples = [
        sample_neighbors(channel.arcs, targets[span], fanout, key + number)
        for number, (channel, span) in enumerate(zip(channels, spans, strict=True))
    ]
    lists = [targets, *(neighbors for _, neighbors, _ in samples)]
    sources, places = distinct(np.concatenate(lists), len(channels[0].arcs.spans))
    own, *neighbors = np.split(places, np.cumsum([len(each) for each in lists[:-1]]))
    hops = []
    for channel, span, (counts, _, shares), its in zip(channels, spans, samples, neighbors, strict=True):
        reached = slice(*np.searchsorted(sources, channel.neighbors).tolist())
        degrees = channel.arcs.spans[targets[span], 1].astype(np.float32)
        hops.append(Hop(span, reached, *map(tensor, (counts, degrees, its - reached.start, shares))))
    return Block(sources, targets, tensor(own), hops)
