"""For each entry of a list, the owner's own item that did most for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import batch_starts, keep_largest, rows_of

_MAX_HISTORY = 2000
_ITEMS_AT_ONCE = 512

# From some items and some targets, both distinct and ascending, to what each does for each.
Influence = Callable[[Array, Array], Any]


def find_reasons(entries: Array, history: sparse.csr_array, influence: Influence) -> Array:
    """An item for each of `entries`, or -1. An entry that the owner already has is its own reason."""
    history = keep_largest(history, _MAX_HISTORY)
    sizes = np.diff(history.indptr)
    owners = np.flatnonzero((sizes > 0) & (entries[:, 0] >= 0))
    starts = batch_starts(sizes[owners] + entries.shape[1] // 2, _ITEMS_AT_ONCE)
    reasons = np.full(entries.shape, -1)
    for batch in np.split(owners, starts)[1:]:
        reasons[batch] = _strongest_items(entries[batch], history[batch], influence)
    return reasons


def _strongest_items(entries: Array, history: sparse.csr_array, influence: Influence) -> Array:
    """No history is empty. The higher item wins a tie."""
    items, rows = np.unique(history.indices, return_inverse=True)
    targets, columns = np.unique(entries.clip(0), return_inverse=True)
    table = influence(items, targets)
    if sparse.issparse(table):
        table = table.toarray()

    # `effects` has a row for each item of each history, and a column for each entry of that owner's list.
    owners, own_items = rows_of(history), history.indices[:, None]
    effects = history.data[:, None] * table[rows[:, None], columns[owners]]
    effects[own_items == entries[owners]] = np.inf

    first_rows = history.indptr[:-1]
    best = np.maximum.reduceat(effects, first_rows)
    winners = np.maximum.reduceat(np.where(effects == best[owners], own_items, -1), first_rows)
    return np.where((best > 0) & (entries >= 0), winners, -1)
