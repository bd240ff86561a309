"""Scores from a recommender's stored arrays."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.added import added_matrix, matrix_with_added
from graphmill.ranking.scorers import GpuBlocks, Nodes
from graphmill.ranking.stored import StoredModel
from graphmill.runtime.arrays import Array
from graphmill.runtime.gpu.choice import gpu_for
from graphmill.runtime.sparse import at_columns, rows_of, scaled
from graphmill.runtime.usage import one_blas_thread, usable_cores

_MAX_POPULAR = 5000  # of the targets, so that a list's cost does not grow with the catalogue
_BATCH_ROWS = 32, 512  # that a thread scores at a time
_BY_USER = "history", "user_tokens"  # how the names of the arrays start that have a row or entries for each user

Result = TypeVar("Result")


def problem_arrays(stored: StoredModel, number: int) -> dict[str, Any]:
    """Those that grow with the users are read only as their rows are needed."""
    prefix = f"{number}-"
    names = [name.removeprefix(prefix) for name in stored.array_names if name.startswith(prefix)]
    return {name: (stored.rows if name.startswith(_BY_USER) else stored.array)(prefix + name) for name in names}


def in_threads(work: Callable[[Array], Result], count: int) -> list[Result]:
    """`work` for batches of the numbers below `count`, on all cores."""
    fewest, most = _BATCH_ROWS
    if count < 2 * fewest:
        return [work(np.arange(count))]
    threads = min(usable_cores(), count // fewest)
    batches = np.array_split(np.arange(count), max(threads, math.ceil(count / most)))
    if threads == 1:
        return list(map(work, batches))
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, batches))


def stacked(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    return sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def apply_arrays(arrays: Mapping[str, Any], history: sparse.csr_array, targets: Array) -> Any:
    """`history @ similar + history @ dense @ dense_out.T`, as far as it has these arrays. Or else the `popularity`."""
    if "dense" in arrays:
        scores = history @ arrays["dense"]
        if "dense_out" in arrays:
            scores = scores @ arrays["dense_out"].T
        if "similar" in arrays:
            near = history @ arrays["similar"]
            scores.reshape(-1)[_flat_indices(near)] += near.data
        return at_columns(scores, targets)
    if "similar" in arrays:
        return at_columns(history @ arrays["similar"], targets)
    return _same_for_all(arrays["popularity"][targets], history.shape[0])


def score_items(arrays: Mapping[str, Any], items: Array, targets: Array) -> Any:
    """An item scores others as a user would who has only that item, times the `support` of both if it is given."""
    scores = apply_arrays(arrays, _alone(items, _num_items(arrays)), targets)
    if "support" not in arrays:
        return scores
    of_items, of_targets = arrays["support"][items], arrays["support"][targets]
    return scaled(scores, of_items, of_targets) if sparse.issparse(scores) else scores * of_items[:, None] * of_targets


def _score_carts(arrays: Mapping[str, Any], queries: Nodes, targets: Array) -> Any:
    """The sum of the scores that each query's own item and its added ones give."""
    if queries.added is None:
        return score_items(arrays, queries.indices, targets)
    carts, support = (
        added_matrix(np.column_stack([queries.indices, queries.added]), _num_items(arrays)),
        arrays.get("support"),
    )
    scores = apply_arrays(arrays, scaled(carts, columns=support), targets)
    if support is None:
        return scores
    return scaled(scores, columns=support[targets]) if sparse.issparse(scores) else scores * support[targets]


def _num_items(arrays: Mapping[str, Any]) -> int:
    return next(int(arrays[name].shape[0]) for name in ("similar", "dense", "popularity") if name in arrays)


def _flat_indices(matrix: sparse.csr_array) -> Array:
    """Where its entries would lie in a flattened dense array."""
    indices: Array = rows_of(matrix) * matrix.shape[1] + matrix.indices
    return indices


def _same_for_all(popularity: Array, num_rows: int) -> Any:
    if len(popularity) <= _MAX_POPULAR:
        return np.tile(popularity, (num_rows, 1))
    best = np.argpartition(popularity, -_MAX_POPULAR)[-_MAX_POPULAR:]
    values, columns = np.tile(popularity[best], num_rows), np.tile(best, num_rows)
    return sparse.csr_array((values, columns, _MAX_POPULAR * np.arange(num_rows + 1)), (num_rows, len(popularity)))


class LinearScorer:
    """Scores users by their histories, and items by `related` if the model has that array."""

    max_added = 500

    def __init__(self, stored: StoredModel) -> None:
        self._stored = stored
        self._arrays = cache(partial(problem_arrays, stored))

    def arrays_for(self, source: str, target: str) -> tuple[dict[str, Any], bool]:
        """The arrays for two types, if it has learnt any, and whether the sources have histories."""
        name = f"task-{source}-{target}"
        if name not in self._stored.array_names:
            return {}, False
        number, by_history = self._stored.array(name).tolist()
        return self._arrays(number), by_history

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        arrays, by_history = self.arrays_for(queries.type, targets.type)
        if not arrays:
            return sparse.csr_array((len(queries), len(targets)))
        if by_history:
            scores = self.score_users(arrays, queries, targets)
        else:
            related = {"similar": arrays["related"]} if "related" in arrays else arrays
            scores = _score_carts(related, queries, targets.indices)
        if not sparse.issparse(scores):
            scores[scores == 0] = -np.inf  # nothing speaks for these, as for the empty cells of sparse scores
        return scores

    def blocks_on_gpu(self, query_type: str, num_queries: int, targets: Nodes) -> GpuBlocks | None:
        """Only dense arrays gain from it. A sparse model does a few thousand additions for a list."""
        arrays, by_history = self.arrays_for(query_type, targets.type)
        if "dense" not in arrays or (not by_history and "related" in arrays):
            return None
        gpu = gpu_for(num_queries * len(targets))
        if not gpu:
            return None
        dense = gpu.keep(arrays["dense"])
        dense_out = gpu.keep(arrays["dense_out"]) if "dense_out" in arrays else dense
        if dense is None or dense_out is None:  # they do not fit on the card
            return None
        columns, num_items = gpu.put(targets.indices), len(dense)
        support = None if by_history else arrays.get("support")

        def score(queries: Nodes) -> Any:
            history = self.history(queries, targets.type) if by_history else _alone(queries.indices, num_items)
            scores = gpu.put_sparse(history).times(dense)
            if "dense_out" in arrays:
                scores = scores @ dense_out.T
            if "similar" in arrays:
                near = history @ arrays["similar"]
                scores.view(-1)[gpu.put(_flat_indices(near))] += gpu.put(near.data)
            scores = scores.index_select(1, columns)
            if support is not None:
                scores *= gpu.put(support[queries.indices])[:, None] * gpu.put(support[targets.indices])
            return scores.masked_fill_(scores == 0, -np.inf)

        return gpu, gpu.block(num_items), score

    def score_users(self, arrays: dict[str, Any], users: Nodes, targets: Nodes) -> Any:
        history = self.history(users, targets.type)
        if "dense_out" in arrays:  # a dense product has threads of its own
            return apply_arrays(arrays, history, targets.indices)
        return stacked(in_threads(lambda rows: apply_arrays(arrays, history[rows], targets.indices), len(users)))

    def history(self, queries: Nodes, type: str) -> sparse.csr_array:
        arrays, by_history = self.arrays_for(queries.type, type)
        if not (by_history and "history" in arrays):
            return sparse.csr_array((len(queries), 0))
        if queries.added is None:
            return arrays["history"][queries.indices]
        last = float(arrays["items_to_halve"][0]) if "items_to_halve" in arrays else None
        return matrix_with_added(arrays["history"], queries.indices, queries.added, last)

    def influence(self, owners: str, type: str, items: Array, targets: Array) -> Any:
        arrays = {name: each for name, each in self.arrays_for(owners, type)[0].items() if name != "support"}
        return score_items(arrays, items, targets)  # as in a user's scores, which are not shrunk


def _alone(items: Array, num_items: int) -> sparse.csr_array:
    """A history of one item for each of these."""
    ones, indptr = np.ones(len(items), np.float32), np.arange(len(items) + 1, dtype=np.int32)
    return sparse.csr_array((ones, items.astype(np.int32), indptr), (len(items), num_items))
