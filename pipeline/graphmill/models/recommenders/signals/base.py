"""What a signal is, and what it is given when it fits and when it scores."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Histories, Interactions, decay
from graphmill.models.recommenders.content.described import Described
from graphmill.ranking.similarity import normalized
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import keep_largest, rows_of, with_data

Column = tuple[str, str]  # the names of a signal and of one of its features
SCORE = "score"  # the feature by which a signal would rank alone

_BUSY_HALF_LIFE = 0.15


def encode_names(names: list[Any]) -> Array:
    """As the bytes of their JSON, since a model stores only arrays of numbers."""
    return np.frombuffer(json.dumps(names).encode(), np.uint8)


def decode_names(array: Array) -> Any:
    return json.loads(array.tobytes())


class Training:
    """The log to fit on, and what several signals derive from it. Its times count only if `timed`."""

    def __init__(self, log: Interactions, seed: int, timed: bool, described: Described) -> None:
        self.log, self.seed, self.timed, self.described = log, seed, timed, described
        self.matrix = log.evidence(damped=False)  # users by items, with each pair's vote
        self.degrees = self.matrix.sum(0)
        self.normalized = normalized(self.matrix)
        self.item_ages = np.zeros(log.shape[1], np.float32)  # of each item's first event, and 0 if it has none
        np.maximum.at(self.item_ages, log.items, log.ages)
        self.arrays = described.arrays()  # and those of each signal, once it is fitted

    def busiest_items(self, count: int) -> Array:
        """At most `count` items that have had the most users lately, ascending. Each has at least one."""
        by_popularity = np.argsort(-self.log.popularity(_BUSY_HALF_LIFE), kind="stable")
        return np.sort(by_popularity[: min(count, np.count_nonzero(self.degrees))])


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
        self.spans = {span: span.of(histories) for span in Span}


class Pairs:
    """The distinct pairs among some `pair_keys` of a batch's users and items, by user and then by item."""

    def __init__(self, keys: Array, batch: Batch) -> None:
        keys = np.sort(keys)
        self.keys = keys[np.diff(keys, prepend=-1) != 0]  # many times faster than np.unique
        self.users, self.items = split_keys(self.keys)
        indptr = np.searchsorted(self.users, np.arange(batch.num_users + 1)).astype(np.int32)
        ones = np.ones(len(self.keys), np.float32)
        self.cells = sparse.csr_array((ones, self.items.astype(np.int32), indptr), (batch.num_users, batch.num_items))
        own_keys = pair_keys(batch.own_users, batch.own_items)
        places = np.searchsorted(self.keys, own_keys)
        self._is_proposed = np.append(self.keys, -1)[places] == own_keys  # for each entry of the histories
        self._own_places = places[self._is_proposed]
        self.is_own = self.from_histories(batch.histories.weights.data) > 0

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

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        """The arrays to store, by names that all signals share. None may start with "history"."""
        return {}

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        """The size of what `fit` returns, if that is large."""
        return 0

    def __init__(self, arrays: Mapping[str, Any], batch: Batch) -> None:
        self.arrays, self.batch = arrays, batch

    def propose(self) -> Array:
        """Its candidates, as `pair_keys` of a user's place in the batch and an allowed item."""
        return np.empty(0, np.int64)

    @abstractmethod
    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """Its features for the candidates of all signals, by name. They must not depend on which items are allowed."""
