"""Signals that lead to what sells. They are fitted only where some events are worth more than others."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Evidence
from graphmill.dataset.worth import by_worth, mean_worth, popularity_by_worth
from graphmill.models.recommenders.signals.base import SCORE, Pairs, Training
from graphmill.models.recommenders.signals.items import Popular
from graphmill.models.recommenders.signals.neighbors import Neighbors, num_neighbors
from graphmill.ranking.neighbors import log_neighbors
from graphmill.ranking.similarity import normalized
from graphmill.runtime.arrays import Array

WORTH = "target popular", "worth"  # the column with the log of an item's mean worth
UNTRAINED_WEIGHT_OF_WORTH = 0.5  # beside the members' scores, where no ranker could be learnt

_HALF_LIFE = 0.15  # longer than that of all events' popularity, since targets are fewer


class TargetKnn(Neighbors):
    """What people with the same items have bought, whatever they did with those."""

    name, array = "target item_knn", "target_neighbors"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (log := training.log).has_worth:
            return {}

        def matrices(shard: Evidence, degrees: Array, means: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
            sources = normalized(shard.matrix(damped=False), degrees)
            return sources, by_worth(shard, sources, means)

        k = num_neighbors(log.num_pairs)
        return {cls.array: log_neighbors(log, matrices, k, degrees=log.degrees, means=mean_worth(log))}


class TargetPopular(Popular):
    """The bestsellers, and how often a look at an item leads to the target."""

    name, array = WORTH[0], "target_popularity"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not training.log.has_worth:
            return {}
        popularity, worth = popularity_by_worth(training.log, _HALF_LIFE), mean_worth(training.log)
        mean = popularity.sum() / max(int(np.count_nonzero(training.log.degrees)), 1)
        return {cls.array: popularity / np.float32(max(mean, 1e-30)), "target_worth": worth}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        return {
            SCORE: np.log(self.arrays[self.array][pairs.items] + 0.02),
            WORTH[1]: np.log(self.arrays["target_worth"][pairs.items]),
        }
