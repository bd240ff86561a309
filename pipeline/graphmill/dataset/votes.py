"""How much each event counts as evidence about its item, so that no bot or sale takes over the lists of others.

The log's time is cut into about twenty slices of equal length. In each slice, a user has one vote for each item that
they took. Three rules then lower the votes that stand out from the rest of the log. Each needs only totals by user and
slice, or by item and slice, and leaves nearly every vote of an ordinary log at 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphmill.runtime.arrays import Array

_SLICES = 20
_OUTLYING = 0.05  # the share of the users' first and last times, at each end, that may be wrong dates
_MIN_USER_LIMIT, _USER_FACTOR = 50, 4  # of a user's items in a slice, and times those of a busy user
_SHORT_STAY = 0.25  # of the log's duration. An account whose events all lie within so much has no past
_SURGE_FACTOR, _CHANCE_VOTES = 3, 2  # an item stands out with so many times its expected votes, and so many more
_NEWCOMER_SHARE = 0.02  # of the newcomers' votes in a usual slice, which any item may draw on top of that
_FREE_SWELL, _KEPT_SWELL = 0.5, 0.1  # of a usual slice's size: what surging items may add, and what they always keep
_MIN_FACTOR = 1e-4  # so that no vote is 0
_NEARBY_SLICES = 3  # on each side, which tell the usual size of a slice


class _Calendar(NamedTuple):
    slices: Array  # of each event, from 1. Events without a time have 0
    has_past: Array  # of each user


def count_votes(users: Array, items: Array, times: Array) -> Array:
    """A number above 0 and at most 1 for each event. A time of 0 is unknown."""
    if not len(users):
        return np.empty(0, np.float32)
    slices, has_past = _calendar(users, times)
    firsts, vote_of = _group_repeats(users, slices, items)
    users, slices, items = users[firsts], slices[firsts], items[firsts]
    votes = np.where(slices > 0, _limit_users(users, slices), 1)  # without times, many items are no burst

    # The other rules work on tables of items by slices. An item with very few votes cannot stand out, and has no row.
    is_tabled = (slices > 0) & (np.bincount(items) > _CHANCE_VOTES)[items]
    if is_tabled.any():
        rows, columns = _renumbered(items[is_tabled]), _renumbered(slices[is_tabled])
        votes[is_tabled] = _limit_items(rows, columns, votes[is_tabled], has_past[users[is_tabled]])
    shares: Array = (votes / np.bincount(vote_of)).astype(np.float32)[vote_of]
    return shares


def _calendar(users: Array, times: Array) -> _Calendar:
    is_dated, num_users = times != 0, int(users.max()) + 1
    first, last = np.full(num_users, times.max()), np.full(num_users, times.min())
    np.minimum.at(first, users, times)
    np.maximum.at(last, users, times)

    # The duration goes by users and not by rows, so that neither a bot nor a few wrong dates can change it.
    ends = np.append(first[first <= last], last[first <= last])
    ends = ends[ends != 0]
    start, stop = np.quantile(ends, [_OUTLYING, 1 - _OUTLYING], method="nearest") if len(ends) else (0, 0)
    duration = int(stop - start)
    if not duration:
        return _Calendar(is_dated.astype(np.int8), np.zeros(num_users, bool))

    # Slices end with the newest believable time. Where all times are dates, each slice has the same number of days.
    before_end = (ends[ends <= stop + duration // 4].max() - times[is_dated]).clip(0)
    tick = max(int(np.gcd.reduce(before_end)), 1)
    length = tick * int(np.ceil(duration / _SLICES / tick))
    slices = np.zeros(len(times), np.int8)
    slices[is_dated] = 2 * _SLICES - (before_end // length).clip(max=2 * _SLICES - 1)
    return _Calendar(slices, last - first > _SHORT_STAY * duration)


def _group_repeats(users: Array, slices: Array, items: Array) -> tuple[Array, Array]:
    """The events of one user, slice and item share a vote. Returns an event for each vote, and each event's vote."""
    keys = (users.astype(np.int64) * (int(slices.max()) + 1) + slices) * (int(items.max()) + 1) + items
    order = np.argsort(keys)
    is_first = np.diff(keys[order], prepend=-1) != 0
    keys[order] = is_first.cumsum() - 1
    return order[is_first], keys


def _renumbered(values: Array) -> Array:
    """From 0, in the same order and without gaps."""
    numbers: Array = ((np.bincount(values) > 0).cumsum(dtype=np.int32) - 1)[values]
    return numbers


def _beyond(limit: Array | float, totals: Array) -> Array:
    """A factor for votes with these totals. The further a total is above the limit, the less is left of it."""
    factors: Array = np.square(limit / np.maximum(totals, limit))
    return factors


def _limit_users(users: Array, slices: Array) -> Array:
    """Votes that are low where a user takes far more items in a slice than others do. The arrays are sorted."""
    is_start = (np.diff(users, prepend=-1) != 0) | (np.diff(slices, prepend=-1) != 0)
    sizes = np.diff(np.flatnonzero(is_start), append=len(users))
    limit = max(_MIN_USER_LIMIT, _USER_FACTOR * float(np.quantile(sizes, 0.95)))
    return _beyond(limit, sizes).astype(np.float32).repeat(sizes)


def _limit_items(rows: Array, columns: Array, votes: Array, has_past: Array) -> Array:
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    cells = np.ravel_multi_index((rows, columns), shape)
    regulars = np.bincount(cells, votes * has_past, shape[0] * shape[1]).reshape(shape)
    newcomers = np.bincount(cells, votes * ~has_past, shape[0] * shape[1]).reshape(shape)
    of_newcomers = _newcomer_factors(newcomers, regulars)
    of_all = _surge_factors(regulars + newcomers * of_newcomers)
    factors = np.array([of_newcomers * of_all, of_all], np.float32)
    limited: Array = votes * factors[has_past.view(np.int8), rows, columns]
    return limited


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
