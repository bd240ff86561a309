"""Stored histories, followed by the items that a request adds. Each of those counts as one usual event, just now."""

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Histories, decay
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import rows_of, rows_or_nothing, scaled


def _added_pairs(added: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs of a row and an item, how often each occurs, and how many of the row's items are newer."""
    rows, places = np.nonzero(added[:, ::-1] >= 0)
    keys, newest, counts = np.unique(
        pair_keys(rows, added[:, ::-1][rows, places]), return_index=True, return_counts=True
    )
    return keys, counts.astype(np.float32), _ranks(split_keys(keys)[0], places[newest])


def _ranks(rows: Array, lateness: Array) -> Array:
    """How many of each entry's row have a lower `lateness`."""
    keys = pair_keys(rows, lateness.astype(np.int64))
    ranks: Array = np.searchsorted(np.sort(keys), keys) - np.searchsorted(rows, rows)
    return ranks.astype(np.float32)


def _matrix(keys: Array, values: Array, shape: tuple[int, int]) -> sparse.csr_array:
    rows, items = split_keys(keys)
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    return sparse.csr_array((values.astype(np.float32), items.astype(np.int32), indptr), shape)


def added_matrix(added: Array, num_items: int, last: float | None = None) -> sparse.csr_array:
    """An item counts half with `last` newer ones."""
    keys, _, ranks = _added_pairs(added)
    return _matrix(keys, decay(ranks, last), (len(added), num_items))


def matrix_with_added(stored: sparse.csr_array, users: Array, added: Array, last: float | None) -> sparse.csr_array:
    """For a model that stores one value for each pair. The user -1 has no past."""
    fresh = added_matrix(added, stored.shape[1], last)
    return scaled(rows_or_nothing(stored, users), rows=decay(np.diff(fresh.indptr), last)).maximum(fresh)


def histories_with_added(stored: Histories, users: Array, added: Array) -> Histories:
    """Likewise for `blend`."""
    known, (new_keys, counts, new_ranks) = np.flatnonzero(users >= 0), _added_pairs(added)
    past = stored.of(users[known])
    old_keys = pair_keys(known[rows_of(past.weights)], past.weights.indices)
    keys, places = np.unique(np.append(old_keys, new_keys), return_inverse=True)

    def merged(old: Array, new: Array | float, is_summed: bool = False) -> Array:
        values = np.zeros(len(keys), np.float32)
        values[places[: len(old_keys)]] = old
        values[places[len(old_keys) :]] = new + is_summed * values[places[len(old_keys) :]]
        return values

    return Histories(
        weights=_matrix(keys, merged(past.weights.data, counts, True), (len(users), past.weights.shape[1])),
        ages=merged(past.ages, 0),
        ranks=_ranks(split_keys(keys)[0], merged(past.ranks + added.shape[1], new_ranks)),
        lately=merged(past.lately, counts, True),
        relevance=merged(past.relevance, 1),
    )
