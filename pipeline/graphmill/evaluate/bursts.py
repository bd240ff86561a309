"""Items that a sale or a campaign has put into the test cases.

People of all tastes take those, so they say nothing about a model. The gates leave them out.
"""

from typing import NamedTuple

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


class Bursts(NamedTuple):
    """Of each case: whether its target has many times the cases that its past explains, or that other items have."""

    is_sudden: Array
    is_large: Array

    @property
    def is_usual(self) -> Array:
        return ~np.logical_or(self.is_sudden, self.is_large)


def find_bursts(dataset: Dataset, earlier: Dataset | None, type: str, targets: Array) -> Bursts:
    past = earlier if earlier and type in earlier.counts else dataset
    items, item_of, counts = np.unique(targets, return_inverse=True, return_counts=True)
    degrees, shares = past.degrees(type), (counts - _SLACK) / max(len(targets), 1)
    is_sudden = shares > _TIMES_ITS_OWN * degrees_in(past, dataset, type, items) / max(degrees.sum(), 1)
    is_large = shares * np.count_nonzero(degrees) > _TIMES_THE_MEAN
    return Bursts(is_sudden[item_of], is_large[item_of])
