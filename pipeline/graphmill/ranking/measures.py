"""How good lists are, against what their owners went on to take."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import keys_of, rows_of

MARGIN_ERRORS = 1.96  # the standard errors in half of a 95% interval


class ListMeasures(NamedTuple):
    """One value for each list."""

    recall: Array
    ndcg: Array


def position_gains(k: int) -> Array:
    """What a hit at each place of a list adds to its DCG."""
    return 1 / np.log2(np.arange(2, k + 2))


def measure_lists(lists: Array, truth: sparse.csr_array) -> ListMeasures:
    """A row of `lists` has targets, best first, and then -1. The same row of `truth` has at least one entry.

    An entry's value is what a hit on it is worth. Each list's measures are multiplied by its owner's `importance`, so
    that their plain mean is a weighted one.
    """
    truth, k = truth.astype(np.float64).sorted_indices(), lists.shape[1]
    listed = pair_keys(np.arange(len(lists))[:, None], lists)
    wanted = keys_of(truth)
    places = np.searchsorted(wanted, listed).clip(max=len(wanted) - 1)
    hits = np.where(wanted[places] == listed, truth.data[places], 0)
    totals, weights = np.bincount(rows_of(truth), truth.data, len(lists)), importance(truth)
    return ListMeasures(weights * hits.sum(1) / totals, weights * (hits @ position_gains(k)) / ideal_gains(truth, k))


def ideal_gains(truth: sparse.csr_array, k: int) -> Array:
    """The DCG of the best possible list for each row."""
    rows, values = rows_of(truth), truth.data.astype(np.float64)
    values = values[np.lexsort((-values, rows))]
    places = np.arange(truth.nnz) - truth.indptr[rows]
    is_listed = places < k
    return np.bincount(rows[is_listed], values[is_listed] * position_gains(k)[places[is_listed]], truth.shape[0])


def importance(truth: sparse.csr_array) -> Array:
    """Each row's highest value over the mean of those. A user who only looked counts less than one who bought."""
    highest = np.maximum.reduceat(truth.data.astype(np.float64), truth.indptr[:-1])
    weights: Array = highest / highest.mean() if len(highest) else highest
    return weights


def margin(values: Array) -> float:
    """Half the width of the 95% interval of the mean."""
    return float(MARGIN_ERRORS * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0
