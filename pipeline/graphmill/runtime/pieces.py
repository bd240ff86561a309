"""Long arrays that are stored in pieces, of which only those are read that hold the wanted rows."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import ranges

_PIECES_KEPT = 2


class PiecedArray:
    """It has one dimension, and takes indices or a slice with no step. `read` gives the piece with a number."""

    ndim = 1

    def __init__(self, lengths: Sequence[int], read: Callable[[int], Array], dtype: Any) -> None:
        self.dtype, self.starts = np.dtype(dtype), np.cumsum([0, *lengths])
        self.piece = lru_cache(_PIECES_KEPT)(read)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, places: slice | Array) -> Array:
        if isinstance(places, slice):
            return self._span(*places.indices(len(self))[:2])
        order = np.argsort(places, kind="stable")
        ascending, result = places[order], np.empty(len(places), self.dtype)
        bounds = np.searchsorted(ascending, self.starts)
        assert (bounds[0], bounds[-1]) == (0, len(places))
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            span = slice(bounds[number], bounds[number + 1])
            result[order[span]] = self.piece(number)[ascending[span] - self.starts[number]]
        return result

    def _span(self, start: int, stop: int) -> Array:
        result = np.empty(stop - start, self.dtype)
        for number, (first, last) in enumerate(pairwise(self.starts.tolist())):
            if (begin := max(start, first)) < (end := min(stop, last)):
                result[begin - start : end - start] = self.piece(number)[begin - first : end - first]
        return result


class PiecedMatrix:
    """The arrays of a `csr_array`. Its rows are taken by an array of their numbers."""

    ndim = 2

    def __init__(self, data: PiecedArray, indices: PiecedArray, indptr: PiecedArray, shape: tuple[int, int]) -> None:
        self.data, self.indices, self.indptr, self.shape, self.dtype = data, indices, indptr, shape, data.dtype

    def __getitem__(self, rows: Array) -> sparse.csr_array:
        starts, stops = self.indptr[np.append(rows, rows + 1)].reshape(2, -1)
        entries = ranges(starts, stops)
        index_type = sparse.get_index_dtype(maxval=len(entries))
        indptr = np.append(0, np.cumsum(stops - starts)).astype(index_type)
        columns = self.indices[entries].astype(index_type, copy=False)
        return sparse.csr_array((self.data[entries], columns, indptr), (len(rows), self.shape[1]))
