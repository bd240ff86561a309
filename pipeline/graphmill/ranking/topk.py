"""The best targets for some queries. The targets stream past, so memory does not grow with their number."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.ranking.blocks import HOST, Device, blocks_of
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.runtime.arrays import Array, is_among, pair_keys, split_keys
from graphmill.runtime.sparse import keep_largest, ranges, rows_of, share_a_column, without


class Queries(NamedTuple):
    nodes: Nodes
    banned: Array  # sorted `pair_keys` of a query's place and the index of a target that it must not get
    only: Array | None = None  # likewise, all the pairs that a list may hold
    groups: sparse.csr_array | None = None  # a row for each query, where it must share a group with its targets
    # A row for each query, and one for each target's index. A pair whose two rows share a column is barred.
    barred: tuple[sparse.csr_array, sparse.csr_array] | None = None

    def num_banned(self) -> Array:
        places, _ = split_keys(self.banned)
        return np.bincount(places, minlength=len(self.nodes))

    def at(self, places: Array) -> "Queries":
        """The queries at these ascending places."""
        if len(places) == len(self.nodes):
            return self
        return Queries(
            self.nodes[places],
            keys_at(self.banned, places),
            None if self.only is None else keys_at(self.only, places),
            None if self.groups is None else self.groups[places],
            self.barred and (self.barred[0][places], self.barred[1]),
        )

    def are_barred(self, places: Array, targets: Array) -> Array:
        return share_a_column(*self.barred, places, targets) if self.barred else np.zeros(len(places), bool)


def keys_at(keys: Array, places: Array) -> Array:
    """Of sorted keys of a place and a target: those of these ascending places, which are numbered anew."""
    lowest = np.zeros_like(places)
    starts, stops = (np.searchsorted(keys, pair_keys(each, lowest)) for each in (places, places + 1))
    _, targets = split_keys(keys[ranges(starts, stops)])
    return pair_keys(np.arange(len(places)).repeat(stops - starts), targets)


class TopKResult:
    """Each query's best targets so far, best first. An empty place has the score -inf."""

    def __init__(self, num_queries: int, k: int) -> None:
        self.scores = np.full((num_queries, k), -np.inf, np.float32)
        self.indices = np.full((num_queries, k), -1)

    def offer(self, places: Array | slice, scores: Array, indices: Array) -> None:
        scores, indices = np.hstack([self.scores[places], scores]), np.hstack([self.indices[places], indices])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.scores.shape[1]]
        self.scores[places], self.indices[places] = _in_order(order, scores, indices)

    def merge(self, places: Array, scores: Array, indices: Array) -> None:
        """As `offer`, for targets that some of these lists may hold already."""
        rows = np.arange(len(places))[:, None]
        held = pair_keys(rows, self.indices[places])[self.filled[places]]
        self.offer(places, np.where(is_among(pair_keys(rows, indices), np.sort(held)), -np.inf, scores), indices)

    def at(self, places: Array) -> "TopKResult":
        some = TopKResult(0, 0)
        some.scores, some.indices = self.scores[places], self.indices[places]
        return some

    def keys(self) -> Array:
        """The `pair_keys` of each entry's list and target, list by list."""
        rows, _ = np.nonzero(self.filled)
        return pair_keys(rows, self.indices[self.filled])

    @property
    def filled(self) -> Array:
        return self.scores > -np.inf

    @property
    def full(self) -> Array:
        """Which lists have all their entries."""
        return self.scores[:, -1] > -np.inf

    def as_table(self, ids: pa.Array, neighbors: pa.Array) -> pa.Table:
        """The published form. `neighbors` are the IDs of `indices[filled]`.

        Where a session's ID may be shared, `ids` is a struct of `id` and `user`, and the user is a column too.
        """
        if isinstance(ids, pa.StructArray):
            return self.as_table(ids.field("id"), neighbors).append_column("user", ids.field("user"))
        offsets = np.concatenate([[0], self.filled.sum(1).cumsum()]).astype(np.int32)
        lists = (pa.ListArray.from_arrays(offsets, values) for values in (neighbors, self.scores[self.filled]))
        return pa.table([ids, *lists], ["id", "neighbors", "scores"])


def search_exactly(scorer: Scorer, queries: Queries, targets: Iterable[Nodes], k: int) -> TopKResult:
    """Among the pairs that are neither banned nor barred.

    Each part of `targets` has ascending indices. Equal scores come in that order.
    """
    count = len(queries.nodes)
    best = TopKResult(count, k)
    for part in filter(len, targets if count else ()):
        device, size, score = blocks_of(scorer, queries.nodes.type, count, part)
        for start in range(0, count, size):
            places = np.arange(start, min(start + size, count))
            block = queries.at(places)
            scores = score(block.nodes)
            if block.barred and sparse.issparse(scores):
                scores.data[block.are_barred(rows_of(scores), part.indices[scores.indices])] = 0
            elif block.barred:
                of_queries, of_targets = block.barred
                scores[device.put((of_queries @ of_targets[part.indices].T).toarray() > 0)] = -np.inf
            rows, columns = _banned_cells(block, part)
            values, top = select(scores, rows, columns, min(k, len(part)), device)
            best.offer(places, values, part.indices[top])
    return best


def _banned_cells(queries: Queries, targets: Nodes) -> tuple[Array, Array]:
    """The rows and columns of the banned pairs, in the scores of these queries for these targets."""
    rows, banned = split_keys(queries.banned)
    columns = np.searchsorted(targets.indices, banned).clip(max=len(targets) - 1)
    is_here = targets.indices[columns] == banned
    return rows[is_here], columns[is_here]


def select(scores: Any, rows: Array, columns: Array, k: int, device: Device = HOST) -> tuple[Array, Array]:
    """The `k` best of each row and their columns, ascending, but for the cells at `rows` and `columns`.

    A lower column wins a tie. It may overwrite those cells. An empty place has the score -inf.
    """
    if not sparse.issparse(scores):
        scores[device.put(rows), device.put(columns)] = -np.inf
        return _select_dense(scores, k, device)
    kept = keep_largest(without(scores, rows, columns), k).sorted_indices()
    values = np.full((kept.shape[0], k), -np.inf, np.float32)
    top = np.zeros((kept.shape[0], k), np.int64)
    kept_rows = rows_of(kept)
    cells = kept_rows, np.arange(kept.nnz) - kept.indptr[kept_rows]  # each row is filled from the left
    values[cells], top[cells] = kept.data, kept.indices
    return values, top


def _select_dense(scores: Any, k: int, device: Device) -> tuple[Array, Array]:
    """One more is taken than is wanted, which shows the rows whose last place is tied."""
    values, top = device.largest(scores, min(k + 1, scores.shape[1]))
    if values.shape[1] > k:
        values, top = _in_order(np.argsort(values, axis=1), values, top)
        tied = np.flatnonzero((values[:, 0] == values[:, 1]) & (values[:, 0] > -np.inf))
        values, top = values[:, 1:], top[:, 1:]
        # A tied row takes all that is above its last score, and then the first columns that equal it.
        rows, last = device.get(scores[device.put(tied)]), values[tied, :1]
        above, equal = ~(rows <= last), rows == last  # what is not a number counts as above
        room = k - above.sum(1, keepdims=True)
        taken = above | (equal & (equal.cumsum(1, np.int32) <= room))
        values[tied] = rows[taken].reshape(-1, k)
        top[tied] = taken.nonzero()[1].reshape(-1, k)
    return _in_order(np.argsort(top, axis=1), values, top)


def _in_order(order: Array, scores: Array, indices: Array) -> tuple[Array, Array]:
    return np.take_along_axis(scores, order, 1), np.take_along_axis(indices, order, 1)
