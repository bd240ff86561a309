"""The sessions that the dataset stage stores, and the examples in them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import ranges


class Clicks(NamedTuple):
    """Session `s` is `items[offsets[s] : offsets[s + 1]]`, oldest first."""

    items: Array
    offsets: Array

    @classmethod
    def of(cls, sessions: pa.ChunkedArray) -> "Clicks":
        lists = sessions.combine_chunks()
        offsets = lists.offsets.to_numpy().astype(np.int64)
        return cls(lists.flatten().to_numpy(), offsets - offsets[0])

    @classmethod
    def of_padded(cls, rows: Array) -> "Clicks":
        return cls(rows[rows >= 0], np.append(0, (rows >= 0).sum(1).cumsum()))

    @property
    def num_sessions(self) -> int:
        return len(self.offsets) - 1

    @property
    def sessions(self) -> Array:
        """The session of each click."""
        return np.repeat(np.arange(self.num_sessions), np.diff(self.offsets))

    def only(self, kept: Array) -> "Clicks":
        """The same sessions, with only the clicks for which `kept` is true."""
        return Clicks(self.items[kept], np.append(0, kept.cumsum())[self.offsets])

    def at(self, sessions: Array) -> "Clicks":
        starts, stops = self.offsets[sessions], self.offsets[sessions + 1]
        return Clicks(self.items[ranges(starts, stops)], np.append(0, np.cumsum(stops - starts)))

    def first(self, count: int) -> "Clicks":
        offsets = self.offsets[: count + 1]
        return Clicks(self.items[: offsets[-1]], offsets)

    def padded(self, max_clicks: int) -> Array:
        """A row for each session with its last clicks, after a padding of -1."""
        starts, stops = self.offsets[:-1], self.offsets[1:]
        return last_clicks(self.items, starts, stops, min(max_clicks, int((stops - starts).max(initial=1))))

    def examples(self, max_clicks: int, every_prefix: bool) -> Array:
        """A row for each click that is to be foretold: up to `max_clicks` before it, padded on the left, and itself."""
        places, sessions = np.arange(len(self.items)), self.sessions
        starts, stops = self.offsets[sessions], self.offsets[sessions + 1]
        asked = (places > starts) & (every_prefix | (places == stops - 1))
        return last_clicks(self.items, starts[asked], places[asked] + 1, max_clicks + 1)


def last_clicks(items: Array, starts: Array, stops: Array, width: int) -> Array:
    """The end of each `items[start:stop]`, as `session_graphs` takes it."""
    places = stops[:, None] + np.arange(-width, 0)
    return np.where(places >= starts[:, None], items[places.clip(0)], -1) if len(items) else np.full_like(places, -1)
