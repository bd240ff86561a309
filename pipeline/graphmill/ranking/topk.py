"""The best targets for some queries. The targets stream past, so memory does not grow with their number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphmill.config.models import Metric
from graphmill.store.parts import Array, normalize

_BLOCK = 256


def scaled(vectors: Array, metric: Metric) -> Array:
    """Vectors whose dot product is the metric."""
    return normalize(vectors) if metric == "cosine" else vectors


@dataclass(frozen=True)
class Queries:
    vectors: Array
    banned: Array  # sorted keys: the query's place << 32 | the index of a target that it must not get

    def num_banned(self) -> Array:
        return np.bincount(self.banned >> 32, minlength=len(self.vectors))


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

    def as_table(self, ids: pa.Array, neighbors: pa.Array) -> pa.Table:
        """The published form. `neighbors` are the IDs of `indices[filled]`."""
        offsets = np.concatenate([[0], self.filled.sum(1).cumsum()]).astype(np.int32)
        lists = (pa.ListArray.from_arrays(offsets, values) for values in (neighbors, self.scores[self.filled]))
        return pa.table([ids, *lists], ["id", "neighbors", "scores"])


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
