"""A log of any size, in shards of users. What is learnt from it is a sum over those shards.

The driver also holds all the events of a sample of the users. It tells what is usual in the log and how old a time is,
and settings are chosen on it. A small log is its own sample.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from graphmill.dataset.interactions import Evidence, Histories, Interactions, Timeline
from graphmill.runtime.arrays import Array
from graphmill.spark.outputs import Output, Outputs
from graphmill.spark.workers import Workers

Read = Callable[[Output], Interactions]
Step = Callable[[Interactions], Interactions]


class _Shard(NamedTuple):
    stored: Output
    first_user: int


@dataclass(frozen=True, eq=False)
class Log:
    """A task is given a shard's `Evidence` or its events, and the arrays that are passed on by name."""

    workers: Workers
    stored: Outputs  # the events of each shard, whose users follow those of the one before
    read: Read  # gives a shard's events, with its users numbered from 0
    first_users: Array  # of each shard, and then the number of all users
    sample: Interactions
    sample_users: Array  # the number in the log of each of the sample's users, unless they are sessions
    _popularity: dict[tuple[float | None, bool], Array] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.first_users[-1]), self.sample.shape[1]

    @property
    def is_timed(self) -> bool:
        return self.sample.is_timed

    @property
    def has_worth(self) -> bool:
        return self.sample.worth is not None

    @property
    def num_pairs(self) -> int:
        return sum(self._evidence.lengths("votes"))

    @cached_property
    def past(self) -> "Log":
        """Without the latest period."""
        return self._changed(_before_latest)

    def with_latest(self, share: float) -> "Log":
        """The same events, of which those younger than `share` are the latest period."""
        since = self.sample.times[self.sample.ages < share].min()
        return self._changed(partial(_with_latest, since))

    def _changed(self, step: Step) -> "Log":
        return replace(self, read=partial(_read_then, self.read, step), sample=step(self.sample))

    def map_events(self, work: Callable[..., Mapping[str, Any]], **shared: Any) -> Outputs:
        """`work` is also given the number of the shard's first user."""
        task = partial(_on_events, work, self.read)
        times, ages = self.sample.timeline
        return self.workers.map(self._shards(self.stored), task, timeline_times=times, timeline_ages=ages, **shared)

    def map(self, work: Callable[..., Mapping[str, Any]], **shared: Any) -> Outputs:
        return self.workers.map(self._shards(self._evidence), partial(_on_evidence, work), **shared)

    def stack(self, work: Callable[[Evidence], Any]) -> Any:
        """The shards' arrays one below another, to be stored. They are read a shard at a time."""
        return self.map(lambda shard: {"rows": work(shard)}).stacked("rows")

    def total(self, work: Callable[..., Any], size: int = 0, /, **shared: Any) -> Any:
        """The sum of the shards' new arrays. `size` is their bytes, if they are large."""
        return self.workers.total(
            self._shards(self._evidence), partial(_on_evidence, work), operator.iadd, size, **shared
        )

    def popularity(self, half_life: float | None, damped: bool = True) -> Array:
        """Each item's users, who count less the longer ago they last took it."""
        return self.popularities([half_life], damped)[0]

    def popularities(self, half_lives: list[float | None], damped: bool = True) -> list[Array]:
        """Several in one pass over the log."""
        if missing := [each for each in half_lives if (each, damped) not in self._popularity]:
            totals = self.total(lambda shard: np.array([shard.popularity(each, damped) for each in missing]))
            self._popularity.update(zip([(each, damped) for each in missing], totals.astype(np.float32), strict=True))
        return [self._popularity[each, damped] for each in half_lives]

    @property
    def degrees(self) -> Array:
        """Each item's users, by their votes."""
        return self.popularity(None, damped=False)

    def squared_norms(self, damped: bool = True) -> Array:
        totals: Array = self.total(lambda shard: shard.squared_norms(damped))
        return totals.astype(np.float32)

    @cached_property
    def item_ages(self) -> Array:
        """Of each item's first event, and 0 if it has none."""
        ages: Array = self.workers.total(self._evidence.parts, lambda stored: stored.get("item_ages"), np.maximum)
        return ages

    @property
    def histories(self) -> Histories:
        """Of all users, to be stored. They are read a shard at a time."""
        return Histories(*map(self._evidence.stacked, Histories._fields))

    def active_users(self) -> Array:
        """Whether each user has any event."""
        return np.concatenate(list(self._evidence.each("is_active")))

    @cached_property
    def _evidence(self) -> Outputs:
        return self.map_events(_merge)

    def _shards(self, outputs: Outputs) -> list[_Shard]:
        return list(map(_Shard, outputs.parts, self.first_users.tolist()))


def _before_latest(events: Interactions) -> Interactions:
    return events.only(~events.is_latest)


def _with_latest(since: int, events: Interactions) -> Interactions:
    return replace(events, is_latest=events.times >= since)


def _read_then(read: Read, step: Step, stored: Output) -> Interactions:
    return step(read(stored))


def _on_events(
    work: Callable[..., Any], read: Read, shard: _Shard, timeline_times: Array, timeline_ages: Array, **shared: Any
) -> Any:
    events = replace(read(shard.stored), log_timeline=Timeline(timeline_times, timeline_ages))
    return work(events, shard.first_user, **shared)


def _merge(events: Interactions, first_user: int) -> dict[str, Any]:
    histories, votes, heaviest, strengths, worth, _ = events.evidence
    item_ages = np.zeros(events.shape[1], np.float32)
    np.maximum.at(item_ages, events.items, events.ages)
    arrays = histories._asdict() | {"votes": votes, "heaviest": heaviest, "strengths": strengths}
    arrays |= {"item_ages": item_ages, "is_active": np.diff(histories.weights.indptr) > 0}
    return arrays if worth is None else arrays | {"worth": worth}


def _on_evidence(work: Callable[..., Any], shard: _Shard, **shared: Any) -> Any:
    get = shard.stored.get
    histories, worth = (
        Histories(*map(get, Histories._fields)),
        get("worth") if "worth" in shard.stored.layouts else None,
    )
    return work(Evidence(histories, get("votes"), get("heaviest"), get("strengths"), worth, shard.first_user), **shared)
