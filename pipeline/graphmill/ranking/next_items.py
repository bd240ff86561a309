"""Next-item lists from a session model."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.dataset.clicks import Clicks, last_clicks
from graphmill.ranking.blocks import score
from graphmill.ranking.scorers import Nodes, SessionScorer
from graphmill.ranking.stored import StoredModel
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import rows_of
from graphmill.store.outputs import Status
from graphmill.store.parts import indices_in

_ITEMS_AT_ONCE = 1 << 15


class Recommender:
    """Holds every item, and scores a block of sessions against a block of items at a time.

    An item that is only carried is understood in a session, and never recommended.
    """

    def __init__(self, model: StoredModel, item_type: str) -> None:
        assert isinstance(model.scorer, SessionScorer)
        self.scorer, self.max_clicks = model.scorer, model.scorer.max_clicks
        self.ids, self.items = model.whole(item_type)

    def is_known(self, items: Array) -> Array:
        known: Array = (items >= 0) & (self.items.statuses[items] != Status.cold)
        return known

    def look_up(self, sessions: pa.Array) -> Clicks:
        """From lists of IDs to items, with -1 for an ID that the model lacks."""
        offsets = sessions.offsets.to_numpy().astype(np.int64)
        return Clicks(indices_in(sessions.flatten(), self.ids), offsets - offsets[0])

    def queries(self, clicks: Clicks, exclude_seen: bool) -> Queries:
        """Unknown items are skipped, and a session with no known item is cold."""
        clicks = clicks.only(clicks.items >= 0)
        banned = np.unique(pair_keys(clicks.sessions, clicks.items)) if exclude_seen else np.empty(0, np.int64)
        clicks = clicks.only(self.is_known(clicks.items))
        starts, stops = clicks.offsets[:-1], clicks.offsets[1:]
        width = min(self.max_clicks, int((stops - starts).max(initial=1)))
        return Queries(self.scorer.sessions(last_clicks(clicks.items, starts, stops, width), self.items), banned)

    def targets(self) -> Iterator[Nodes]:
        step = _ITEMS_AT_ONCE if self.items.vectors.size else len(self.items)
        parts = (self.items[start : start + step] for start in range(0, len(self.items), step))
        return (part[part.listable] for part in parts)

    def lists(self, ids: pa.Array, clicks: Clicks, k: int, exclude_seen: bool) -> pa.Table:
        """The top-K columns. A session with no known item gets an empty list."""
        queries = self.queries(clicks, exclude_seen)
        best = search_exactly(self.scorer, queries, self.targets(), min(k, len(self.ids)))
        best.scores[~queries.nodes.known] = -np.inf
        return best.as_table(ids, self.ids.take(best.indices[best.filled]))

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
