"""The best targets for some queries. The targets stream past, so memory does not grow with their number."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.errors import InputError
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.sparse import keep_largest
from graphmill.store.parts import Array

BLOCK = 256  # queries that are scored at a time


class Queries(NamedTuple):
    nodes: Nodes
    banned: Array  # sorted keys: the query's place << 32 | the index of a target that it must not get

    def num_banned(self) -> Array:
        return np.bincount(self.banned >> 32, minlength=len(self.nodes))


class TopKResult:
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


def score(scorer: Scorer, queries: Nodes, targets: Nodes) -> Any:
    """A scorer's result as floats that may be changed: an array, or a sparse one by rows."""
    scores = scorer.score(queries, targets)
    if np.shape(scores) != (shape := (len(queries), len(targets))):
        raise InputError(f"{type(scorer).__name__}.score returned the shape {np.shape(scores)}, not {shape}. Fix it.")
    return (
        sparse.csr_array(scores, dtype=np.float32)
        if sparse.issparse(scores)
        else np.require(scores, np.float32, ["W", "O"])
    )


def search_exactly(scorer: Scorer, queries: Queries, targets: Iterable[Nodes], k: int) -> TopKResult:
    """Each part of `targets` has ascending indices. Equal scores come in that order."""
    best = TopKResult(len(queries.nodes), k)
    for part in filter(len, targets):
        for start in range(0, len(queries.nodes), BLOCK):
            block = slice(start, start + BLOCK)
            scores = score(scorer, queries.nodes[block], part)
            banned = queries.banned[slice(*np.searchsorted(queries.banned, [start << 32, block.stop << 32]))]
            columns = np.searchsorted(part.indices, banned & (2**32 - 1)).clip(max=len(part) - 1)
            here = part.indices[columns] == banned & (2**32 - 1)
            select = _select_sparse if sparse.issparse(scores) else _select_dense
            values, top = select(scores, (banned[here] >> 32) - start, columns[here], min(k, len(part)))
            best.offer(block, values, part.indices[top])
    return best


def _select_dense(scores: Array, rows: Array, columns: Array, k: int) -> tuple[Array, Array]:
    """The `k` best of each row and their columns, ascending, but for the cells at `rows` and `columns`."""
    scores[rows, columns] = -np.inf
    top = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:])
    return np.take_along_axis(scores, top, 1), top


def _select_sparse(scores: sparse.csr_array, rows: Array, columns: Array, k: int) -> tuple[Array, Array]:
    scores.data[np.isin(_rows_of(scores) << 32 | scores.indices, rows << 32 | columns)] = 0
    kept = keep_largest(scores, k).sorted_indices()
    values, top = np.full((kept.shape[0], k), -np.inf, np.float32), np.zeros((kept.shape[0], k), np.int64)
    cells = (owners := _rows_of(kept)), np.arange(kept.nnz) - kept.indptr[owners]
    values[cells], top[cells] = kept.data, kept.indices
    return values, top


def _rows_of(matrix: sparse.csr_array) -> Array:
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
