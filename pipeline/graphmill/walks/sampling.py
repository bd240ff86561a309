"""Random draws for Numba kernels. A draw is a hash of its coordinates, so it is the same on any worker."""

from typing import Any

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel

ALIAS_SCALE = 2**31 - 1


@kernel
def mix(key: Any, counter: Any) -> np.uint64:
    """SplitMix64's output number `counter` in the stream `key`."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def below(bits: np.uint64, bound: Any) -> np.int64:
    """An integer in `0..bound-1`, from the upper half of `bits`."""
    return np.int64((bits >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))


@kernel
def fraction(bits: np.uint64) -> np.float64:
    """A number in [0, 1)."""
    return np.float64(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def shuffled(index: Any, count: Any, key: Any) -> np.int64:
    """Where a permutation of `0..count-1` sends `index`: a Feistel network, repeated until it lands in range."""
    half = np.uint64(1)
    while np.uint64(1) << (half + half) < np.uint64(count):
        half += np.uint64(1)
    mask = (np.uint64(1) << half) - np.uint64(1)
    value = np.uint64(index)
    while True:
        left, right = value >> half, value & mask
        for turn in range(4):
            left, right = right, left ^ (mix(key, right * np.uint64(4) + np.uint64(turn)) & mask)
        value = left << half | right
        if value < np.uint64(count):
            return np.int64(value)


@kernel
def shuffle_all(indices: Array, count: int, seed: int) -> Array:
    key, places = mix(seed, 0), np.empty(len(indices), np.int64)
    for number, index in enumerate(indices):
        places[number] = shuffled(index, count, key)
    return places


@kernel
def fill_alias(weights: Array, values: Array, table: Array) -> None:
    """Fill `table` with Vose's alias table. Slot i keeps `values[i]` with the odds in column 0, else gives column 1."""
    count = len(weights)
    scaled = weights / weights.max()
    scaled *= count / scaled.sum()
    # Slots that are under-full stack up from the left, and the others from the right.
    stack = np.empty(count, np.int64)
    small, large = 0, count
    for slot in range(count):
        table[slot, 0], table[slot, 1] = ALIAS_SCALE, values[slot]
        if scaled[slot] < 1:
            stack[small] = slot
            small += 1
        else:
            large -= 1
            stack[large] = slot
    while small > 0 and large < count:
        taker, giver = stack[small - 1], stack[large]
        table[taker, 0], table[taker, 1] = int(scaled[taker] * ALIAS_SCALE), values[giver]
        scaled[giver] -= 1 - scaled[taker]
        if scaled[giver] < 1:
            stack[small - 1] = giver
            large += 1
        else:
            small -= 1


@kernel
def keeps(bits: np.uint64, odds: Any) -> bool:
    """Whether an alias slot keeps its own value, from the lower half of `bits`."""
    return bool(np.int64(bits & np.uint64(ALIAS_SCALE)) < odds)
