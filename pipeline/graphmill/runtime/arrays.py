"""NumPy arrays, and pairs of numbers as single keys."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def pair_keys(first: Array, second: Array) -> Array:
    """One int64 for each pair of numbers below 2^31. Keys sort by `first` and then by `second`."""
    keys: Array = first.astype(np.int64, copy=False) << 32 | second
    return keys


def split_keys(keys: Array) -> tuple[Array, Array]:
    """The two numbers of each of `pair_keys`."""
    return keys >> 32, keys & (2**32 - 1)


def sorted_distinct(keys: Array) -> Array:
    """As `np.unique`, which takes many times as long, for keys that are not negative."""
    keys = np.sort(keys)
    distinct: Array = keys[np.diff(keys, prepend=-1) != 0]
    return distinct


def is_among(keys: Array, ascending: Array) -> Array:
    """As `np.isin`, for values that are sorted already."""
    if not len(ascending):
        return np.zeros(keys.shape, bool)
    found: Array = ascending[np.searchsorted(ascending, keys).clip(max=len(ascending) - 1)] == keys
    return found


def places_in_runs(numbers: Array) -> Array:
    """How many equal numbers come before each. They are sorted."""
    places: Array = np.arange(len(numbers)) - np.searchsorted(numbers, numbers)
    return places


def stable_order(keys: Array) -> Array:
    """As a stable `np.argsort`, for integers that are not negative.

    NumPy sorts plain values several times as fast as it finds their order. So each key takes its place along in its
    low bits, and keys that leave no room for that are sorted a digit at a time, the lowest first.
    """
    place_bits, order = max(1, len(keys).bit_length()), None
    for shift in range(0, max(1, int(keys.max(initial=0)).bit_length()), 64 - place_bits):
        packed = (keys if order is None else keys[order]).astype(np.uint64)
        packed >>= np.uint64(shift)
        packed <<= np.uint64(place_bits)
        packed |= np.arange(len(keys), dtype=np.uint64)
        packed.sort()
        packed &= np.uint64(2**place_bits - 1)
        order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    assert order is not None
    return order


def first_equals(keys: Array) -> Array:
    """For each key, the place of the first that equals it. No key may be negative."""
    order = stable_order(keys)
    ascending, firsts = keys[order], np.arange(len(keys), dtype=np.int32)
    repeats = 1 + np.flatnonzero(ascending[1:] == ascending[:-1])
    # In sorted order, a key's repeats are a run, and its first stands just before that.
    begins_run = np.diff(repeats, prepend=-1) > 1
    before_run = np.maximum.accumulate(np.where(begins_run, repeats - 1, 0))
    firsts[order[repeats]] = order[before_run]
    return firsts


def number_groups(firsts: Array) -> tuple[Array, Array]:
    """From `first_equals`: the number of each entry's group, in the order that they occur, and each group's first."""
    is_first = firsts == np.arange(len(firsts), dtype=np.int32)
    return (is_first.cumsum(dtype=np.int32) - 1)[firsts], np.flatnonzero(is_first)
