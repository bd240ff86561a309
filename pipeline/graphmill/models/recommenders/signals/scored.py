"""Signals that score items for each user, and propose the best that the user does not have yet."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import SCORE, Batch, Pairs, Signal, Span
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import keep_largest, rows_of, scaled, with_data, without


class SparseSignal(Signal):
    """Its `array` is a sparse matrix of items by items, by which a `span` of the history is multiplied."""

    array: str
    span = Span.WHOLE

    def __init__(self, arrays: Mapping[str, Any], batch: Batch) -> None:
        super().__init__(arrays, batch)
        self.scores = self.score()
        self._new_scores = without(self.scores, batch.own_users, batch.own_items)

    def score(self) -> sparse.csr_array:
        return self.batch.spans[self.span] @ self.arrays[self.array]

    def propose(self) -> Array:
        best = keep_largest(scaled(self._new_scores, columns=self.batch.allowed), self.batch.depth)
        return pair_keys(rows_of(best), best.indices)

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        squares = np.square(self._new_scores.data)
        fourth_powers = with_data(self._new_scores, np.square(squares)).sum(1)
        return _score_columns(pairs.from_sparse(self.scores), pairs.users, fourth_powers)


class DenseSignal(Signal):
    """Gives every user a score for the same items, which may be only some of all."""

    depth_factor = 1

    def __init__(self, arrays: Mapping[str, Any], batch: Batch) -> None:
        super().__init__(arrays, batch)
        self.items, self.scores = self.score()
        self._places = np.full(batch.num_items, -1, np.int32)  # of each item in `items`
        self._places[self.items] = np.arange(len(self.items))
        own = self._places[batch.own_items]
        self._new_scores = self.scores.copy()
        self._new_scores[batch.own_users[own >= 0], own[own >= 0]] = 0

    @abstractmethod
    def score(self) -> tuple[Array, Array]:
        """The items, and scores with a row for each user and a column for each of those items."""

    def propose(self) -> Array:
        scores, items = self._new_scores, self.items
        allowed = self.batch.allowed[items]
        if not allowed.all():
            scores, items = scores.compress(allowed, 1), items[allowed]
        depth = self.depth_factor * self.batch.depth
        if len(items) > depth:
            best = np.argpartition(scores, -depth, axis=1)[:, -depth:]
        else:
            best = np.tile(np.arange(len(items)), (len(scores), 1))
        keys = pair_keys(np.arange(len(scores))[:, None], items[best])
        proposed: Array = keys[np.take_along_axis(scores, best, 1) != 0]
        return proposed

    def scores_of(self, pairs: Pairs) -> Array:
        places = self._places[pairs.items]
        is_scored = places >= 0
        scores = np.zeros(len(places), np.float32)
        scores[is_scored] = self.scores[pairs.users[is_scored], places[is_scored]]
        return scores

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        squares = np.square(self._new_scores)
        return _score_columns(self.scores_of(pairs), pairs.users, np.vecdot(squares, squares))


def _score_columns(scores: Array, users: Array, fourth_powers: Array) -> dict[str, Array]:
    """The pairs' scores in units of their user's top scores, so that users can be compared.

    `fourth_powers` has each user's sum of them over the new items, which the top 20 or so dominate.
    """
    per_unit = power(fourth_powers / 20, -0.25)
    relative = np.clip(scores * per_unit[users], -3, 10)
    return {SCORE: relative, "root": np.sqrt(relative.clip(0))}
