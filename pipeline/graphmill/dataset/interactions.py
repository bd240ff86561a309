"""Who took which item when, and each user's history in it.

Time is measured by the events themselves: an event's age is the share of the votes that are newer. So no setting is in
days, and neither one wrong date nor a burst makes the rest of the log old.

A user's list starts from their history, which has all that they did. What is learnt about items comes from the
evidence, in which a user's quick repeats count once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import ranges, with_data

RECENT = 0.1  # the half-life of "lately", as an age


def decay(ages: Array, half_life: float | None) -> Array:
    """Never quite 0, so that what is old still ranks above what never happened."""
    factors: Array = np.exp2(-np.minimum(ages / np.float32(half_life or np.inf), 30))
    return factors


class Histories(NamedTuple):
    """One entry for each user and item. The arrays run beside `weights.data`."""

    weights: sparse.csr_array  # summed, in units of a typical event
    ages: Array  # of the pair's newest event
    ranks: Array  # how many of the user's items are newer
    lately: Array  # the weights, halved with every `RECENT` of age
    relevance: Array  # the pair's vote over its user's highest. What a user took in a sale says little of their taste

    def of(self, users: Array) -> "Histories":
        entries = ranges(self.weights.indptr[users], self.weights.indptr[users + 1])
        return Histories(self.weights[users], *(each[entries] for each in self[1:]))

    def matrix(self, damped: bool = True, last: float | None = None) -> sparse.csr_array:
        """Without `damped`, weights do not count. A pair's value halves with each `last` newer items of its user."""
        values = np.log2(1 + self.weights.data) if damped else np.ones(self.weights.nnz, np.float32)
        return with_data(self.weights, values * self.relevance * decay(self.ranks, last))


class Evidence(NamedTuple):
    """What some users' events say about items. The arrays run beside those of the histories."""

    histories: Histories
    votes: Array  # at most 1
    heaviest: Array  # the damped weight of the pair's heaviest event
    strengths: Array  # the same, or more if the user came back for the item in other slices of time
    worth: Array | None  # of the pair's best event
    first_user: int = 0  # the number of the first row's user

    def matrix(self, damped: bool = True, half_life: float | None = None) -> sparse.csr_array:
        """Users by items, with each pair's vote. With `damped`, it is multiplied by the pair's strength."""
        values = self.votes * self.strengths if damped else self.votes
        return with_data(
            self.histories.weights, values * decay(self.histories.ages, half_life) if half_life else values
        )

    def by_item(self, values: Array) -> Array:
        """The sum of each item's values."""
        weights = self.histories.weights
        return np.bincount(weights.indices, values, weights.shape[1])

    def squared_norms(self, damped: bool = True) -> Array:
        """Of the matrix's columns. The votes are not squared, or a cosine would cancel them."""
        return self.by_item(self.votes * np.square(self.strengths) if damped else self.votes)

    def popularity(self, half_life: float | None, damped: bool = True) -> Array:
        """Each item's users, who count less the longer ago they last took it."""
        votes = self.matrix(damped=False, half_life=half_life).data
        return self.by_item(votes * self.heaviest if damped else votes)


class Timeline(NamedTuple):
    """Tells the age of any time."""

    times: Array  # distinct and ascending
    ages: Array  # before the first of them, and then from each on

    def ages_at(self, times: Array) -> Array:
        ages: Array = self.ages[np.searchsorted(self.times, times, "right")]
        return ages


@dataclass(frozen=True)
class Interactions:
    """All the events of some users, in memory."""

    users: Array
    items: Array
    weights: Array
    times: Array
    is_latest: Array  # whether the event is in the latest period
    votes: Array  # how much the event counts, by `count_votes`
    shape: tuple[int, int]
    is_ordered: bool = False  # a user's events with equal times came in the order of the arrays
    worth: Array | None = None  # of each event to the target, from 0 to 1. None where all are worth the same
    log_timeline: Timeline | None = None  # where these are only a part of a log

    def only(self, kept: Array) -> "Interactions":
        columns = {name: each[kept] for name, each in self.columns().items()}
        return replace(self, **columns)

    def columns(self) -> dict[str, Any]:
        """The arrays that have an entry for each event."""
        names = "users", "items", "weights", "times", "is_latest", "votes", "worth"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The distinct times, and each event's place among them."""
        times, places = np.unique(self.times, return_inverse=True)
        return times, places

    @cached_property
    def timeline(self) -> Timeline:
        if self.log_timeline:
            return self.log_timeline
        times, moments = self._moments
        votes_so_far = np.append(0, np.bincount(moments, self.votes).cumsum())
        return Timeline(times, (1 - votes_so_far / max(votes_so_far[-1], 1e-30)).astype(np.float32))

    @property
    def is_timed(self) -> bool:
        return len(self.timeline.times) > 1

    @cached_property
    def ages(self) -> Array:
        if not self.is_timed:
            return np.zeros(len(self.times), np.float32)
        times, moments = self._moments
        ages: Array = self.timeline.ages_at(times)[moments]
        return ages

    def order_by_time(self) -> Array:
        """The events' places by user, and then oldest first."""
        return np.argsort(pair_keys(self.users, self._moments[1]), kind="stable")

    @property
    def histories(self) -> Histories:
        return self.evidence.histories

    @cached_property
    def evidence(self) -> Evidence:
        # Sort the events by user and item. Each run of equal pairs becomes one entry.
        keys = pair_keys(self.users, self.items)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        users, items = self.users[order[starts]], self.items[order[starts]]
        weights, ages, event_votes = self.weights[order], self.ages[order], self.votes[order]
        indptr = np.searchsorted(users, np.arange(self.shape[0] + 1)).astype(sparse.get_index_dtype(maxval=len(order)))
        matrix = sparse.csr_array((np.add.reduceat(weights, starts), items.astype(indptr.dtype), indptr), self.shape)

        # An entry's rank is its place among its user's entries, newest first. Equal times share a rank.
        ranks = np.zeros(len(starts), np.float32)
        if self.is_ordered or self.is_timed:
            last = np.maximum.reduceat(order if self.is_ordered else self._moments[1][order], starts)
            by_age = pair_keys(users, len(order) - last)
            ranks = (np.searchsorted(np.sort(by_age), by_age) - indptr[users]).astype(np.float32)

        votes = np.add.reduceat(event_votes, starts).clip(max=1)
        highest_votes = np.zeros(self.shape[0], np.float32)
        np.maximum.at(highest_votes, users, votes)
        lately = np.add.reduceat(weights * decay(ages, RECENT), starts)
        histories = Histories(matrix, np.minimum.reduceat(ages, starts), ranks, lately, votes / highest_votes[users])
        heaviest = np.maximum.reduceat(weights, starts)
        strengths = np.maximum(heaviest, np.add.reduceat(weights * event_votes, starts))
        worth = None if self.worth is None else np.maximum.reduceat(self.worth[order], starts)
        return Evidence(histories, votes, np.log2(1 + heaviest), np.log2(1 + strengths), worth)
