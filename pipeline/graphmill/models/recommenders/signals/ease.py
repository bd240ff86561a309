"""Signals from EASE among the most popular items."""

from typing import Any

from graphmill.dataset.interactions import RECENT
from graphmill.models.recommenders.signals.base import Span, Training
from graphmill.models.recommenders.signals.scored import DenseSignal
from graphmill.ranking import similarity
from graphmill.runtime.arrays import Array

_MAX_ITEMS = 4000
_PENALTY_FACTOR = 30


class _EaseSignal(DenseSignal):
    array: str
    span = Span.WHOLE

    def score(self) -> tuple[Array, Array]:
        items = self.arrays["ease_items"]
        return items, self.batch.spans[self.span][:, items] @ self.arrays[self.array]


class Ease(_EaseSignal):
    """It also fits the array of `TrendingEase`, since the two share a Gram matrix."""

    name, array = "ease", "ease"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        items = training.busiest_items(_MAX_ITEMS)
        taken = training.matrix[:, items]
        products = similarity.gram(taken, taken)
        penalty = similarity.ease_penalty(products, _PENALTY_FACTOR)
        arrays = {"ease_items": items, cls.array: similarity.ease(products, penalty)}
        if training.timed:
            taken_lately = training.log.evidence(damped=False, half_life=RECENT)[:, items]
            arrays[TrendingEase.array] = similarity.ease(products, 2 * penalty, similarity.gram(taken, taken_lately))
        return arrays

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        return 8 * min(num_items, _MAX_ITEMS) ** 2


class RecentEase(_EaseSignal):
    name, array, span = "ease on recent items", Ease.array, Span.RECENT


class TrendingEase(_EaseSignal):
    """Predicts what was taken lately from whole histories."""

    name, array = "trending ease", "ease_trending"
