"""Arrays that one task leaves for others of the same stage. They are raw bytes, and are gone when the stage ends."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.records import Record
from graphmill.store.weights import flattened, unflattened, whole_names

_MIN_MAPPED_BYTES = 1 << 20


class Layout(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class SavedArrays(Record):
    """Dense and sparse arrays by name."""

    folder: Location
    layouts: dict[str, Layout]  # of the flattened arrays

    @classmethod
    def write(cls, folder: Location, arrays: Mapping[str, Any]) -> "SavedArrays":
        dense = flattened(arrays)
        for name, array in dense.items():
            if path := (folder / name).local_path:  # where `Location.write` would wait for the disk
                path.parent.mkdir(parents=True, exist_ok=True)
                array.tofile(path)
            elif array.size:
                (folder / name).write(array.tobytes())
        return cls(folder=folder, layouts={name: Layout(each.dtype.str, each.shape) for name, each in dense.items()})

    def all(self) -> dict[str, Any]:
        return {name: self.get(name) for name in whole_names(self.layouts)}

    def get(self, name: str) -> Any:
        return unflattened(name, self.layouts, self.dense)

    def dense(self, name: str) -> Array:
        """One of the flattened arrays. A large local one is mapped."""
        dtype, shape = self.layouts[name]
        size, path = math.prod(shape) * np.dtype(dtype).itemsize, (self.folder / name).local_path
        if path and size >= _MIN_MAPPED_BYTES:
            return np.asarray(np.memmap(path, dtype, "c", 0, shape))
        return self.span(name, 0, math.prod(shape)).reshape(shape)

    def span(self, name: str, start: int, stop: int) -> Array:
        """Some values of a dense array."""
        dtype = np.dtype(self.layouts[name].dtype)
        if start == stop:
            return np.empty(0, dtype)
        data = (self.folder / name).read(start * dtype.itemsize, stop * dtype.itemsize)
        return np.frombuffer(bytearray(data), dtype, stop - start)


class HeldArrays:
    """The same in memory, for work that is small and stays in one process."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays, self._dense = dict(arrays), flattened(arrays)
        self.layouts = {name: Layout(each.dtype.str, each.shape) for name, each in self._dense.items()}

    def all(self) -> dict[str, Any]:
        return dict(self._arrays)

    def get(self, name: str) -> Any:
        return self._arrays[name]

    def dense(self, name: str) -> Array:
        return np.asarray(self._dense[name])

    def span(self, name: str, start: int, stop: int) -> Array:
        return self.dense(name)[start:stop]
