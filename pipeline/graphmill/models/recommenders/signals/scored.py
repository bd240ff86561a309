"""Signals that score items for each user, and propose the best that the user does not have yet."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import SCORE, Pairs, Signal, Span
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product


class ScoredSignal(Signal):
    """Its scores are one product."""

    @cached_property
    def product(self) -> Product:
        return self.score()

    @abstractmethod
    def score(self) -> Product: ...

    def products(self) -> list[Product]:
        return [self.product]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """The scores in units of their user's top scores, so that users can be compared.

        The top 20 or so dominate the sum of the fourth powers.
        """
        scores = pairs.scores[self.product]
        relative = np.clip(scores.values * pairs.by_user(power(scores.new_fourth_powers / 20, -0.25)), -3, 10)
        return {SCORE: relative, "root": np.sqrt(np.maximum(relative, 0))}


class SparseSignal(ScoredSignal):
    """Its `array` is a sparse matrix of items by items, by which a `span` of the history is multiplied."""

    array: str
    span = Span.WHOLE

    def score(self) -> Product:
        return Product(self.sources(), self.arrays[self.array], self.batch.depth)

    def sources(self) -> sparse.csr_array:
        """What the array is multiplied by, with a row for each user."""
        return self.batch.span(self.span)


def each_user(count: int) -> sparse.csr_array:
    """The left side of a product whose right side has the scores already."""
    return sparse.eye_array(count, dtype=np.float32, format="csr")
