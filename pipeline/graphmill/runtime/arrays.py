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
