"""Signals that score items for each user, and propose the best that the user does not have yet."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import SCORE, Batch, Pairs, Signal, Span
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import keys_of, largest_in_rows, rows_of


class SparseSignal(Signal):
    """Its `array` is a sparse matrix of items by items, by which a `span` of the history is multiplied."""

    array: str
    span = Span.WHOLE

    def __init__(self, arrays: Mapping[str, Any], batch: Batch) -> None:
        super().__init__(arrays, batch)
        self.product = Product(self.sources(), arrays[self.array])
        self.summary = self.product.summarize(batch.histories.weights, batch.allowed, batch.depth)

    def sources(self) -> sparse.csr_array:
        """What the array is multiplied by, with a row for each user."""
        return self.batch.spans[self.span]

    def propose(self) -> Array:
        return keys_of(self.summary.best)

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        self.scores = self.product.at(pairs.cells)  # a subclass may make more columns of them
        return _score_columns(self.scores, pairs.users, self.summary.rest_fourth_powers)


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
        best = largest_in_rows(self._new_scores, self.batch.allowed[self.items], self.depth_factor * self.batch.depth)
        return pair_keys(rows_of(best), self.items[best.indices])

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
