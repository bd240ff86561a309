"""Row-wise work on sparse matrices."""

from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, is_among, pair_keys, split_keys

# Less work does not pay for loading the compiler. So one user's list never needs it.
MIN_COMPILED_SHAPE = 32, 1024


def kernels_for(shape: tuple[int, ...], *values: Any) -> ModuleType | None:
    """`sparse_kernels`, if Numba is installed, a matrix of this shape is large, and the values are float32."""
    is_large = all(size >= least for size, least in zip(shape, MIN_COMPILED_SHAPE, strict=True))
    return _kernels() if is_large and all(each.dtype == np.float32 for each in values) else None


@cache
def _kernels() -> ModuleType | None:
    if not find_spec("numba"):
        return None
    from graphmill.runtime import sparse_kernels

    return sparse_kernels


def as_rows(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """As the kernels take it."""
    return matrix.indptr, matrix.indices, matrix.data


def from_places(columns: Array, values: Array, num_columns: int) -> sparse.csr_array:
    """From a fixed number of places for each row, of which those with the value 0 are empty."""
    is_filled = values != 0
    indptr = np.append(0, np.count_nonzero(is_filled, 1).cumsum()).astype(sparse.get_index_dtype(maxval=values.size))
    return sparse.csr_array((values[is_filled], columns[is_filled], indptr), (len(values), num_columns))


def rows_of(matrix: sparse.csr_array) -> Array:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def keys_of(matrix: sparse.csr_array) -> Array:
    """The `pair_keys` of each stored entry's row and column."""
    return pair_keys(rows_of(matrix), matrix.indices)


def from_keys(keys: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones at these `pair_keys` of a row and a column."""
    return sparse.csr_array((np.ones(len(keys), np.float32), split_keys(keys)), shape)


def keep_largest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row, without zeros. A lower column wins a tie."""
    kernels = kernels_for(matrix.shape, matrix.data) if 0 < k < np.diff(matrix.indptr).max(initial=0) else None
    places = np.flatnonzero(kernels.mark_largest(as_rows(matrix), k) if kernels else mark_largest(as_rows(matrix), k))
    return _entries_at(matrix, places)


def _entries_at(matrix: sparse.csr_array, places: Array) -> sparse.csr_array:
    indptr = np.searchsorted(places, matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[places], matrix.indices[places], indptr), matrix.shape)


def mark_largest(matrix: tuple[Array, Array, Array], k: int) -> Array:
    """Which entries `keep_largest` keeps, of a matrix that is given `as_rows`."""
    starts, columns, data = matrix
    kept, bounds = data != 0, starts.tolist()
    for row in np.flatnonzero(np.diff(starts) > k).tolist():
        span = slice(bounds[row], bounds[row + 1])
        values = data[span][kept[span]]
        if len(values) <= k:
            continue
        values.partition(-k)
        lowest = values[-k]
        kept[span] &= data[span] >= lowest
        if surplus := np.count_nonzero(kept[span]) - k:
            tied = span.start + np.flatnonzero(data[span] == lowest)
            by_column = tied[np.argsort(columns[tied])]
            kept[by_column[-surplus:]] = False
    return np.asarray(kept)


def without(matrix: sparse.csr_array, rows: Array, columns: Array) -> sparse.csr_array:
    """The matrix with nothing in these distinct cells."""
    if not len(rows):
        return matrix
    if matrix.nnz < matrix.shape[1]:  # SciPy's arithmetic takes a time for each column
        is_kept = ~is_among(keys_of(matrix), np.sort(pair_keys(rows, columns)))
        return _entries_at(matrix, np.flatnonzero(is_kept))
    cells = rows.astype(np.int32), columns.astype(np.int32)
    mask = sparse.csr_array((np.ones(len(rows), np.float32), cells), matrix.shape)
    return matrix - matrix.multiply(mask)


def scaled(matrix: sparse.csr_array, rows: Array | None = None, columns: Array | None = None) -> sparse.csr_array:
    """Each entry times the factor of its row and that of its column."""
    data = matrix.data if rows is None else matrix.data * rows.repeat(np.diff(matrix.indptr))
    return with_data(matrix, data if columns is None else data * columns[matrix.indices])


def with_data(matrix: sparse.csr_array, data: Array) -> sparse.csr_array:
    """Other values in the same cells. The two matrices share their indices."""
    return sparse.csr_array((data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def ranges(starts: Array, stops: Array) -> Array:
    """The numbers of all these ranges, one range after another."""
    lengths = stops - starts
    offsets = lengths.cumsum() - lengths  # where each range begins in the result
    numbers: Array = np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
    return numbers


def entries_of(matrix: sparse.csr_array, rows: Array) -> tuple[Array, Array]:
    """The entries of these rows: the place of each one's row among `rows`, ascending, and its column."""
    starts, stops = matrix.indptr[rows], matrix.indptr[rows + 1]
    return np.arange(len(rows)).repeat(stops - starts), matrix.indices[ranges(starts, stops)]


def share_a_column(left: sparse.csr_array, right: sparse.csr_array, left_rows: Array, right_rows: Array) -> Array:
    """For each pair of rows, whether they have an entry in the same column."""
    pairs, columns = entries_of(right, right_rows)
    is_shared = is_among(pair_keys(left_rows[pairs], columns), np.sort(keys_of(left)))
    return np.bincount(pairs[is_shared], minlength=len(right_rows)) > 0


def rows_or_nothing(matrix: Any, rows: Array) -> sparse.csr_array:
    """`matrix[rows]`, with an empty row for each number that is outside the matrix."""
    is_inside = (rows >= 0) & (rows < matrix.shape[0])
    found = matrix[rows[is_inside]]
    indptr = found.indptr[np.append(0, is_inside.cumsum())]
    return sparse.csr_array((found.data, found.indices, indptr), (len(rows), matrix.shape[1]))


def batch_starts(costs: Array, budget: int) -> Array:
    """Where to cut a sequence so that each batch costs about `budget`. The first batch starts at 0."""
    _, starts = np.unique(costs.cumsum() // budget, return_index=True)
    return starts


def at_columns(scores: Any, columns: Array) -> Any:
    """`scores[:, columns]`, dense or sparse, with no copy if that is all of it."""
    is_ascending = (columns[1:] > columns[:-1]).all()
    if is_ascending and len(columns) == scores.shape[1]:
        return scores
    if not sparse.issparse(scores):
        return scores.take(columns, 1)
    if not (is_ascending and scores.nnz < len(columns)):
        return scores[:, columns]
    # A few entries are looked up, where SciPy would go through all the columns.
    kept = np.flatnonzero(is_among(scores.indices, columns))
    entries = scores.data[kept], np.searchsorted(columns, scores.indices[kept]), np.searchsorted(kept, scores.indptr)
    return sparse.csr_array(entries, (scores.shape[0], len(columns)))
