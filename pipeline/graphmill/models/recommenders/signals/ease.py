"""Signals from EASE among the most popular items."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from scipy import sparse

from graphmill.dataset.interactions import RECENT, Evidence
from graphmill.models.recommenders.estimates import LogSize
from graphmill.models.recommenders.signals.base import Span, Training, num_items_of
from graphmill.models.recommenders.signals.scored import ScoredSignal
from graphmill.ranking import similarity
from graphmill.ranking.neighbors import log_gram
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Columns, Product

_MAX_ITEMS = 4000
_PRODUCTS_PER_PAIR = 100_000  # of the log. The fit takes the cube of its items, so a small log has fewer
_PENALTY_FACTOR = 30


class _EaseSignal(ScoredSignal):
    array: str
    span, cost = Span.WHOLE, 20

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return {"ease_columns": Columns.of(arrays["ease_items"], num_items_of(arrays))}

    def score(self) -> Product:
        columns = self.arrays["ease_columns"]
        return Product(columns.select(self.batch.span(self.span)), self.arrays[self.array], self.batch.depth, columns)


class Ease(_EaseSignal):
    """It also fits the array of `TrendingEase`, since the two share a Gram matrix."""

    name, array = "ease", "ease"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        is_plain, is_trending = training.keeps(cls, RecentEase), training.timed and training.keeps(TrendingEase)
        if not (is_plain or is_trending):
            return {}
        items = training.busiest_items(min(round((_PRODUCTS_PER_PAIR * training.log.num_pairs) ** (1 / 3)), _MAX_ITEMS))
        products = log_gram(training.log, partial(_taken, None), len(items), items=items)
        arrays, penalty = {"ease_items": items}, similarity.ease_penalty(products, _PENALTY_FACTOR)
        if is_plain:
            arrays[cls.array] = similarity.ease(products, penalty)
        if is_trending:
            lately = log_gram(training.log, partial(_taken, RECENT), len(items), items=items)
            arrays[TrendingEase.array] = similarity.ease(products, 2 * penalty, lately)
        return arrays

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        return 8 * min(log.items, _MAX_ITEMS) ** 2


class RecentEase(_EaseSignal):
    name, array, span = "ease on recent items", Ease.array, Span.RECENT


class TrendingEase(_EaseSignal):
    """Predicts what was taken lately from whole histories."""

    name, array = "trending ease", "ease_trending"


def _taken(half_life: float | None, shard: Evidence, items: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
    taken = shard.matrix(damped=False)[:, items]
    return taken, shard.matrix(False, half_life)[:, items] if half_life else taken
