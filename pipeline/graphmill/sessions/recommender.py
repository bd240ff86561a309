"""Next-item lists from a session encoder and its items' vectors."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from graphmill.ranking.topk import Queries, search_exactly
from graphmill.sessions.encoder import Encoder
from graphmill.sessions.graphs import last_clicks, session_graphs
from graphmill.sessions.stored import Clicks
from graphmill.store.outputs import LISTABLE, Status
from graphmill.store.parts import Array, indices_in, normalize

_CLICKS_AT_ONCE = 1 << 14
_ITEMS_AT_ONCE = 1 << 15


class Recommender:
    """Holds every item's vector, and scores a block of sessions against a block of items at a time.

    An item is known if it has a vector. One that is only carried is understood in a session, and never recommended.
    """

    def __init__(
        self, weights: Mapping[str, Array], max_clicks: int, parts: Iterable[tuple[pa.Array, Array, Array]]
    ) -> None:
        """`parts` are the items' IDs, vectors and statuses."""
        self._encoder, self.max_clicks = Encoder(weights), max_clicks
        ids, vectors, statuses = zip(*parts, strict=True)
        self.ids, self._statuses = pa.concat_arrays(ids), np.concatenate(statuses)
        self.vectors = np.concatenate([normalize(each) if self._encoder.is_niser else each for each in vectors])
        self.recommendable = np.isin(self._statuses, LISTABLE)

    def is_known(self, items: Array) -> Array:
        known: Array = (items >= 0) & (self._statuses[items] != Status.cold)
        return known

    def look_up(self, sessions: pa.Array) -> Clicks:
        """From lists of IDs to items, with -1 for an ID that the model lacks."""
        offsets = sessions.offsets.to_numpy().astype(np.int64)
        return Clicks(indices_in(sessions.flatten(), self.ids), offsets - offsets[0])

    def encode(self, clicks: Array) -> Array:
        """A vector for each row of known items, as `session_graphs` takes them. A row without any gets zeros."""
        result = np.zeros((len(clicks), self.vectors.shape[1]), np.float32)
        rows = np.flatnonzero(clicks[:, -1] >= 0)
        _, starts = np.unique((clicks[rows] >= 0).sum(1).cumsum() // _CLICKS_AT_ONCE, return_index=True)
        for some in np.split(rows, starts)[1:]:
            graphs = session_graphs(clicks[some].astype(np.int64))
            result[some] = self._encoder.encode(self.vectors[graphs.items], graphs)
        return result

    def targets(self) -> Iterator[tuple[Array, Array]]:
        """The items that a list may hold, and their vectors."""
        for start in range(0, len(self.vectors), _ITEMS_AT_ONCE):
            if len(items := start + np.flatnonzero(self.recommendable[start : start + _ITEMS_AT_ONCE])):
                yield items, self.vectors[items]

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
        queries = Queries(self.encode(last_clicks(clicks.items, starts, stops, width)), banned)
        best = search_exactly(queries, self.targets(), min(k, len(self.ids)))
        best.scores[starts == stops] = -np.inf
        return best.as_table(ids, self.ids.take(best.indices[best.filled]))
