"""A log of who took which item when, and each user's history in it.

Time is measured by the log itself: an event's age is the share of the events that are newer. So no setting is in days,
and one wrong date changes nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.config.splits import VALIDATION_SHARE
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import ranges, with_data
from graphmill.store.events import Events

RECENT = 0.1  # the half-life of "lately", as an age
_MAX_VALIDATION_SHARE = 0.6  # equal times can make the newest period larger than was asked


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
    shape: tuple[int, int]
    is_ordered: bool = False  # a user's events with equal times came in the order of the arrays
    is_one_type: bool = False  # the users are the items

    @classmethod
    def of(cls, events: Events, shape: tuple[int, int], is_one_type: bool) -> "Interactions":
        weights = events.weights / np.median(events.weights) if len(events.weights) else events.weights
        weights = weights.clip(1e-6, 1e9).astype(np.float32)
        return cls(events.sources, events.targets, weights, events.times, shape, is_one_type=is_one_type)

    def only(self, kept: Array) -> "Interactions":
        return replace(self, **{name: getattr(self, name)[kept] for name in ("users", "items", "weights", "times")})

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

    @property
    def keys(self) -> Array:
        return np.asarray(self.users.astype(np.int64) << 32 | self.items)

    def popularity(self, half_life: float | None, damped: bool = True) -> Array:
        """Each item's users, who count less the longer ago they last took it."""
        pairs = self.histories
        totals: Array = np.bincount(pairs.weights.indices, pairs.matrix(damped, half_life).data, self.shape[1])
        return totals.astype(np.float32)

    @cached_property
    def histories(self) -> Histories:
        order = np.argsort(keys := self.keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        users, weights, ages = self.users[order[starts]], self.weights[order], self.ages[order]
        indptr = np.searchsorted(users, np.arange(self.shape[0] + 1)).astype(sparse.get_index_dtype(maxval=len(order)))
        items = self.items[order[starts]].astype(indptr.dtype)
        matrix = sparse.csr_array((np.add.reduceat(weights, starts), items, indptr), self.shape)
        newest, ranks = np.minimum.reduceat(ages, starts), np.zeros(len(starts), np.float32)
        if self.is_ordered or self.is_timed:
            # The bits of floats that are not negative sort as the floats do.
            since = len(order) - np.maximum.reduceat(order, starts) if self.is_ordered else newest.view(np.int32)
            keys = users.astype(np.int64) << 32 | since
            ranks = (np.searchsorted(np.sort(keys), keys) - indptr[users]).astype(np.float32)
        return Histories(matrix, newest, ranks, np.add.reduceat(weights * decay(ages, RECENT), starts))

    def newest(self, seed: int) -> Array:
        """Which events are in the latest period. Without times to tell, those of a random share of the pairs."""
        if self.is_timed:
            cut = np.quantile(self.times, 1 - VALIDATION_SHARE, method="higher")
            for late in (self.times >= cut, self.times > cut):
                if 0 < late.mean() <= _MAX_VALIDATION_SHARE:
                    return np.asarray(late)
        keys, itself = self.keys, (self.users == self.items) & self.is_one_type
        if self.is_one_type:  # or an edge's other direction would give it away
            keys = np.minimum(keys, self.items.astype(np.int64) << 32 | self.users)
        pairs, places = np.unique(keys, return_inverse=True)
        return np.asarray((np.random.default_rng(seed).random(len(pairs)) < VALIDATION_SHARE)[places] & ~itself)
