"""The best targets for some queries. The targets stream past, so memory does not grow with their number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphmill.config.edges import directions
from graphmill.config.models import TopK
from graphmill.store.outputs import Status
from graphmill.store.parts import Array, unit
from graphmill.store.pieces import arcs_from, pieces_of, read_vectors
from graphmill.store.run import Run

_BLOCK = 256


@dataclass(frozen=True)
class Queries:
    vectors: Array
    banned: Array  # sorted keys: the query's place << 32 | the index of a target that it must not get

    def num_banned(self) -> Array:
        return np.bincount(self.banned >> 32, minlength=len(self.vectors))


def make_queries(run: Run, settings: TopK, indices: Array, vectors: Array) -> Queries:
    """`indices` are sorted. Edges that were held out or pruned are banned too: the user has still seen those."""
    graph = run.graph.output
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    ways = [way for name in settings.exclude for way in directions(name, run.config.edges[name])]
    # Between nodes of one type, a directed relation bans only where its arrows lead.
    ways = [way for way in ways if way.src_type == src.name and not (way.backward and src == dst)]
    shards = [csr for way in ways for csr in graph.shards_of(way, graph.adjacencies, graph.held_out, graph.pruned)]
    places, targets = arcs_from(run.graph.folder, shards, graph.num_shards, src.first_row + indices)
    itself = np.arange(len(indices)) << 32 | indices if src == dst else np.empty(0, np.int64)
    banned = np.unique(np.concatenate([places << 32 | targets - dst.first_row, itself]))
    return Queries(unit(vectors) if settings.metric == "cosine" else vectors, banned)


def read_targets(run: Run, model: str, settings: TopK) -> Iterator[tuple[Array, Array]]:
    """Yield the indices and vectors of the nodes that a list may hold."""
    for piece in pieces_of(run, run.graph.output.type_named(settings.to)):
        vectors, statuses = read_vectors(run, model, piece)
        if len(usable := np.flatnonzero(np.isin(statuses, (Status.trained, Status.inferred)))):
            yield piece.start + usable, unit(vectors[usable]) if settings.metric == "cosine" else vectors[usable]


class Best:
    """Each query's best targets so far, best first. An empty place has the score -inf."""

    def __init__(self, num_queries: int, k: int) -> None:
        self.scores = np.full((num_queries, k), -np.inf, np.float32)
        self.indices = np.full((num_queries, k), -1)

    def offer(self, places: Array | slice, scores: Array, indices: Array) -> None:
        scores, indices = np.hstack([self.scores[places], scores]), np.hstack([self.indices[places], indices])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.scores.shape[1]]
        self.scores[places], self.indices[places] = (np.take_along_axis(each, order, 1) for each in (scores, indices))

    @property
    def filled(self) -> Array:
        return self.scores > -np.inf


def search_exactly(queries: Queries, targets: Iterator[tuple[Array, Array]], k: int) -> Best:
    best = Best(len(queries.vectors), k)
    for indices, vectors in targets:
        for start in range(0, len(queries.vectors), _BLOCK):
            block = slice(start, start + _BLOCK)
            scores = queries.vectors[block] @ vectors.T
            banned = queries.banned[slice(*np.searchsorted(queries.banned, [start << 32, block.stop << 32]))]
            columns = np.searchsorted(indices, banned & (2**32 - 1)).clip(max=len(indices) - 1)
            here = indices[columns] == banned & (2**32 - 1)
            scores[(banned[here] >> 32) - start, columns[here]] = -np.inf
            top = np.argpartition(scores, -min(k, len(indices)), axis=1)[:, -k:]
            top.sort(axis=1)  # so that equal scores come in order of index
            best.offer(block, np.take_along_axis(scores, top, 1), indices[top])
    return best
