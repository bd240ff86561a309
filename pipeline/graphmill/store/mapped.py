"""Stored arrays that are not read into memory whole."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.parts import read_array, read_part
from graphmill.store.weights import read_weight, weight_names

MIN_MAPPED_BYTES = 8 << 20
_MIN_RANGED_BYTES = 4 << 20


def map_array(root: Location, stored: StoredArray) -> Array:
    """A large array is mapped from a file: its own if it has one local part, and otherwise a temporary copy."""
    shape = stored.rows, *stored.row_shape
    size = math.prod(shape) * np.dtype(stored.dtype).itemsize
    if size < MIN_MAPPED_BYTES:
        return read_array(root, stored)
    first = stored.parts[0]
    if len(stored.parts) == 1 and (path := (root / first.path).local_path) and path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if digest == first.sha256:  # or else `read_part` says what is wrong
                return np.asarray(np.memmap(file, stored.dtype, "c", first.size - size, shape))
    with tempfile.TemporaryFile(prefix="graphmill-") as copy:
        for part in stored.parts:
            copy.write(read_part(root, stored, part).data)
        copy.flush()
        return np.asarray(np.memmap(copy, stored.dtype, "c", 0, shape))


def pieced_array(root: Location, stored: StoredArray) -> PiecedArray:
    """A part is read, and checked, when one of its rows is asked for."""
    read = partial(read_part, root, stored)
    return PiecedArray([part.rows for part in stored.parts], lambda number: read(stored.parts[number]), stored.dtype)


def ranged_array(root: Location, stored: StoredArray) -> PiecedArray:
    """For a few rows at a time, from anywhere. A part is checked when it is first asked for, and is not kept."""

    @cache
    def piece(number: int) -> Any:
        rows = read_part(root, stored, part := stored.parts[number])
        return rows if len(stored.parts) == 1 and part.size < _MIN_RANGED_BYTES else _CheckedPart(root, stored, part)

    return PiecedArray([part.rows for part in stored.parts], piece, stored.dtype)


class _CheckedPart:
    def __init__(self, root: Location, stored: StoredArray, part: Part) -> None:
        self._root, self._stored = root, stored.model_copy(update={"parts": [part]})
        self._dtype, self._path = np.dtype(stored.dtype), (root / part.path).local_path
        self._header = part.size - part.rows * self._dtype.itemsize

    def __getitem__(self, places: slice | Array) -> Array:
        """The places ascend."""
        if not isinstance(places, slice):
            rows: Array = self[int(places[0]) : int(places[-1]) + 1][places - places[0]]
            return rows
        if self._path:
            with suppress(OSError), self._path.open("rb", buffering=0) as file:  # a tenth of the time through fsspec
                start, size = (each * self._dtype.itemsize for each in (places.start, places.stop - places.start))
                if len(data := os.pread(file.fileno(), size, self._header + start)) == size:
                    return np.frombuffer(data, self._dtype)
        return read_array(self._root, self._stored, places.start, places.stop, verify=False)


def open_weights(
    root: Location,
    arrays: Mapping[str, StoredArray],
    by_rows: Container[str],
    read_rows: Callable[[Location, StoredArray], PiecedArray] = pieced_array,
) -> dict[str, Any]:
    """By name. Those `by_rows` are read only as their rows are needed."""
    return {
        name: read_weight(root, arrays, name, read_rows if name in by_rows else map_array)
        for name in weight_names(arrays)
    }
