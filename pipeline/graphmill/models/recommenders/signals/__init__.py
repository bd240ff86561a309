"""The signals from which `blend` takes its candidates, and the columns by which it ranks them.

To add one, subclass `Signal`, `ScoredSignal` or `SparseSignal` in a file of its own, and put the class in `SIGNALS`.
A stored blend names its signals and its ranker's columns, so it is not affected by any that are added later.
"""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from graphmill.dataset.interactions import Histories
from graphmill.dataset.log import Log
from graphmill.errors import InputError
from graphmill.models.recommenders.content.described import Described
from graphmill.models.recommenders.signals import (
    adopters,
    agreement,
    content,
    ease,
    items,
    low_rank,
    neighbors,
    own_history,
    peers,
    target,
)
from graphmill.models.recommenders.signals.base import (
    SCORE,
    Batch,
    Column,
    Pairs,
    Signal,
    Training,
    decode_names,
    encode_names,
)
from graphmill.models.recommenders.signals.other_model import IndexedModel, Nearest, OtherModel, signal_names
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import score_candidates

SIGNALS: list[type[Signal]] = [
    neighbors.ItemKnn,
    neighbors.RecentItemKnn,
    neighbors.TrendingItemKnn,
    neighbors.TwoSteps,
    neighbors.Transitions,
    ease.Ease,
    ease.RecentEase,
    ease.TrendingEase,
    low_rank.LowRank,
    content.SimilarContent,
    content.LikeTrending,
    content.NewContent,
    peers.PeerItems,
    target.TargetKnn,
    items.Popular,
    target.TargetPopular,
    agreement.Agreement,
    low_rank.FineRank,
    low_rank.RecentAudience,
    adopters.EarlyAdopters,
    items.ItemStatistics,
    own_history.OwnHistory,
    own_history.HistoryStatistics,
]
_NO_FEATURES = Described()


def fit_signals(
    log: Log, seed: int, timed: bool, described: Described = _NO_FEATURES, left_out: Collection[str] = ()
) -> dict[str, Any]:
    """The arrays of all signals. `signals` has the names of those that score with them."""
    training = Training(log, seed, timed, described, left_out)
    for signal in SIGNALS:
        training.arrays |= signal.fit(training)
    usable = [each.name for each in SIGNALS if each.array in (None, *training.arrays) and training.keeps(each)]
    return training.arrays | {"signals": encode_names(usable), "left_out": encode_names(list(left_out))}


class Candidates(NamedTuple):
    """Pairs of a user and an item, by user. Each has a row of `features`, whose columns are named in `columns`."""

    users: Array
    items: Array
    is_own: Array
    features: Array
    columns: list[Column]

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        users, items, is_own, features, columns = zip(*parts, strict=True)
        return cls(np.hstack(users), np.hstack(items), np.hstack(is_own), np.vstack(features), columns[0])

    @property
    def members(self) -> list[str]:
        """The signals that have a score, and so could rank the candidates alone."""
        return [signal for signal, feature in self.columns if feature == SCORE]

    def at(self, rows: Array) -> "Candidates":
        return Candidates(self.users[rows], self.items[rows], self.is_own[rows], self.features[rows], self.columns)

    def select(self, columns: list[Column]) -> Array:
        """The features in these columns."""
        if columns == self.columns:
            return self.features
        return self.features[:, [self.columns.index(column) for column in columns]]


class Signals:
    """The signals of one fit, and the config's models that `others` names."""

    def __init__(self, arrays: Mapping[str, Any], others: list[str]) -> None:
        known = {signal.name: signal for signal in SIGNALS}
        names = decode_names(arrays["signals"])
        if unknown := [name for name in names if name not in known]:
            raise InputError(f'This blend has the signal "{unknown[0]}", which is unknown here. Upgrade graphmill.')
        self._classes = [known[name] for name in names]
        self._arrays = dict(arrays)
        for signal in self._classes:
            self._arrays |= signal.prepare(arrays)
        self._others = signal_names(others, taken=[*names, *decode_names(arrays.get("left_out", encode_names([])))])

    @property
    def costs(self) -> dict[str, float]:
        """Of those that may be left out."""
        return {signal.name: signal.cost for signal in self._classes if signal.cost}

    @property
    def has_other_models(self) -> bool:
        return bool(self._others)

    def without(self, names: Collection[str]) -> "Signals":
        fewer = copy(self)
        fewer._classes = [signal for signal in self._classes if signal.name not in names]
        return fewer

    def candidates(
        self,
        histories: Histories,
        others: list[Array | Nearest],
        allowed: Array,
        depth: int,
        users: Array | None = None,
        asked: Array | None = None,
    ) -> Candidates:
        """What any signal proposes among the `allowed` items, or else the `asked` pairs.

        `others` has each other model's scores.
        """
        allowed = allowed if asked is None else np.zeros_like(allowed)
        batch = Batch(histories, allowed, depth, users)
        built_in = [signal(self._arrays, batch) for signal in self._classes]
        models = [
            IndexedModel(name, scores, batch) if isinstance(scores, Nearest) else OtherModel(name, scores, batch)
            for name, scores in zip(self._others, others, strict=True)
        ]
        place = self._classes.index(items.Popular)
        signals = [*built_in[:place], *models, *built_in[place:]]
        products = [product for signal in signals for product in signal.products()]
        proposed = np.concatenate([signal.propose() for signal in signals]) if asked is None else asked
        keys, scores = score_candidates(products, histories.weights, allowed, proposed)
        pairs = Pairs(keys, dict(zip(products, scores, strict=True)), batch)
        values = {(each.name, feature): column for each in signals for feature, column in each.columns(pairs).items()}
        columns = sorted(values, key=lambda column: column[1] != SCORE)  # the scores come first
        features = np.array([values[column] for column in columns], np.float32).T
        return Candidates(pairs.users, pairs.items, pairs.is_own, features, columns)
