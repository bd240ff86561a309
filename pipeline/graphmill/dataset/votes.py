"""How much each event counts as evidence about its item, so that no bot or sale takes over the lists of others.

The log's time is cut into about twenty slices of equal length. In each slice, a user has one vote for each item that
they took. Three rules then lower the votes that stand out from the rest of the log. Each needs only totals by user and
slice, or by item and slice, and leaves nearly every vote of an ordinary log at 1.

So a log can be counted in shards of users: a sample gives the `Rules`, each shard casts its `Ballots`, and the sum of
their tallies gives the `ItemFactors`.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from graphmill.runtime.arrays import Array, pair_keys, split_keys

_SLICES = 20
_OUTLYING = 0.05  # the share of the users' first and last times, at each end, that may be wrong dates
_MIN_USER_LIMIT, _USER_FACTOR = 50, 4  # of a user's items in a slice, and times those of a busy user
_SHORT_STAY = 0.25  # of the log's duration. An account whose events all lie within so much has no past
_SURGE_FACTOR, _CHANCE_VOTES = 3, 2  # an item stands out with so many times its expected votes, and so many more
_NEWCOMER_SHARE = 0.02  # of the newcomers' votes in a usual slice, which any item may draw on top of that
_FREE_SWELL, _KEPT_SWELL = 0.5, 0.1  # of a usual slice's size: what surging items may add, and what they always keep
_MIN_FACTOR = 1e-4  # so that no vote is 0
_NEARBY_SLICES = 3  # on each side, which tell the usual size of a slice
_NUM_CELLS = 2 * (2 * _SLICES + 1)  # of an item: two for each slice, and for the events that are in none


def count_votes(users: Array, items: Array, times: Array) -> Array:
    """A number above 0 and at most 1 for each event. A time of 0 is unknown."""
    ballots, tally = Rules.of(users, items, times).cast(users, items, times, int(items.max(initial=0)) + 1)
    return ItemFactors.of(tally).apply(items, ballots)


class Ballots(NamedTuple):
    """For each event."""

    votes: Array  # before the rules on items
    cells: Array  # twice its slice, and one more if its user has a past


class Rules(NamedTuple):
    """What is usual in a log."""

    duration: int = 0
    end: int = 0  # of the newest slice
    slice_length: int = 1
    user_limit: float = _MIN_USER_LIMIT

    @classmethod
    def of(cls, users: Array, items: Array, times: Array) -> "Rules":
        if not len(users):
            return cls()
        # The duration goes by users and not by rows, so that neither a bot nor a few wrong dates can change it.
        first, last = _stays(users, times)
        ends = np.append(first[first <= last], last[first <= last])
        ends = ends[ends != 0]
        start, stop = np.quantile(ends, [_OUTLYING, 1 - _OUTLYING], method="nearest") if len(ends) else (0, 0)
        rules = cls(int(stop - start))
        if rules.duration:
            # Slices end with the newest believable time. Where all times are dates, each has the same number of days.
            end = int(ends[ends <= stop + rules.duration // 4].max())
            tick = max(int(np.gcd.reduce((end - times[times != 0]).clip(0))), 1)
            rules = rules._replace(end=end, slice_length=tick * int(np.ceil(rules.duration / _SLICES / tick)))
        slices = rules._slices(times)
        firsts, _ = _group_repeats(users, slices, items)
        usual = float(np.quantile(_run_lengths(users[firsts], slices[firsts]), 0.95))
        return rules._replace(user_limit=max(_MIN_USER_LIMIT, _USER_FACTOR * usual))

    def cast(self, users: Array, items: Array, times: Array, num_items: int) -> tuple[Ballots, sparse.csr_array]:
        """For all events of some users. The tally has each item's votes by cell, and in a last column their number."""
        shape = num_items, _NUM_CELLS + 1
        if not len(users):
            return Ballots(np.empty(0, np.float32), np.empty(0, np.int8)), sparse.csr_array(shape)
        slices, (first, last) = self._slices(times), _stays(users, times)
        has_past = (last - first > _SHORT_STAY * self.duration) & (self.duration > 0)
        cells = 2 * slices + has_past[users]
        firsts, vote_of = _group_repeats(users, slices, items)

        # Votes are low where a user takes far more items in a slice than others do. Without times, that is no burst.
        sizes = _run_lengths(users[firsts], slices[firsts])
        votes = np.where(slices[firsts] > 0, _beyond(self.user_limit, sizes).repeat(sizes), 1)
        by_cell = sparse.csr_array((votes, (items[firsts], cells[firsts])), (num_items, _NUM_CELLS))
        counts = sparse.csr_array(np.bincount(items[firsts], minlength=num_items)[:, None])
        shares = (votes / np.bincount(vote_of)).astype(np.float32)[vote_of]
        return Ballots(shares, cells), sparse.hstack([by_cell, counts], "csr")

    def _slices(self, times: Array) -> Array:
        """Of each event, from 1. Events without a time have 0."""
        slices: Array = (times != 0).astype(np.int8)
        if self.duration:
            newer_slices = ((self.end - times) // self.slice_length).clip(0, 2 * _SLICES - 1)
            slices *= 2 * _SLICES - newer_slices.astype(np.int8)
        return slices


class ItemFactors(NamedTuple):
    """The factors on the votes of the cells that stand out."""

    keys: Array  # the ascending `pair_keys` of an item and a cell
    factors: Array

    @classmethod
    def of(cls, tally: sparse.csr_array) -> "ItemFactors":
        """The rules work on tables of items by slices. An item with very few votes cannot stand out, and has no row."""
        dated, counts = tally[:, 2:_NUM_CELLS], tally[:, [_NUM_CELLS]].toarray()[:, 0]
        items = np.flatnonzero((counts > _CHANCE_VOTES) & (np.diff(dated.indptr) > 0))
        if not len(items):
            return cls(np.empty(0, np.int64), np.empty(0, np.float32))
        dated = dated[items]
        slices = np.flatnonzero(np.bincount(dated.indices // 2))
        newcomers, regulars = dated[:, 2 * slices].toarray(), dated[:, 2 * slices + 1].toarray()
        of_newcomers = _newcomer_factors(newcomers, regulars)
        of_all = _surge_factors(regulars + newcomers * of_newcomers)
        factors = np.stack([of_newcomers * of_all, of_all], 2, dtype=np.float32)
        rows, columns, has_past = lowered = np.nonzero(factors != 1)
        return cls(pair_keys(items[rows], 2 * (1 + slices[columns]) + has_past), factors[lowered])

    def apply(self, items: Array, ballots: Ballots) -> Array:
        """Each event's vote."""
        votes = ballots.votes.copy()
        events = np.flatnonzero(np.isin(items, split_keys(self.keys)[0], kind="table"))
        keys = pair_keys(items[events], ballots.cells[events])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        votes[events] *= np.where(self.keys[places] == keys, self.factors[places], 1)
        return votes


def _stays(users: Array, times: Array) -> tuple[Array, Array]:
    """Each user's first and last time. For a user with no event, the first may be after the last."""
    num_users = int(users.max()) + 1
    first, last = np.full(num_users, times.max()), np.full(num_users, times.min())
    np.minimum.at(first, users, times)
    np.maximum.at(last, users, times)
    return first, last


def _group_repeats(users: Array, slices: Array, items: Array) -> tuple[Array, Array]:
    """The events of one user, slice and item share a vote. Returns an event for each vote, and each event's vote."""
    keys = (users.astype(np.int64) * (int(slices.max()) + 1) + slices) * (int(items.max()) + 1) + items
    order = np.argsort(keys)
    is_first = np.diff(keys[order], prepend=-1) != 0
    keys[order] = is_first.cumsum() - 1
    return order[is_first], keys


def _run_lengths(users: Array, slices: Array) -> Array:
    """The number of votes of each user in each slice. The arrays are sorted."""
    is_start = (np.diff(users, prepend=-1) != 0) | (np.diff(slices, prepend=-1) != 0)
    return np.diff(np.flatnonzero(is_start), append=len(users))


def _beyond(limit: Array | float, totals: Array) -> Array:
    """A factor for votes with these totals. The further a total is above the limit, the less is left of it."""
    factors: Array = np.square(limit / np.maximum(totals, limit))
    return factors


def _usual(table: Array) -> Array:
    """A column with the votes that each item reaches in a quarter of the slices, and in at least three."""
    place = min(max(table.shape[1] // 4, 3), table.shape[1])
    usual: Array = np.partition(table, -place)[:, [-place]]
    return usual


def _nearby(sizes: Array) -> Array:
    """The median size of the slices around each, which follows growth and seasons."""
    windows = sliding_window_view(np.pad(sizes, _NEARBY_SLICES, "reflect"), 2 * _NEARBY_SLICES + 1)
    medians: Array = np.median(windows, 1)
    return medians


def _newcomer_factors(newcomers: Array, regulars: Array) -> Array:
    """Low where accounts with no past flock to an item, and those with a past do not."""
    per_regular = np.median(newcomers.sum(0) / np.maximum(regulars.sum(0), 1e-9))
    if per_regular > 1:  # most visitors are new, so it says nothing against them
        return np.ones_like(newcomers)
    expected = np.maximum(per_regular * (regulars + 1), _usual(newcomers))
    allowance = _CHANCE_VOTES + _NEWCOMER_SHARE * _nearby(newcomers.sum(0))
    return _beyond(_SURGE_FACTOR * expected + allowance, newcomers)


def _surge_factors(votes: Array) -> Array:
    """Low where some items get far more votes than usual, and these swell their slice.

    A trend that takes its votes from other items swells nothing, and one that lasts becomes usual.
    """
    sizes = votes.sum(0)
    nearby = _nearby(sizes)

    # A new season also makes many items surge, so these may swell a slice by a good deal.
    surplus = _surplus(votes, _usual(votes))
    swell = (sizes - nearby).clip(0, surplus.sum(0))
    kept = np.maximum(swell * _beyond(_FREE_SWELL * nearby, swell), _KEPT_SWELL * nearby)
    of_many = _shared_out(swell - kept, surplus)

    # It does not make many of them beat the usual bestseller. Those that do have less room, and for longer.
    bestseller = np.median(votes.max(0) / sizes) * nearby
    surplus = _surplus(votes, np.median(votes, 1, keepdims=True)) * (votes > bestseller)
    swell = (sizes - np.minimum(nearby, np.median(sizes))).clip(0, surplus.sum(0))
    of_leaders = _shared_out(swell - _KEPT_SWELL * (sizes - surplus.sum(0)), surplus)

    factors: Array = 1 - np.maximum(of_many, of_leaders) / np.maximum(votes, 1e-30)
    return factors.clip(_MIN_FACTOR)


def _surplus(votes: Array, usual: Array) -> Array:
    """The votes beyond the usual, where they stand out."""
    return np.where(votes > _SURGE_FACTOR * usual + _CHANCE_VOTES, votes - usual, 0)


def _shared_out(excess: Array, surplus: Array) -> Array:
    """The votes that each item loses, so that each slice loses its `excess`. All lose the same share of a surplus."""
    losses: Array = surplus * (excess.clip(0) / np.maximum(surplus.sum(0), 1e-30))
    return losses
