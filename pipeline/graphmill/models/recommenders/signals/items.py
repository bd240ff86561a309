"""Signals about an item, which are the same for every user."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmill.models.recommenders.signals.base import POPULARITIES, SCORE, Pairs, Signal, Training
from graphmill.runtime.arrays import Array, pair_keys

_STATISTICS = [*POPULARITIES, "repeat rate", "age"]  # the columns of the array `items`
_POPULAR_BY = "popularity lately"
_TRIED_FIRST = 4096  # of the most popular items, among which enough are usually allowed


class Popular(Signal):
    """What is popular lately. Its score is one of the columns that `ItemStatistics` fits."""

    name, array = "popular", "popularity"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return {"popularity": training.log.popularity(POPULARITIES[_POPULAR_BY])}

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return {f"by_{cls.array}": np.argsort(-arrays[cls.array], kind="stable")}

    def propose(self) -> Array:
        batch, order = self.batch, self.arrays[f"by_{self.array}"]
        if np.count_nonzero(batch.allowed[order[:_TRIED_FIRST]]) >= batch.depth:
            order = order[:_TRIED_FIRST]
        return pair_keys(np.arange(batch.num_users)[:, None], order[batch.allowed[order]][: batch.depth]).ravel()

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        return {SCORE: self.arrays["items"][pairs.items, _STATISTICS.index(_POPULAR_BY)]}


class ItemStatistics(Signal):
    """Whether an item is rising or fading, how many of its users take it again, and how long ago it was first taken."""

    name, array = "item", "items"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        log = training.log
        popularity = np.column_stack(log.popularities(list(POPULARITIES.values())))
        mean_popularity = popularity.sum(0) / max(int(np.count_nonzero(log.degrees)), 1)
        relative_popularity = popularity / np.maximum(mean_popularity, 1e-30)
        repeaters = log.total(lambda shard: shard.by_item(shard.votes * (shard.histories.weights.data > 1)))
        repeat_rate = repeaters / (log.degrees + 3)  # shrunk towards 0 for an item with few users
        statistics = np.column_stack([np.log(relative_popularity + 0.02), repeat_rate, np.log(log.item_ages + 0.02)])
        return {"items": statistics.astype(np.float32)}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        statistics = self.arrays["items"].take(pairs.items, 0)
        return {name: column for name, column in zip(_STATISTICS, statistics.T, strict=True) if name != _POPULAR_BY}
