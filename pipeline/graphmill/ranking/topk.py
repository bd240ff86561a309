"""The best targets for some queries. The targets stream past, so memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.ranking.blocks import HOST, Device, blocks_of
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, ranges, rows_of, without

# From the places of some queries, rows among those and the indices of targets, to whether each pair is barred.
Barred = Callable[[Array, Array, Array], Array]


class Queries(NamedTuple):
    nodes: Nodes
    banned: Array  # sorted keys: the query's place << 32 | the index of a target that it must not get

    def num_banned(self) -> Array:
        return np.bincount(self.banned >> 32, minlength=len(self.nodes))

    def at(self, places: Array) -> "Queries":
        """The queries at these ascending places."""
        starts, stops = (np.searchsorted(self.banned, each << 32) for each in (places, places + 1))
        targets = self.banned[ranges(starts, stops)] & (2**32 - 1)
        return Queries(self.nodes[places], np.arange(len(places)).repeat(stops - starts) << 32 | targets)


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
        """The published form. `neighbors` are the IDs of `indices[filled]`.

        Where a session's ID may be shared, `ids` is a struct of `id` and `user`, and the user is a column too.
        """
        if isinstance(ids, pa.StructArray):
            return self.as_table(ids.field("id"), neighbors).append_column("user", ids.field("user"))
        offsets = np.concatenate([[0], self.filled.sum(1).cumsum()]).astype(np.int32)
        lists = (pa.ListArray.from_arrays(offsets, values) for values in (neighbors, self.scores[self.filled]))
        return pa.table([ids, *lists], ["id", "neighbors", "scores"])


def search_exactly(
    scorer: Scorer,
    queries: Queries,
    targets: Iterable[Nodes],
    k: int,
    groups: tuple[Array, Array] | None = None,
    barred: Barred | None = None,
) -> TopKResult:
    """Each part of `targets` has ascending indices. Equal scores come in that order.

    `groups` has a number for each query and for each target's index. A query then meets only targets with its own.
    """
    best = TopKResult(len(queries.nodes), k)
    for whole in filter(len, targets):
        for group, part in _meetings(len(queries.nodes), whole, groups):
            device, size, score = blocks_of(scorer, queries.nodes.type, len(group), part)
            for start in range(0, len(group), size):
                block = queries.at(places := group[start : start + size])
                scores, banned = score(block.nodes), block.banned & (2**32 - 1)
                if barred and sparse.issparse(scores):
                    scores.data[barred(places, rows_of(scores), part.indices[scores.indices])] = 0
                elif barred:
                    scores[device.put(barred(places, np.arange(len(places))[:, None], part.indices))] = -np.inf
                columns = np.searchsorted(part.indices, banned).clip(max=len(part) - 1)
                here = part.indices[columns] == banned
                values, top = select(scores, block.banned[here] >> 32, columns[here], min(k, len(part)), device)
                best.offer(places, values, part.indices[top])
    return best


def _meetings(num_queries: int, targets: Nodes, groups: tuple[Array, Array] | None) -> Iterator[tuple[Array, Nodes]]:
    if groups is None:
        yield np.arange(num_queries), targets
        return
    ours, theirs = _members(groups[0]), _members(groups[1][targets.indices])
    yield from ((ours[number], targets[theirs[number]]) for number in ours if number >= 0 and number in theirs)


def _members(numbers: Array) -> dict[int, Array]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def select(scores: Any, rows: Array, columns: Array, k: int, device: Device = HOST) -> tuple[Array, Array]:
    """The `k` best of each row and their columns, ascending, but for the cells at `rows` and `columns`.

    A lower column wins a tie. It may overwrite those cells. An empty place has the score -inf.
    """
    if not sparse.issparse(scores):
        scores[device.put(rows), device.put(columns)] = -np.inf
        return _select_dense(scores, k, device)
    kept = keep_largest(without(scores, rows, columns), k).sorted_indices()
    values, top = np.full((kept.shape[0], k), -np.inf, np.float32), np.zeros((kept.shape[0], k), np.int64)
    cells = (owners := rows_of(kept)), np.arange(kept.nnz) - kept.indptr[owners]
    values[cells], top[cells] = kept.data, kept.indices
    return values, top


def _select_dense(scores: Any, k: int, device: Device) -> tuple[Array, Array]:
    """One more is taken than is wanted, which shows the rows whose last place is tied."""
    values, top = device.largest(scores, min(k + 1, scores.shape[1]))
    if values.shape[1] > k:
        order = np.argsort(values, axis=1)
        values, top = (np.take_along_axis(each, order, 1) for each in (values, top))
        tied = np.flatnonzero((values[:, 0] == values[:, 1]) & (values[:, 0] > -np.inf))
        values, top = values[:, 1:], top[:, 1:]
        whole, last = device.get(scores[device.put(tied)]), values[tied, :1]
        above, level = ~(whole <= last), whole == last
        taken = above | level & (level.cumsum(1, np.int32) <= k - above.sum(1, keepdims=True))
        values[tied], top[tied] = whole[taken].reshape(-1, k), taken.nonzero()[1].reshape(-1, k)
    order = np.argsort(top, axis=1)
    return np.take_along_axis(values, order, 1), np.take_along_axis(top, order, 1)
