"""Next-item lists from a session model."""

import numpy as np
import pyarrow as pa

from graphmill.ranking.scorers import Nodes, SessionScorer
from graphmill.ranking.stored import StoredModel
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.sessions.graphs import last_clicks
from graphmill.sessions.stored import Clicks
from graphmill.store.outputs import Status
from graphmill.store.parts import Array, indices_in

_ITEMS_AT_ONCE = 1 << 15


class Recommender:
    """Holds every item, and scores a block of sessions against a block of items at a time.

    An item that is only carried is understood in a session, and never recommended.
    """

    def __init__(self, model: StoredModel, item_type: str) -> None:
        assert isinstance(model.scorer, SessionScorer)
        self.scorer, self.max_clicks = model.scorer, model.scorer.max_clicks
        ids, statuses, vectors = zip(
            *((ids, part.statuses, part.vectors) for ids, part in model.parts(item_type)), strict=True
        )
        self.ids = pa.concat_arrays(ids)
        self.items = Nodes(item_type, np.arange(len(self.ids)), np.concatenate(statuses), np.concatenate(vectors))

    def is_known(self, items: Array) -> Array:
        known: Array = (items >= 0) & (self.items.statuses[items] != Status.cold)
        return known

    def look_up(self, sessions: pa.Array) -> Clicks:
        """From lists of IDs to items, with -1 for an ID that the model lacks."""
        offsets = sessions.offsets.to_numpy().astype(np.int64)
        return Clicks(indices_in(sessions.flatten(), self.ids), offsets - offsets[0])

    def lists(self, ids: pa.Array, clicks: Clicks, k: int, exclude_seen: bool) -> pa.Table:
        """The top-K columns. Unknown items are skipped, and a session with no known item gets an empty list.

        Where a session's ID may be shared, `ids` is a struct of `id` and `user`, and the user is a column too.
        """
        if isinstance(ids, pa.StructArray):
            return self.lists(ids.field("id"), clicks, k, exclude_seen).append_column("user", ids.field("user"))
        clicks = clicks.only(self.is_known(clicks.items))
        starts, stops = clicks.offsets[:-1], clicks.offsets[1:]
        width = min(self.max_clicks, int((stops - starts).max(initial=1)))
        banned = np.unique(clicks.sessions << 32 | clicks.items) if exclude_seen else np.empty(0, np.int64)
        queries = Queries(self.scorer.sessions(last_clicks(clicks.items, starts, stops, width), self.items), banned)
        parts = (self.items[start : start + _ITEMS_AT_ONCE] for start in range(0, len(self.items), _ITEMS_AT_ONCE))
        best = search_exactly(self.scorer, queries, (part[part.listable] for part in parts), min(k, len(self.ids)))
        best.scores[starts == stops] = -np.inf
        return best.as_table(ids, self.ids.take(best.indices[best.filled]))
