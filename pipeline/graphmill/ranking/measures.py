"""How good lists are, against what their owners went on to take."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_of


class ListMeasures(NamedTuple):
    """One value for each list."""

    recall: Array
    ndcg: Array


def measure_lists(lists: Array, truth: sparse.csr_array) -> ListMeasures:
    """A row of `lists` has targets, best first, and then -1. The same row of `truth` has at least one entry."""
    keys = np.arange(len(lists))[:, None] << 32 | lists
    hits, wanted = np.isin(keys, rows_of(truth) << 32 | truth.indices), np.diff(truth.indptr)
    gains = 1 / np.log2(np.arange(2, lists.shape[1] + 2))
    return ListMeasures(hits.sum(1) / wanted, hits @ gains / gains.cumsum()[np.minimum(wanted, len(gains)) - 1])


def margin(values: Array) -> float:
    """Half the width of the 95% interval of the mean."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0
