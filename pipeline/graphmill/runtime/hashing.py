"""Hashes of node IDs, a whole array at a time. They are the same on every host and day."""

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array


def scramble(values: Array) -> Array:
    """SplitMix64's output function."""
    bits: Array = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def hash_nodes(types: Array, ids: pa.Array) -> Array:
    """`types` has each node's type by number, or one entry for all. The IDs are int64 or large_string."""
    values = ids.to_numpy().view(np.uint64) if pa.types.is_integer(ids.type) else _hash_text(ids)
    return scramble(values ^ scramble(np.arange(int(types.max(initial=0)) + 1))[types])


def hash_pairs(first: Array, second: Array) -> Array:
    """Names an unordered pair of nodes, from their hashes."""
    return scramble(first + second)


def _hash_text(ids: pa.Array) -> Array:
    """Each round takes in eight more bytes of every ID that has any left."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    live, starts, left = np.arange(len(ids)), bounds[:-1], np.diff(bounds)
    hashes = scramble(left)
    while len(live):
        past_the_end = (8 * np.maximum(8 - left, 0)).astype(np.uint64)
        hashes[live] = scramble(hashes[live] ^ words[starts] << past_the_end)
        longer = np.flatnonzero(left > 8)
        live, starts, left = live[longer], starts[longer] + 8, left[longer] - 8
    return hashes
