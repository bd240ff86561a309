"""Next-item lists from a session model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks
from graphmill.ranking.blocks import score
from graphmill.ranking.scorers import Nodes, SessionScorer
from graphmill.ranking.stored import StoredModel
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, pair_keys, sorted_distinct
from graphmill.runtime.sparse import rows_of
from graphmill.store.outputs import Status


def session_queries(scorer: SessionScorer, items: Nodes, clicks: Clicks, settings: TopK) -> Queries:
    """Unknown items are skipped, and a session with no known item is cold."""
    clicks = clicks.only(clicks.items >= 0)
    seen = sorted_distinct(pair_keys(clicks.sessions, clicks.items))
    padded = clicks.only(items.statuses[clicks.items] != Status.cold).padded(scorer.max_clicks)
    return Queries(
        scorer.sessions(padded, items), seen if settings.exclude else seen[:0], seen if settings.only else None
    )


class Recommender:
    """Holds every item.

    An item that is only carried is understood in a session, and never recommended.
    """

    def __init__(self, model: StoredModel, item_type: str) -> None:
        assert isinstance(model.scorer, SessionScorer)
        self.scorer, self.max_clicks = model.scorer, model.scorer.max_clicks
        self.ids, self.items = model.whole(item_type)

    def is_known(self, items: Array) -> Array:
        known: Array = (items >= 0) & (self.items.statuses[items] != Status.cold)
        return known

    def queries(self, clicks: Clicks, settings: TopK) -> Queries:
        return session_queries(self.scorer, self.items, clicks, settings)

    def ranking(self, places: Array) -> Callable[[Array], Array]:
        """Scores in another numbering of the items. `places` has this model's number for each of those, or -1.

        The function takes rows of clicks that are padded on the left. What cannot be recommended scores -inf.
        """
        known, items = self.is_known(places), self.items[places]
        barred = np.flatnonzero(~(known & items.listable))

        def rank(rows: Array) -> Array:
            clicks = np.where((rows >= 0) & known[rows], places[rows], -1)
            clicks = np.take_along_axis(clicks, np.argsort(clicks >= 0, axis=1, kind="stable"), 1)
            scores = score(self.scorer, self.scorer.sessions(clicks[:, -self.max_clicks :], self.items), items)
            if sparse.issparse(listed := scores):
                scores = np.full(listed.shape, -np.inf, np.float32)
                scores[rows_of(listed), listed.indices] = listed.data
            scores[:, barred], scores[clicks[:, -1] < 0] = -np.inf, -np.inf
            return np.asarray(scores)

        return rank
