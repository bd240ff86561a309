"""Who took which item when, and each user's history in it.

Time is measured by the events themselves: an event's age is the share of the votes that are newer. So no setting is in
days, and neither one wrong date nor a burst makes the rest of the log old.

A user's list starts from their history, which has all that they did. What is learnt about items comes from the
evidence, in which a user's quick repeats count once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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


class _Merged(NamedTuple):
    """The arrays run beside those of the histories."""

    histories: Histories
    votes: Array  # at most 1
    heaviest: Array  # the damped weight of the pair's heaviest event
    strengths: Array  # the same, or more if the user came back for the item in other slices of time


@dataclass(frozen=True)
class Interactions:
    users: Array
    items: Array
    weights: Array
    times: Array
    is_latest: Array  # whether the event is in the latest period
    votes: Array  # how much the event counts, by `count_votes`
    shape: tuple[int, int]
    is_ordered: bool = False  # a user's events with equal times came in the order of the arrays
    worth: Array | None = None  # of each event to the target, from 0 to 1. None where all are worth the same

    def only(self, kept: Array) -> "Interactions":
        columns = "users", "items", "weights", "times", "is_latest", "votes"
        worth = None if self.worth is None else self.worth[kept]
        return replace(self, worth=worth, **{name: getattr(self, name)[kept] for name in columns})

    @cached_property
    def is_timed(self) -> bool:
        return bool(len(self.times) and self.times.min() < self.times.max())

    @cached_property
    def ages(self) -> Array:
        if not self.is_timed:
            return np.zeros(len(self.times), np.float32)
        _, moments = np.unique(self.times, return_inverse=True)
        votes_so_far = np.bincount(moments, self.votes).cumsum()
        ages: Array = (1 - votes_so_far / votes_so_far[-1]).astype(np.float32)[moments]
        return ages

    def evidence(self, damped: bool = True, half_life: float | None = None) -> sparse.csr_array:
        """Users by items, with each pair's vote. With `damped`, it is multiplied by the pair's strength."""
        histories, votes, _, strengths = self._merged
        values = votes * strengths if damped else votes
        return with_data(histories.weights, values * decay(histories.ages, half_life))

    def squared_norms(self, damped: bool = True) -> Array:
        """Of the evidence's columns. The votes are not squared, or a cosine would cancel them."""
        histories, votes, _, strengths = self._merged
        squares = votes * np.square(strengths) if damped else votes
        return np.bincount(histories.weights.indices, squares, self.shape[1]).astype(np.float32)

    def popularity(self, half_life: float | None, damped: bool = True) -> Array:
        """Each item's users, who count less the longer ago they last took it."""
        evidence = self.evidence(damped=False, half_life=half_life)
        values = evidence.data * self._merged.heaviest if damped else evidence.data
        totals: Array = np.bincount(evidence.indices, values, self.shape[1])
        return totals.astype(np.float32)

    @property
    def histories(self) -> Histories:
        return self._merged.histories

    @cached_property
    def _merged(self) -> _Merged:
        # Sort the events by user and item. Each run of equal pairs becomes one entry.
        keys = pair_keys(self.users, self.items)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        users, items = self.users[order[starts]], self.items[order[starts]]
        weights, ages = self.weights[order], self.ages[order]
        indptr = np.searchsorted(users, np.arange(self.shape[0] + 1)).astype(sparse.get_index_dtype(maxval=len(order)))
        matrix = sparse.csr_array((np.add.reduceat(weights, starts), items.astype(indptr.dtype), indptr), self.shape)
        newest = np.minimum.reduceat(ages, starts)

        # An entry's rank is its place among its user's entries, newest first. Equal times share a rank.
        ranks = np.zeros(len(starts), np.float32)
        if self.is_ordered or self.is_timed:
            # The bits of floats that are not negative sort as the floats do.
            since = len(order) - np.maximum.reduceat(order, starts) if self.is_ordered else newest.view(np.int32)
            by_age = pair_keys(users, since)
            ranks = (np.searchsorted(np.sort(by_age), by_age) - indptr[users]).astype(np.float32)

        votes = np.add.reduceat(self.votes[order], starts).clip(max=1)
        highest_votes = np.zeros(self.shape[0], np.float32)
        np.maximum.at(highest_votes, users, votes)
        lately = np.add.reduceat(weights * decay(ages, RECENT), starts)
        histories = Histories(matrix, newest, ranks, lately, votes / highest_votes[users])
        heaviest = np.maximum.reduceat(weights, starts)
        over_slices = np.add.reduceat(weights * self.votes[order], starts)
        return _Merged(histories, votes, np.log2(1 + heaviest), np.log2(1 + np.maximum(heaviest, over_slices)))
