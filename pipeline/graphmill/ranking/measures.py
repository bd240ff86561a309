"""How good lists are, against what their owners went on to take."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import rows_of

MARGIN_ERRORS = 1.96  # the standard errors in half of a 95% interval


class ListMeasures(NamedTuple):
    """One value for each list."""

    recall: Array
    ndcg: Array


def position_gains(k: int) -> Array:
    """What a hit at each place of a list adds to its DCG."""
    return 1 / np.log2(np.arange(2, k + 2))


def measure_lists(lists: Array, truth: sparse.csr_array) -> ListMeasures:
    """A row of `lists` has targets, best first, and then -1. The same row of `truth` has at least one entry."""
    listed = pair_keys(np.arange(len(lists))[:, None], lists)
    hits = np.isin(listed, pair_keys(rows_of(truth), truth.indices))
    num_wanted, k = np.diff(truth.indptr), lists.shape[1]
    gains = position_gains(k)
    ideal_gains = gains.cumsum()[np.minimum(num_wanted, k) - 1]
    return ListMeasures(hits.sum(1) / num_wanted, hits @ gains / ideal_gains)


def margin(values: Array) -> float:
    """Half the width of the 95% interval of the mean."""
    return float(MARGIN_ERRORS * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0
