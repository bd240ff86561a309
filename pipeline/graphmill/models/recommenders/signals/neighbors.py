"""Signals that add up the nearest neighbours of a user's items."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import RECENT, Evidence, decay
from graphmill.dataset.log import Log
from graphmill.models.recommenders.estimates import LogSize
from graphmill.models.recommenders.signals.base import Pairs, Span, Training
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.ranking.neighbors import log_neighbors
from graphmill.ranking.similarity import normalized, power, pruned_product
from graphmill.ranking.transitions import transitions
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import keep_largest, with_data

_MIN_NEIGHBORS, _MAX_NEIGHBORS = 50, 200
_MAX_PRODUCTS = 3e8  # what one signal may cost for all users
_DEGREE_POWER = 0.3  # favours rare items as sources, and popular ones as their neighbours
_MIN_RECENCY = 0.01  # older pairs do not count for a trend
_NOW = 0.015  # a half-life, as an age
_NEIGHBORS_OF_A_STEP, _NEIGHBORS_OF_BOTH_STEPS = 50, 100


def num_neighbors(num_pairs: int) -> int:
    """Fewer for a large log, since scoring costs one product for each pair and neighbour."""
    return int(np.clip(_MAX_PRODUCTS / max(num_pairs, 1), _MIN_NEIGHBORS, _MAX_NEIGHBORS))


def _taken_together(log: Log, k: int, half_life: float | None = None) -> sparse.csr_array:
    """For each item, the `k` that its users have taken most. With a half-life, a pair counts less the older it is."""

    def matrices(shard: Evidence, degrees: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
        sources, targets = (
            normalized(shard.matrix(damped=False), degrees, each) for each in (-_DEGREE_POWER, _DEGREE_POWER)
        )
        if not half_life:
            return sources, targets
        recency = decay(shard.histories.ages, half_life)
        return sources, with_data(targets, np.where(recency > _MIN_RECENCY, targets.data * recency, 0))

    return log_neighbors(log, matrices, k, degrees=log.degrees)


class Neighbors(SparseSignal):
    """Fits a matrix of its own, with at most `num_neighbors` entries in a row."""

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        return 8 * num_neighbors(log.rows) * log.items


class ItemKnn(Neighbors):
    """What people with the same items have taken."""

    name, array = "item_knn", "similar"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {cls.array: _taken_together(training.log, num_neighbors(training.log.num_pairs))}

    def products(self) -> list[Product]:
        self._squares = Product(self.product.left, self.product.right, exponent=2)
        return [self.product, self._squares]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """The concentration is 1 for a score that comes from one link, and 1 / n for one from n equal links.

        The own share says how well the user's items foresee each other, and so how far to trust the neighbours.
        """
        scores, squares = pairs.scores[self.product], pairs.scores[self._squares].values
        own_share = 1 - scores.new_sums * power(scores.own_sums + scores.new_sums, -1)
        return super().columns(pairs) | {
            "concentration": squares / np.maximum(np.square(scores.values), np.finfo(np.float32).tiny),
            "norm of links": np.log(np.sqrt(squares) + 1e-3),
            "own share": pairs.by_user(np.log(own_share.clip(0) + 1e-3)),
        }


class RecentItemKnn(SparseSignal):
    name, array, span, cost = "item_knn on recent items", ItemKnn.array, Span.RECENT, 10


class TrendingItemKnn(Neighbors):
    """What people with the same items have taken lately."""

    name, array, cost = "trending item_knn", "trending", 12

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (training.timed and (training.keeps(cls) or training.described.content)):  # whose signals build on it
            return {}
        return {cls.array: _taken_together(training.log, num_neighbors(training.log.num_pairs), RECENT)}


class TwoSteps(SparseSignal):
    """What people are taking now who have the neighbours of the user's items.

    An item that has just come out has too few users to share one with the user's own items. The step through their
    neighbours reaches it.
    """

    name, array, span, cost = "trending in two steps", "two_steps", Span.RECENT, 10

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (training.timed and training.keeps(cls)):
            return {}
        first = keep_largest(training.arrays[ItemKnn.array], _NEIGHBORS_OF_A_STEP)
        second = _taken_together(training.log, _NEIGHBORS_OF_A_STEP, _NOW)
        k = min(_NEIGHBORS_OF_BOTH_STEPS, num_neighbors(training.log.num_pairs))
        return {cls.array: pruned_product(first, second, k)}

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        return 8 * min(_NEIGHBORS_OF_BOTH_STEPS, num_neighbors(log.rows)) * log.items


class Transitions(Neighbors):
    """What people took soon after the user's last items."""

    name, array, span, cost = "transitions", "transitions", Span.LAST, 12

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (training.timed and training.keeps(cls)):
            return {}
        return {cls.array: transitions(training.log, num_neighbors(training.log.num_pairs))}
