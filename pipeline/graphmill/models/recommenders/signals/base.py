"""What a signal is, and what it is given when it fits and when it scores."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Histories, decay
from graphmill.dataset.log import Log
from graphmill.models.recommenders.content.described import Described
from graphmill.models.recommenders.estimates import LogSize
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.products import Product, Scores
from graphmill.runtime.sparse import keep_largest, rows_of, with_data

Column = tuple[str, str]  # the names of a signal and of one of its features
SCORE = "score"  # the feature by which a signal would rank alone
# An item's popularity over four spans of time, by their half-lives.
POPULARITIES = {"popularity now": 0.01, "popularity lately": 0.04, "popularity of the season": 0.15, "popularity": None}


def encode_names(names: list[Any]) -> Array:
    """As the bytes of their JSON, since a model stores only arrays of numbers."""
    return np.frombuffer(json.dumps(names).encode(), np.uint8)


def decode_names(array: Array) -> Any:
    return json.loads(array.tobytes())


def num_items_of(arrays: Mapping[str, Any]) -> int:
    return len(arrays["popularity"])


class Training:
    """The log to fit on, whose times count only if `timed`. The signals that are `left_out` will not score."""

    def __init__(self, log: Log, seed: int, timed: bool, described: Described, left_out: Collection[str]) -> None:
        self.log, self.seed, self.timed, self.described, self._left_out = log, seed, timed, described, left_out
        self.arrays = described.arrays()  # and those of each signal, once it is fitted
        log.popularities(list(POPULARITIES.values()))  # in one pass, after which the log keeps them

    def keeps(self, *signals: type["Signal"]) -> bool:
        """Whether any of these will score."""
        return any(each.name not in self._left_out for each in signals)

    def busiest_items(self, count: int) -> Array:
        """At most `count` items that have had the most users lately, ascending. Each has at least one."""
        by_popularity = np.argsort(-self.log.popularity(POPULARITIES["popularity of the season"]), kind="stable")
        return np.sort(by_popularity[: min(count, np.count_nonzero(self.log.degrees))])


class Span(Enum):
    """How much of a history counts: an item counts half with `half_life` newer ones, and only `max_items` count."""

    WHOLE = None, 500
    RECENT = 8, 100
    LAST = 1, 40

    def __init__(self, half_life: int | None, max_items: int) -> None:
        self.half_life, self.max_items = half_life, max_items

    def of(self, histories: Histories) -> sparse.csr_array:
        tie_break = 1 - histories.ages / 1000  # the newest item wins
        weights = tie_break * histories.relevance * decay(histories.ranks, self.half_life)
        return keep_largest(with_data(histories.weights, weights), self.max_items)


class Batch:
    """Some users' histories. A signal proposes about `depth` of the `allowed` items for each user.

    `users` has their numbers, unless they are sessions.
    """

    def __init__(self, histories: Histories, allowed: Array, depth: int, users: Array | None = None) -> None:
        self.histories, self.allowed, self.depth, self.users = histories, allowed, depth, users
        self.num_users, self.num_items = histories.weights.shape
        self.own_users, self.own_items = rows_of(histories.weights), histories.weights.indices
        self.span: Callable[[Span], sparse.csr_array] = cache(lambda span: span.of(histories))


class Pairs:
    """A batch's candidates, by user and then by item, with their scores in the signals' products."""

    def __init__(self, keys: Array, scores: dict[Product, Scores], batch: Batch) -> None:
        self.keys, self.scores = keys, scores
        self.users, self.items = split_keys(keys)
        self._counts = np.diff(np.searchsorted(self.users, np.arange(batch.num_users + 1)))
        own_keys = pair_keys(batch.own_users, batch.own_items)
        places = np.searchsorted(self.keys, own_keys)
        self._is_proposed = np.append(self.keys, -1)[places] == own_keys  # for each entry of the histories
        self._own_places = places[self._is_proposed]
        self.is_own = self.from_histories(batch.histories.weights.data) > 0

    def by_user(self, values: Array) -> Array:
        """Each pair's value, given one for each user."""
        return values.astype(np.float32, copy=False).repeat(self._counts, 0)

    def from_histories(self, values: Array) -> Array:
        """Each pair's value, given one for each entry of the histories. An item that is new to its user has 0."""
        column = np.zeros(len(self.keys), np.float32)
        column[self._own_places] = values[self._is_proposed]
        return column


class Signal(ABC):
    """One kind of evidence that a user will take an item. The class fits arrays, and an instance scores one batch.

    Stored blends refer to a signal and to its columns by name, so a name must keep its meaning.
    """

    name: str
    array: str | None = None  # the array that it scores by. A fit without that array leaves the signal out
    cost = 0  # roughly the microseconds that it takes for a user, if it may be left out to save those

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        """The arrays to store, by names that all signals share. None may start with "history"."""
        return {}

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        """The size of what `fit` returns, if that is large."""
        return 0

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """What it derives from the stored arrays once, and not for every batch. It finds these among its `arrays`."""
        return {}

    def __init__(self, arrays: Mapping[str, Any], batch: Batch) -> None:
        self.arrays, self.batch = arrays, batch

    def products(self) -> list[Product]:
        """Those of all signals are worked out together. `columns` finds their values in `pairs.scores`."""
        return []

    def propose(self) -> Array:
        """Its other candidates, as `pair_keys` of a user's place in the batch and an allowed item."""
        return np.empty(0, np.int64)

    @abstractmethod
    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """Its features for the candidates of all signals, by name. They must not depend on which items are allowed."""
