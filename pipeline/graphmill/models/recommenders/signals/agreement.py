"""A signal that tells one strong link to an item from many weak ones, which item-kNN's sum cannot."""

import numpy as np

from graphmill.models.recommenders.signals.base import Pairs, Signal, Span
from graphmill.models.recommenders.signals.neighbors import ItemKnn
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array


class Agreement(Signal):
    """How many of the user's items have the candidate among their neighbours."""

    name, array = "agreement", ItemKnn.array

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        history = self.batch.spans[Span.WHOLE]
        items = np.unique(history.indices)
        is_neighbor = self.arrays[ItemKnn.array][items]
        is_neighbor.data[:] = 1
        counts = pairs.from_sparse(history[:, items] @ is_neighbor)
        shares = counts * power(history.sum(1), -1)[pairs.users]
        return {"count": np.log1p(counts), "share": np.sqrt(shares)}
