"""Signals from a user's own history, which need no fitting."""

import numpy as np

from graphmill.models.recommenders.signals.base import SCORE, Pairs, Signal
from graphmill.models.recommenders.signals.items import Popular
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, keys_of, with_data

_DEPTH_FACTOR = 3


class OwnHistory(Signal):
    """Proposes the items that the user has taken most, above all lately."""

    name = "own history"

    def propose(self) -> Array:
        batch, histories = self.batch, self.batch.histories
        strengths = histories.lately + histories.weights.data / 20
        allowed = with_data(histories.weights, strengths * batch.allowed[batch.own_items])
        return keys_of(keep_largest(allowed, _DEPTH_FACTOR * batch.depth))

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        return {SCORE: pairs.from_histories(np.log1p(self.batch.histories.weights.data))}


class HistoryStatistics(Signal):
    """When the user last took the item, how active the user is, and how popular the user's items are."""

    name = "history"

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        histories = self.batch.histories
        sizes = np.diff(histories.weights.indptr)
        mean_weights = (histories.weights.sum(1) + 1) / (sizes + 1)
        idle_times = np.ones(self.batch.num_users, np.float32)  # the age of each user's newest event
        np.minimum.at(idle_times, self.batch.own_users, histories.ages)
        log_popularity = np.log1p(self.arrays[Popular.array][self.batch.own_items])
        mean_popularity = np.bincount(self.batch.own_users, log_popularity, len(sizes)) / sizes.clip(1)
        return {
            "weight lately": pairs.from_histories(np.log1p(histories.lately)),
            "age": pairs.from_histories(np.log(histories.ages + 0.01)),
            "reciprocal rank": pairs.from_histories(1 / (1 + histories.ranks)),
            "rank": pairs.from_histories(np.log1p(histories.ranks)),
            "size": pairs.by_user(np.log1p(sizes)),
            "mean weight": pairs.by_user(np.log(mean_weights)),
            "idle time": pairs.by_user(np.log(idle_times + 0.01)),
            "mean popularity": pairs.by_user(mean_popularity),
        }
