"""For kernels: a row's best entries, in a heap of keys that order them by value and then by the lower column."""

from typing import Any

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import leaf

NO_KEY = np.iinfo(np.int64).min  # which fills an empty heap

_LAST_COLUMN = 2**31 - 1


@leaf
def key_of(value: float, column: int) -> int:
    bits = np.int64(np.float32(value).view(np.int32))
    return int((bits if bits >= 0 else bits ^ _LAST_COLUMN) << 32 | _LAST_COLUMN - column)


@leaf
def column_of(key: Any) -> Any:
    return _LAST_COLUMN - (key & _LAST_COLUMN)


@leaf
def value_of(key: Any) -> np.float32:
    if key == NO_KEY:
        return np.float32(-np.inf)
    bits = key >> 32
    return np.int32(bits if bits >= 0 else bits ^ _LAST_COLUMN).view(np.float32)


@leaf
def offer(heap: Array, value: float, column: Any) -> np.float32:
    """The heap's first key is its lowest, and gives way to a higher one. Returns the value that is then the lowest."""
    key, place = key_of(value, column), 0
    if key > heap[0]:
        while 2 * place + 1 < len(heap):
            child = 2 * place + 1
            if child + 1 < len(heap):
                child += heap[child + 1] < heap[child]
            if heap[child] >= key:
                break
            heap[place], place = heap[child], child
        heap[place] = key
    return value_of(heap[0])
