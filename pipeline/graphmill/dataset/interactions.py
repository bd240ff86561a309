"""Who took which item when, and each user's history in it.

Time is measured by the events themselves: an event's age is the share of them that are newer. So no setting is in
days, and one wrong date changes nothing.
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

    def of(self, users: Array) -> "Histories":
        entries = ranges(self.weights.indptr[users], self.weights.indptr[users + 1])
        return Histories(self.weights[users], self.ages[entries], self.ranks[entries], self.lately[entries])

    def matrix(
        self, damped: bool = True, half_life: float | None = None, last: float | None = None
    ) -> sparse.csr_array:
        """Without `damped`, every pair counts 1. A pair's value halves with each `last` newer items of its user."""
        values = np.log2(1 + self.weights.data) if damped else np.ones(self.weights.nnz, np.float32)
        return with_data(self.weights, values * decay(self.ages, half_life) * decay(self.ranks, last))


@dataclass(frozen=True)
class Interactions:
    users: Array
    items: Array
    weights: Array
    times: Array
    is_latest: Array  # whether the event is in the latest period
    shape: tuple[int, int]
    is_ordered: bool = False  # a user's events with equal times came in the order of the arrays

    def only(self, kept: Array) -> "Interactions":
        columns = "users", "items", "weights", "times", "is_latest"
        return replace(self, **{name: getattr(self, name)[kept] for name in columns})

    @cached_property
    def is_timed(self) -> bool:
        return bool(len(self.times) and self.times.min() < self.times.max())

    @cached_property
    def ages(self) -> Array:
        if not self.is_timed:
            return np.zeros(len(self.times), np.float32)
        _, moments, counts = np.unique(self.times, return_inverse=True, return_counts=True)
        ages: Array = (1 - counts.cumsum() / len(self.times)).astype(np.float32)[moments]
        return ages

    def popularity(self, half_life: float | None, damped: bool = True) -> Array:
        """Each item's users, who count less the longer ago they last took it."""
        pairs = self.histories
        totals: Array = np.bincount(pairs.weights.indices, pairs.matrix(damped, half_life).data, self.shape[1])
        return totals.astype(np.float32)

    @cached_property
    def histories(self) -> Histories:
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
        return Histories(matrix, newest, ranks, np.add.reduceat(weights * decay(ages, RECENT), starts))
