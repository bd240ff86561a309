"""From a dataset's stored events to a `Log`: deal them to shards of users, and count their votes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from graphmill.dataset.interactions import Interactions
from graphmill.dataset.log import Log
from graphmill.dataset.votes import Ballots, ItemFactors, Rules
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import scramble
from graphmill.spark.outputs import Output, Outputs, dealt
from graphmill.spark.workers import Workers

_MIN_SAMPLED_USERS = 100


def draws_of(numbers: Array) -> Array:
    """A number from 0 to 1 for each, which looks random."""
    draws: Array = (scramble(numbers) >> np.uint64(11)) / 2**53
    return draws


class Unvoted(NamedTuple):
    """Events whose votes are not counted yet, and what the votes go by."""

    events: Interactions
    accounts: Array
    clock_times: Array


class Source(Protocol):
    """Stored events as rows of one structured dtype. A task can pickle it."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def num_shards(self) -> int: ...

    @property
    def sampled_share(self) -> float: ...

    def sampling(self, share: float) -> Self:
        """With this share of the users in the sample."""

    def parts(self) -> Sequence[Any]: ...

    def read(self, part: Any) -> tuple[Array, Array, Array]:
        """A part's rows, the shard of each, and whether it is in the sample."""

    def scaled_by(self, sample: Array, worths: Array) -> Self:
        """With the units of the log, from the sample's rows and from the distinct worths of all rows."""

    def events(self, rows: Array, shard: int | None) -> Unvoted:
        """Of a shard's rows or else of the sample's, with their users numbered from 0."""

    def sample_users(self, sample: Interactions) -> Array:
        """Their numbers in the log."""


def read_log(source: Source, workers: Workers) -> Log:
    """The log can be used for as long as the workers are there. One of a single shard stays in memory."""
    workers = workers if source.num_shards > 1 else Workers()
    while True:
        sent = workers.map(source.parts(), partial(_deal, source))
        rows = np.concatenate([np.empty(0, f"V{source.dtype.itemsize}"), *sent.each("sample")]).view(source.dtype)
        source = source.scaled_by(rows, np.concatenate([np.empty(0), *sent.each("worths")]))
        sample, accounts, times = source.events(rows, None)
        if source.sampled_share >= 1 or np.count_nonzero(np.bincount(accounts)) >= _MIN_SAMPLED_USERS:
            break
        source = source.sampling(3 * source.sampled_share)  # the users are few and busy, as stores are
    rules = Rules.of(accounts, sample.items, times)

    stored = workers.map(list(enumerate(sent.spans(source.num_shards))), partial(_cast_votes, source, rules, sent))
    factors = ItemFactors.of(workers.total(stored.parts, lambda shard: shard.get("tally")))
    ballots, _ = rules.cast(accounts, sample.items, times, sample.shape[1])
    sample = replace(sample, votes=factors.apply(sample.items, ballots))
    first_users = np.cumsum([0, *(shape[0] for shape in stored.each("shape"))])
    read = partial(_read_shard, factors, sample.is_ordered)
    return Log(workers, stored, read, first_users, sample, source.sample_users(sample))


def _deal(source: Source, part: Any) -> dict[str, Any]:
    rows, shards, is_sampled = source.read(part)
    worths = np.unique(rows["worth"]) if "worth" in (rows.dtype.names or ()) else np.empty(0)
    return dealt(rows, shards, source.num_shards) | {
        "sample": rows.view(f"V{rows.itemsize}")[is_sampled],
        "worths": worths,
    }


def _cast_votes(source: Source, rules: Rules, sent: Outputs, task: tuple[int, Array]) -> dict[str, Any]:
    shard, spans = task
    events, accounts, times = source.events(sent.received(spans, source.dtype), shard)
    ballots, tally = rules.cast(accounts, events.items, times, events.shape[1])
    return events.columns() | ballots._asdict() | {"tally": tally, "shape": np.array(events.shape)}


def _read_shard(factors: ItemFactors, is_ordered: bool, stored: Output) -> Interactions:
    users, items, weights, times, is_latest = map(stored.get, ("users", "items", "weights", "times", "is_latest"))
    votes = factors.apply(items, Ballots(*map(stored.get, Ballots._fields)))
    num_users, num_items = stored.get("shape").tolist()
    worth = stored.get("worth") if "worth" in stored.layouts else None
    return Interactions(users, items, weights, times, is_latest, votes, (num_users, num_items), is_ordered, worth)
