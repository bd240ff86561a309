"""Another model of the config as a signal. Its scores have no natural zero or unit, so each is measured against the
user's other scores."""

from dataclasses import dataclass, replace

import numpy as np

from graphmill.models.recommenders.signals.base import SCORE, Batch, Pairs, Signal
from graphmill.models.recommenders.signals.scored import each_user
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.products import Columns, Product

DEPTH_FACTOR = 3
_SAMPLED_ITEMS = 4096  # for a standard deviation
_PAIRS_AT_ONCE = 4096


def signal_names(models: list[str], taken: list[str]) -> list[str]:
    """A user may have given a model the name of a signal, such as `ease`."""
    return [f"the model {name}" if name in taken else name for name in models]


def _sample(count: int) -> slice:
    return slice(None, None, 1 + count // _SAMPLED_ITEMS)


def _columns(pairs: Pairs, scores: Array, means: Array, deviations: Array, highest: Array) -> dict[str, Array]:
    per_unit = pairs.by_user(power(3 * deviations, -1))
    return {
        SCORE: (scores - pairs.by_user(means)) * per_unit,
        "gap to the best": (scores - pairs.by_user(highest)) * per_unit,
    }


class OtherModel(Signal):
    """It is given each user's scores for all items."""

    def __init__(self, name: str, scores: Array, batch: Batch) -> None:
        super().__init__({}, batch)
        self.name, self._scores, everything = name, scores, np.arange(batch.num_items, dtype=np.int32)
        self._product = Product(
            each_user(len(scores)), scores, DEPTH_FACTOR * batch.depth, Columns(everything, everything)
        )

    def products(self) -> list[Product]:
        return [self._product]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        scores, sample = self._scores, self._scores[:, _sample(self.batch.num_items)]
        return _columns(pairs, pairs.scores[self._product].values, scores.mean(1), sample.std(1), scores.max(1))


@dataclass(frozen=True)
class Nearest:
    """What an index has found for some users. Scores are dot products, and an unknown node's vector is 0."""

    items: Array  # the vectors of all items
    mean_item: Array
    users: Array  # the users' vectors
    best_items: Array  # a row for each user, without their own. The best come first, and an empty place has -1
    best_scores: Array

    def __getitem__(self, rows: Array) -> "Nearest":
        return replace(
            self, users=self.users[rows], best_items=self.best_items[rows], best_scores=self.best_scores[rows]
        )

    def scores(self, users: Array, items: Array) -> Array:
        spans = (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(users), _PAIRS_AT_ONCE))
        parts = (np.vecdot(self.users[users[span]], self.items[items[span]]) for span in spans)
        return np.concatenate([np.empty(0, np.float32), *parts])


class IndexedModel(Signal):
    """The same columns for a model with vectors, without scoring every item."""

    def __init__(self, name: str, nearest: Nearest, batch: Batch) -> None:
        super().__init__({}, batch)
        self.name, self._nearest = name, nearest

    def propose(self) -> Array:
        items = self._nearest.best_items
        is_usable = (items >= 0) & self.batch.allowed[items]
        users, places = np.nonzero(is_usable & (is_usable.cumsum(1) <= DEPTH_FACTOR * self.batch.depth))
        return pair_keys(users, items[users, places])

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        nearest, batch = self._nearest, self.batch
        sample = nearest.users @ nearest.items[_sample(batch.num_items)].T
        highest = np.maximum(sample.max(1), nearest.best_scores[:, 0])
        np.maximum.at(highest, batch.own_users, nearest.scores(batch.own_users, batch.own_items))
        scores = nearest.scores(pairs.users, pairs.items)
        return _columns(pairs, scores, nearest.users @ nearest.mean_item, sample.std(1), highest)
