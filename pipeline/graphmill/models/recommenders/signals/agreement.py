"""A signal that tells one strong link to an item from many weak ones, which item-kNN's sum cannot."""

import numpy as np

from graphmill.models.recommenders.signals.base import Pairs, Signal, Span
from graphmill.models.recommenders.signals.neighbors import ItemKnn
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product


class Agreement(Signal):
    """How many of the user's items have the candidate among their neighbours."""

    name, array, cost = "agreement", ItemKnn.array, 5

    def products(self) -> list[Product]:
        self._counts = Product(self.batch.span(Span.WHOLE), self.arrays[ItemKnn.array], exponent=0)
        return [self._counts]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        counts = pairs.scores[self._counts].values
        shares = counts * pairs.by_user(power(self._counts.left.sum(1), -1))
        return {"count": np.log1p(counts), "share": np.sqrt(shares)}
