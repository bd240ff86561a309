"""Items that a sale or a campaign has put into the test cases.

People of all tastes take those, so they say nothing about a model. The gates leave them out.
"""

import numpy as np

from graphmill.dataset.view import Dataset
from graphmill.runtime.arrays import Array

_SLACK = 5  # cases, so that chance makes no burst
_TIMES_ITS_OWN, _TIMES_THE_MEAN = 5, 20


def degrees_in(other: Dataset, dataset: Dataset, type: str, indices: Array) -> Array:
    """The degrees that some of the dataset's nodes have in the `other` one, and 0 where it lacks them."""
    if type not in other.counts:
        return np.zeros(len(indices), np.int64)
    return np.append(other.degrees(type), 0)[other.indices(type, dataset.ids(type, indices))]


def in_burst(dataset: Dataset, earlier: Dataset | None, type: str, targets: Array) -> Array:
    """Whether each case's target has many times the cases that its past, or the size of the catalogue, explains."""
    past = earlier if earlier and type in earlier.counts else dataset
    items, item_of, counts = np.unique(targets, return_inverse=True, return_counts=True)
    degrees = past.degrees(type)
    own_shares = degrees_in(past, dataset, type, items) / max(degrees.sum(), 1)
    limits = np.minimum(_TIMES_ITS_OWN * own_shares, _TIMES_THE_MEAN / max(int(np.count_nonzero(degrees)), 1))
    is_burst: Array = counts > _SLACK + len(targets) * limits
    return is_burst[item_of]
