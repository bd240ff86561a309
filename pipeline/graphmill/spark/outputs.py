"""What the tasks of one job have left, and the ways in which later tasks read it."""

import fcntl
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray, PiecedMatrix
from graphmill.store.scratch import HeldArrays, SavedArrays
from graphmill.store.weights import flattened, unflattened

Output = SavedArrays | HeldArrays

_COPIED_AT_ONCE = 1 << 22


def dealt(rows: Array, destinations: Array, num_tasks: int) -> dict[str, Array]:
    """A task's output that sends each of a structured array's rows to a task of the next job, in their order."""
    narrow = destinations.astype(np.min_scalar_type(num_tasks))  # so that NumPy sorts by radix
    as_bytes = rows.view(f"V{rows.itemsize}")[np.argsort(narrow, kind="stable")]
    return {"dealt": as_bytes, "offsets": np.append(0, np.bincount(narrow, minlength=num_tasks).cumsum())}


@dataclass(frozen=True, eq=False)
class Outputs:
    """One for each of the job's items. The files are deleted once the driver no longer refers to this object."""

    job: str
    parts: Sequence[Output]
    local_folder: Callable[[], str]  # tells a task its executor's own folder

    def each(self, name: str) -> Iterator[Any]:
        return (part.get(name) for part in self.parts)

    def spans(self, num_tasks: int) -> list[Array]:
        """For each task that rows were `dealt` to, where they start and stop in each output."""
        offsets = np.array(list(self.each("offsets"))).reshape(-1, num_tasks + 1)
        return [offsets[:, task : task + 2] for task in range(num_tasks)]

    def received(self, spans: Array, dtype: np.dtype[Any]) -> Array:
        """A task's rows, one output's after another's."""
        rows = (part.span("dealt", start, stop) for part, (start, stop) in zip(self.parts, spans.tolist(), strict=True))
        return np.concatenate([np.empty(0, f"V{dtype.itemsize}"), *rows]).view(dtype)

    def lengths(self, name: str) -> list[int]:
        """Each output's number of rows in a dense or a sparse array."""
        if name in self.parts[0].layouts:
            return [part.layouts[name].shape[0] for part in self.parts]
        return [length - 1 for length in self.lengths(f"{name}.csr.indptr")]

    def stacked(self, name: str) -> Any:
        """The outputs' arrays one below another. Unless there is only one, they are read as their rows are needed."""
        if len(self.parts) == 1:
            return self.parts[0].get(name)
        if name in self.parts[0].layouts:
            return self._pieced(name)
        data, num_rows = self._pieced(f"{name}.csr.data"), self.lengths(name)
        index_type, firsts = sparse.get_index_dtype(maxval=len(data)), np.cumsum([0, *self.lengths(f"{name}.csr.data")])

        def row_ends(number: int) -> Array:
            """The first piece is only the 0 that every `indptr` starts with."""
            return self.parts[number - 1].dense(f"{name}.csr.indptr")[1:] + firsts[number - 1] if number else firsts[:1]

        indices, indptr = (
            self._pieced(f"{name}.csr.indices", index_type),
            PiecedArray([1, *num_rows], row_ends, index_type),
        )
        return PiecedMatrix(data, indices, indptr, (sum(num_rows), int(self.parts[0].dense(f"{name}.csr.shape")[1])))

    def _pieced(self, name: str, dtype: Any = None) -> PiecedArray:
        dtype = dtype or self.parts[0].layouts[name].dtype
        return PiecedArray(self.lengths(name), lambda number: self.parts[number].dense(name), dtype)

    def mapped(self, name: str) -> Any:
        """`stacked` as a whole array, in a file that an executor writes once for its tasks, and keeps for one job."""
        if len(self.parts) == 1:
            return self.parts[0].get(name)
        dense, folder = flattened({name: self.stacked(name)}), Path(self.local_folder()) / "mapped" / self.job
        if isinstance(self.parts[0], HeldArrays):
            return unflattened(name, dense, lambda part: dense[part][:])
        with (Path(self.local_folder()) / "mapped.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                shutil.rmtree(folder.parent, ignore_errors=True)
                folder.mkdir(parents=True)
            return unflattened(name, dense, lambda part: _map_copy(folder / part, dense[part]))


def _map_copy(path: Path, array: Any) -> Array:
    if not len(array):
        return np.empty(0, array.dtype)
    if not path.exists():
        with (unfinished := path.with_name("unfinished")).open("wb") as file:
            for start in range(0, len(array), _COPIED_AT_ONCE):
                array[start : start + _COPIED_AT_ONCE].tofile(file)
        unfinished.rename(path)
    return np.asarray(np.memmap(path, array.dtype, "c"))
