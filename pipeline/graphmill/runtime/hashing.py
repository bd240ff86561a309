"""Hashes of node IDs, a whole array at a time. They are the same on every host and day."""

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array

_FITS_THE_CACHE = 1 << 15


def scramble(values: Array) -> Array:
    """SplitMix64's output function."""
    scrambled = np.array(values, np.uint64, order="C")
    for start in range(0, scrambled.size, _FITS_THE_CACHE):
        bits = scrambled.reshape(-1)[start : start + _FITS_THE_CACHE]
        bits += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
    return scrambled


def hash_nodes(types: Array, ids: pa.Array) -> Array:
    """`types` has each node's type by number, or one entry for all. The IDs are int64 or large_string."""
    values = ids.to_numpy().view(np.uint64) if pa.types.is_integer(ids.type) else hash_text(ids)
    return scramble(values ^ scramble(np.arange(int(types.max(initial=0)) + 1))[types])


def hash_pairs(first: Array, second: Array) -> Array:
    """Names an unordered pair of nodes, from their hashes."""
    return scramble(first + second)


def hash_text(ids: pa.Array) -> Array:
    """For large_string. Each round takes in eight more bytes of every ID that has any left."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(padded) - 7, "V8", padded, strides=1)
    starts, lengths = bounds[:-1], np.diff(bounds)

    def take_in(hashes: Array, starts: Array, left: Array) -> Array:
        past_the_end = (8 * np.maximum(8 - left, 0)).view(np.uint64)  # in bits
        return scramble(hashes ^ words[starts].view("<u8") << past_the_end)

    hashes = take_in(scramble(np.arange(lengths.max(initial=0) + 1))[lengths], starts, lengths)
    done, live = 8, np.flatnonzero(lengths > 8)
    while len(live):
        left = lengths[live] - done
        hashes[live] = take_in(hashes[live], starts[live] + done, left)
        done, live = done + 8, live[left > 8]
    return hashes
