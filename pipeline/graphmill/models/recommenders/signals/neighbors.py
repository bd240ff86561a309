"""Signals that add up the nearest neighbours of a user's items."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import RECENT, decay
from graphmill.models.recommenders.signals.base import Pairs, Span, Training
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.ranking.similarity import power, pruned_product, strongest, transitions
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import keep_largest, scaled, with_data

_MIN_NEIGHBORS, _MAX_NEIGHBORS = 50, 200
_MAX_PRODUCTS = 1.5e9  # what one signal may cost for all users
_DEGREE_POWER = 0.3  # favours rare items as sources, and popular ones as their neighbours
_MIN_RECENCY = 0.01  # older pairs do not count for a trend
_NOW = 0.015  # a half-life, as an age
_NEIGHBORS_OF_A_STEP, _NEIGHBORS_OF_BOTH_STEPS = 50, 100


def num_neighbors(training: Training) -> int:
    """Fewer for a large log, since scoring costs one product for each pair and neighbour."""
    return int(np.clip(_MAX_PRODUCTS / max(training.matrix.nnz, 1), _MIN_NEIGHBORS, _MAX_NEIGHBORS))


def _by_degree(training: Training, exponent: float) -> sparse.csr_array:
    return scaled(training.normalized, columns=power(training.degrees, exponent))


def _trending(training: Training, half_life: float, k: int) -> sparse.csr_array:
    """For each item, the `k` that its users have taken most, where a pair counts less the older it is."""
    sources, targets = _by_degree(training, -_DEGREE_POWER), _by_degree(training, _DEGREE_POWER)
    recency = decay(training.log.histories.ages, half_life)
    return strongest(sources, with_data(targets, np.where(recency > _MIN_RECENCY, targets.data * recency, 0)), k)


class Neighbors(SparseSignal):
    """Fits a matrix of its own, with at most `num_neighbors` entries in a row."""

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        return 8 * _MAX_NEIGHBORS * num_items


class ItemKnn(Neighbors):
    """What people with the same items have taken."""

    name, array = "item_knn", "similar"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        sources, targets = _by_degree(training, -_DEGREE_POWER), _by_degree(training, _DEGREE_POWER)
        return {cls.array: strongest(sources, targets, num_neighbors(training))}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """The concentration is 1 for a score that comes from one link, and 1 / n for one from n equal links.

        The own share says how well the user's items foresee each other, and so how far to trust the neighbours.
        """
        columns = super().columns(pairs)
        squares = Product(self.sources(), self.arrays[self.array], exponent=2).at(pairs.cells)
        own_share = 1 - self.summary.rest_sums * power(self.summary.sums, -1)
        return columns | {
            "concentration": squares * power(self.scores, -2),
            "norm of links": np.log(np.sqrt(squares) + 1e-3),
            "own share": np.log(own_share.clip(0) + 1e-3)[pairs.users],
        }


class RecentItemKnn(SparseSignal):
    name, array, span = "item_knn on recent items", ItemKnn.array, Span.RECENT


class TrendingItemKnn(Neighbors):
    """What people with the same items have taken lately."""

    name, array = "trending item_knn", "trending"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {cls.array: _trending(training, RECENT, num_neighbors(training))} if training.timed else {}


class TwoSteps(SparseSignal):
    """What people are taking now who have the neighbours of the user's items.

    An item that has just come out has too few users to share one with the user's own items. The step through their
    neighbours reaches it.
    """

    name, array, span = "trending in two steps", "two_steps", Span.RECENT

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not training.timed:
            return {}
        first = keep_largest(training.arrays[ItemKnn.array], _NEIGHBORS_OF_A_STEP)
        second = _trending(training, _NOW, _NEIGHBORS_OF_A_STEP)
        return {cls.array: pruned_product(first, second, min(_NEIGHBORS_OF_BOTH_STEPS, num_neighbors(training)))}

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        return 8 * _NEIGHBORS_OF_BOTH_STEPS * num_items


class Transitions(Neighbors):
    """What people took soon after the user's last items."""

    name, array, span = "transitions", "transitions", Span.LAST

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {cls.array: transitions(training.log, num_neighbors(training))} if training.timed else {}
