"""For each entry of a list, the owner's own item that did most for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest

_MAX_HISTORY = 2000
_ITEMS_AT_ONCE = 512

# From some items and some targets, both distinct and ascending, to what each does for each.
Influence = Callable[[Array, Array], Any]


def find_reasons(entries: Array, history: sparse.csr_array, influence: Influence) -> Array:
    """An item for each of `entries`, or -1. An entry that the owner already has is its own reason."""
    reasons, history = np.full(entries.shape, -1), keep_largest(history, _MAX_HISTORY)
    owners = np.flatnonzero((np.diff(history.indptr) > 0) & (entries[:, 0] >= 0))
    sizes = np.diff(history.indptr)[owners] + entries.shape[1] // 2
    for block in np.split(owners, np.unique(sizes.cumsum() // _ITEMS_AT_ONCE, return_index=True)[1])[1:]:
        own, wanted = history[block], entries[block]
        items, rows = np.unique(own.indices, return_inverse=True)
        targets, columns = np.unique(wanted.clip(0), return_inverse=True)
        table = influence(items, targets)
        table = table.toarray() if sparse.issparse(table) else table
        of_entry = np.arange(len(block)).repeat(np.diff(own.indptr))
        effects = own.data[:, None] * table[rows[:, None], columns[of_entry]]
        effects[own.indices[:, None] == wanted[of_entry]] = np.inf
        best = np.maximum.reduceat(effects, own.indptr[:-1])
        winners = np.maximum.reduceat(np.where(effects == best[of_entry], own.indices[:, None], -1), own.indptr[:-1])
        reasons[block] = np.where((best > 0) & (wanted >= 0), winners, -1)
    return reasons
