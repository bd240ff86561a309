"""A dataset's events between two types, as the rows of a log. A shard is a range of the users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from graphmill.config.edges import Direction
from graphmill.config.sharding import SAMPLE_EVENTS, count_shards
from graphmill.config.target import Target
from graphmill.dataset.interactions import Interactions
from graphmill.dataset.sharding import Unvoted, draws_of
from graphmill.dataset.view import Dataset, Events
from graphmill.runtime.arrays import Array
from graphmill.store.outputs import EventShard

_ROW = [("user", np.int32), ("item", np.int32), ("weight", np.float64), ("time", np.int64), ("is_latest", bool)]


def event_worth(dataset: Dataset, target: Target, relation: str, events: Events) -> Array:
    """Of some events of one relation."""
    by_kind = np.array(target.worth_by_kind(relation, dataset.config.edges[relation]), np.float32)
    worth: Array = by_kind[events.kinds if len(by_kind) > 1 else np.zeros_like(events.kinds)]  # or they are edge types
    return worth


class _Part(NamedTuple):
    way: Direction
    stored: EventShard


@dataclass(frozen=True)
class EdgeSource:
    dataset: Dataset
    first_of_types: dict[str, int]  # the number of each type's first user
    items: str
    relations: Sequence[str]
    target: Target | None
    first_users: Array  # of each shard, and then the number of all users
    sampled_share: float
    # The units, which `scaled_by` finds.
    typical_weight: float = 1
    first_time: int = 0
    is_dated: bool = False
    highest_worth: float | None = None  # unless all events are worth the same

    @classmethod
    def of(
        cls, dataset: Dataset, users: Sequence[str], items: str, relations: Sequence[str], target: Target | None
    ) -> "EdgeSource":
        firsts = np.cumsum([0, *(dataset.counts[kind] for kind in users)]).tolist()
        first_of_types = dict(zip(users, firsts, strict=False))
        whole = cls(dataset, first_of_types, items, relations, target, np.array([0, firsts[-1]]), sampled_share=1)
        num_events = sum(part.stored.neighbors.rows for part in whole.parts())
        if (num_shards := count_shards(dataset.config, num_events)) == 1:
            return whole
        # Shards get equal numbers of edges. A user with none still has a row.
        sizes_so_far = np.cumsum(np.concatenate([dataset.degrees(kind) + 1 for kind in users]))
        cuts = np.searchsorted(sizes_so_far, np.linspace(0, sizes_so_far.max(initial=0), num_shards + 1)[1:-1])
        first_users = np.concatenate([[0], cuts, [firsts[-1]]])
        return replace(whole, first_users=first_users, sampled_share=SAMPLE_EVENTS / max(num_events, 1))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype([*_ROW, ("worth", np.float32)] if self.target else _ROW)

    @property
    def num_shards(self) -> int:
        return len(self.first_users) - 1

    def sampling(self, share: float) -> Self:
        return replace(self, sampled_share=share)

    def parts(self) -> list[_Part]:
        ways = [
            way for kind in self.first_of_types for way in self.dataset.ways_between(kind, self.items, self.relations)
        ]
        return [_Part(way, stored) for way in ways for stored in self.dataset.event_shards(way.relation)]

    def read(self, part: _Part) -> tuple[Array, Array, Array]:
        events = self.dataset.read_events(*part)
        users = self.first_of_types[part.way.src_type] + events.sources
        rows = np.empty(len(users), self.dtype)
        rows["user"], rows["item"], rows["weight"] = users, events.targets, events.weights
        rows["time"], rows["is_latest"] = events.times, events.is_latest
        if self.target:
            rows["worth"] = event_worth(self.dataset, self.target, part.way.relation, events)
        return rows, np.searchsorted(self.first_users, users, "right") - 1, draws_of(users) < self.sampled_share

    def scaled_by(self, sample: Array, worths: Array) -> Self:
        highest = float(worths.max(initial=0))
        scaled = replace(self, highest_worth=highest if (worths < highest).any() else None)
        if not len(sample):
            return scaled
        weight, times = float(np.median(sample["weight"])), sample["time"]
        return replace(scaled, typical_weight=weight, first_time=int(times.min()), is_dated=bool(times.any()))

    def events(self, rows: Array, shard: int | None) -> Unvoted:
        if self.items in self.first_of_types:
            rows = np.concatenate([rows, self._taking_themselves(rows["user"])])
        if shard is None:
            numbers = self._sampled_users()
            users, num_users = np.searchsorted(numbers, rows["user"]), len(numbers)
        else:
            first, stop = self.first_users[shard : shard + 2].tolist()
            users, num_users = rows["user"] - first, stop - first
        weights = (rows["weight"] / self.typical_weight).clip(1e-6, 1e9).astype(np.float32)
        times = rows["time"].copy()
        # Beside rows with times, those of a relation without any count as the oldest.
        is_latest = rows["is_latest"] & ((times != 0) | (not self.is_dated))
        worth = rows["worth"] / np.float32(self.highest_worth) if self.highest_worth else None
        shape, votes = (num_users, self.dataset.counts[self.items]), np.ones(len(rows), np.float32)
        events = Interactions(users, rows["item"].copy(), weights, times, is_latest, votes, shape, worth=worth)
        return Unvoted(events, users, times)

    def sample_users(self, sample: Interactions) -> Array:
        return self._sampled_users()

    def _sampled_users(self) -> Array:
        return np.flatnonzero(draws_of(np.arange(self.first_users[-1])) < self.sampled_share)

    def _taking_themselves(self, users: Array) -> Array:
        """A node that links to its own type has also taken itself, at the start."""
        first = self.first_of_types[self.items]
        nodes = np.unique(users[(users >= first) & (users < first + self.dataset.counts[self.items])])
        rows = np.zeros(len(nodes), self.dtype)
        rows["user"], rows["item"] = nodes, nodes - first
        rows["weight"], rows["time"] = self.typical_weight, self.first_time
        return rows
