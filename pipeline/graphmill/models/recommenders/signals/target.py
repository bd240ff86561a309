"""Signals that lead to what sells. They are fitted only where some events are worth more than others."""

from typing import Any

import numpy as np

from graphmill.dataset.worth import by_worth, mean_worth, popularity_by_worth
from graphmill.models.recommenders.signals.base import SCORE, Pairs, Training
from graphmill.models.recommenders.signals.items import Popular
from graphmill.models.recommenders.signals.neighbors import Neighbors, num_neighbors
from graphmill.ranking.similarity import strongest
from graphmill.runtime.arrays import Array

WORTH = "target popular", "worth"  # the column with the log of an item's mean worth
UNTRAINED_WEIGHT_OF_WORTH = 0.5  # beside the members' scores, where no ranker could be learnt

_HALF_LIFE = 0.15  # longer than that of all events' popularity, since targets are fewer


class TargetKnn(Neighbors):
    """What people with the same items have bought, whatever they did with those."""

    name, array = "target item_knn", "target_neighbors"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if training.log.worth is None:
            return {}
        targets = by_worth(training.log, training.normalized, mean_worth(training.log))
        return {cls.array: strongest(training.normalized, targets, num_neighbors(training))}


class TargetPopular(Popular):
    """The bestsellers, and how often a look at an item leads to the target."""

    name, array = WORTH[0], "target_popularity"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if training.log.worth is None:
            return {}
        popularity, worth = popularity_by_worth(training.log, _HALF_LIFE), mean_worth(training.log)
        mean = popularity.sum() / max(int(np.count_nonzero(training.degrees)), 1)
        return {cls.array: popularity / np.float32(max(mean, 1e-30)), "target_worth": worth}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        return {
            SCORE: np.log(self.arrays[self.array][pairs.items] + 0.02),
            WORTH[1]: np.log(self.arrays["target_worth"][pairs.items]),
        }
