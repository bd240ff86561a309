"""Signals about an item, which are the same for every user."""

from typing import Any

import numpy as np

from graphmill.models.recommenders.signals.base import SCORE, Pairs, Signal, Training
from graphmill.runtime.arrays import Array, pair_keys

# An item's popularity over four spans of time, by their half-lives.
_HALF_LIVES = {"popularity now": 0.01, "popularity lately": 0.04, "popularity of the season": 0.15, "popularity": None}
_STATISTICS = [*_HALF_LIVES, "repeat rate", "age"]  # the columns of the array `items`
_POPULAR_BY = "popularity lately"


class Popular(Signal):
    """What is popular lately. Its score is one of the columns that `ItemStatistics` fits."""

    name, array = "popular", "popularity"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {"popularity": training.log.popularity(_HALF_LIVES[_POPULAR_BY])}

    def propose(self) -> Array:
        items = np.flatnonzero(self.batch.allowed)
        popularity, depth = self.arrays[self.array][items], self.batch.depth
        if len(items) > depth:
            lowest = np.partition(popularity, -depth)[-depth]
            above, tied = items[popularity > lowest], items[popularity == lowest]
            items = np.append(above, tied)[:depth]
        return pair_keys(np.arange(self.batch.num_users)[:, None], items).ravel()

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        return {SCORE: self.arrays["items"][pairs.items, _STATISTICS.index(_POPULAR_BY)]}


class ItemStatistics(Signal):
    """Whether an item is rising or fading, how many of its users take it again, and how long ago it was first taken."""

    name, array = "item", "items"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        log, num_items = training.log, training.log.shape[1]
        popularity = np.column_stack([log.popularity(half_life) for half_life in _HALF_LIVES.values()])
        mean_popularity = popularity.sum(0) / max(int(np.count_nonzero(training.degrees)), 1)
        relative_popularity = popularity / np.maximum(mean_popularity, 1e-30)
        weights = log.histories.weights
        repeaters = np.bincount(weights.indices, training.matrix.data * (weights.data > 1), num_items)
        repeat_rate = repeaters / (training.degrees + 3)  # shrunk towards 0 for an item with few users
        statistics = np.column_stack(
            [np.log(relative_popularity + 0.02), repeat_rate, np.log(training.item_ages + 0.02)]
        )
        return {"items": statistics.astype(np.float32)}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        statistics = self.arrays["items"][pairs.items]
        return {name: column for name, column in zip(_STATISTICS, statistics.T, strict=True) if name != _POPULAR_BY}
