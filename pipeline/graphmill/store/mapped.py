"""Stored arrays that are not read into memory whole."""

import hashlib
import math
import tempfile
from functools import partial

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import read_array, read_part

MIN_MAPPED_BYTES = 8 << 20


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
