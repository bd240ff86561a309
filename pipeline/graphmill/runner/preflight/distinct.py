"""Counting distinct IDs in constant memory."""

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.walks.sampling import mix

_REGISTER_BITS = 14  # for an error of about 1%


@kernel
def _hash_strings(offsets: Array, data: Array) -> Array:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        bits = np.uint64(0)
        for byte in data[offsets[index] : offsets[index + 1]]:
            bits = mix(bits, byte)
        hashes[index] = bits
    return hashes


@kernel
def _observe(registers: Array, hashes: Array) -> None:
    """HyperLogLog: each register keeps the longest run of zeros among the hashes that fall to it."""
    for value in hashes:
        bits = mix(value, 0)
        register, run = bits >> np.uint64(64 - _REGISTER_BITS), 1
        while run < 64 - _REGISTER_BITS and not bits & np.uint64(1):
            bits >>= np.uint64(1)
            run += 1
        registers[register] = max(registers[register], run)


def hashes_of(ids: pa.Array) -> Array:
    ids = ids.drop_null().cast(pa.large_string())
    if not len(ids):
        return np.empty(0, np.uint64)
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return _hash_strings(bounds, np.frombuffer(data or b"", np.uint8))


class Distinct:
    def __init__(self) -> None:
        self._registers, self._scale = np.zeros(1 << _REGISTER_BITS, np.int64), 1.0

    def add(self, hashes: Array) -> None:
        _observe(self._registers, hashes)

    def extrapolate(self, scale: float) -> None:
        """Only one part in `scale` of some input was added."""
        self._scale = max(self._scale, scale)

    @property
    def count(self) -> int:
        size, empty = len(self._registers), np.count_nonzero(self._registers == 0)
        estimate = 0.7213 * size**2 / np.sum(0.5**self._registers)
        return round(self._scale * float(size * np.log(size / empty) if empty and estimate < 2.5 * size else estimate))
