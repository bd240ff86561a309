"""A dataset's sessions as the users of a log, oldest first. A shard has all the sessions of its accounts."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.sharding import SAMPLE_EVENTS, count_shards
from graphmill.dataset.interactions import Interactions
from graphmill.dataset.sharding import Unvoted, draws_of
from graphmill.dataset.view import Dataset
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes
from graphmill.store.outputs import SessionPart

_ENDING = "time", "file", "line", "id"  # where a session's last click is, and a hash of its ID
_CLICK = np.dtype(
    [*((key, np.int64) for key in _ENDING), ("account", np.uint64), ("item", np.int32), ("is_latest", bool)]
)
_PARTS_OF_A_TASK = 16
_MAX_MILESTONES = 200_000


@dataclass(frozen=True)
class SessionSource:
    """A click's time is the number of `milestones` that its session comes after, since sessions may have no times."""

    dataset: Dataset
    num_shards: int
    sampled_share: float
    milestones: Array = field(default_factory=lambda: np.empty((len(_ENDING), 0), np.int64))  # some sessions' endings

    @classmethod
    def of(cls, dataset: Dataset) -> "SessionSource":
        num_clicks = dataset.num_clicks
        return cls(dataset, count_shards(dataset.config, num_clicks), SAMPLE_EVENTS / max(num_clicks, 1))

    @property
    def dtype(self) -> np.dtype[Any]:
        return _CLICK

    def sampling(self, share: float) -> Self:
        return replace(self, sampled_share=share)

    def parts(self) -> list[list[SessionPart]]:
        parts = self.dataset.graph.sessions
        return [parts[start : start + _PARTS_OF_A_TASK] for start in range(0, len(parts), _PARTS_OF_A_TASK)]

    def read(self, part: list[SessionPart]) -> tuple[Array, Array, Array]:
        table = pa.concat_tables(map(self.dataset.read_sessions, part)).flatten()
        lists = table["items"].combine_chunks()
        sessions = pc.list_parent_indices(lists).to_numpy()
        rows, accounts = np.empty(len(sessions), _CLICK), _accounts(table)[sessions]
        for key in _ENDING[:-1]:
            rows[key] = table[f"ending.{key}"].to_numpy()[sessions]
        rows["id"] = _hashes(table, "id").view(np.int64)[sessions]
        rows["account"], rows["item"] = accounts, lists.flatten().to_numpy()
        rows["is_latest"] = self.dataset.is_latest(table["split"].to_numpy())[sessions]
        return rows, accounts % np.uint64(self.num_shards), draws_of(accounts) < self.sampled_share

    def scaled_by(self, sample: Array, worths: Array) -> Self:
        _, _, endings = _in_order(sample)
        return replace(self, milestones=endings[:, :: math.ceil(endings.shape[1] / _MAX_MILESTONES) or 1].copy())

    def events(self, rows: Array, shard: int | None) -> Unvoted:
        assert self.dataset.config.sessions
        rows, sessions, endings = _in_order(rows)
        # In the order of both together, a session comes before a milestone that is its own ending.
        is_milestone = np.lexsort(np.hstack([endings, self.milestones])[::-1]) >= endings.shape[1]
        times = is_milestone.cumsum()[~is_milestone][sessions]
        shape = endings.shape[1], self.dataset.counts[self.dataset.config.sessions.item_type]
        ones, items, is_latest = np.ones(len(rows), np.float32), rows["item"].copy(), rows["is_latest"].copy()
        events = Interactions(sessions, items, ones, times, is_latest, ones, shape, is_ordered=True)
        return Unvoted(events, np.unique(rows["account"], return_inverse=True)[1], rows["time"].copy())

    def sample_users(self, sample: Interactions) -> Array:
        """Nothing is stored or looked up by a session's number."""
        return np.arange(sample.shape[0])


def _in_order(clicks: Array) -> tuple[Array, Array, Array]:
    """The clicks by their sessions' endings, the number of each one's session, and a column with each ending."""
    keys = np.array([clicks[key] for key in _ENDING])
    order = np.lexsort(keys[::-1])
    is_first = np.diff(keys[:, order], prepend=-1).any(0)
    return clicks[order], is_first.cumsum() - 1, keys[:, order[is_first]]


def _accounts(sessions: pa.Table) -> Array:
    """A hash of each session's user, or else of its ID. Where pauses cut the sessions, that is the user's."""
    if "owner" not in sessions.column_names:
        return _hashes(sessions, "id")
    return np.where(sessions["owner"].is_valid(), ~_hashes(sessions, "owner"), _hashes(sessions, "id"))


def _hashes(sessions: pa.Table, column: str) -> Array:
    ids = sessions[column].cast(pa.large_string()).fill_null("").combine_chunks()
    return hash_nodes(np.zeros(1, np.int64), ids) if len(ids) else np.empty(0, np.uint64)
