"""A signal that tells one strong link to an item from many weak ones, which item-kNN's sum cannot."""

import numpy as np

from graphmill.models.recommenders.signals.base import Pairs, Signal, Span
from graphmill.models.recommenders.signals.neighbors import ItemKnn
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product


class Agreement(Signal):
    """How many of the user's items have the candidate among their neighbours."""

    name, array = "agreement", ItemKnn.array

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        history = self.batch.spans[Span.WHOLE]
        counts = Product(history, self.arrays[ItemKnn.array], exponent=0).at(pairs.cells)
        shares = counts * power(history.sum(1), -1)[pairs.users]
        return {"count": np.log1p(counts), "share": np.sqrt(shares)}
