"""Row-wise work on sparse matrices."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, split_keys


def rows_of(matrix: sparse.csr_array) -> Array:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def from_keys(keys: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones at these `pair_keys` of a row and a column."""
    return sparse.csr_array((np.ones(len(keys), np.float32), split_keys(keys)), shape)


def keep_largest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row, without zeros. A lower column wins a tie."""
    data, bounds = matrix.data, matrix.indptr.tolist()
    kept = data != 0
    for row in np.flatnonzero(np.diff(matrix.indptr) > k).tolist():
        span = slice(bounds[row], bounds[row + 1])
        values = data[span][kept[span]]
        if len(values) <= k:
            continue
        values.partition(-k)
        lowest = values[-k]
        kept[span] &= data[span] >= lowest
        if surplus := np.count_nonzero(kept[span]) - k:
            tied = span.start + np.flatnonzero(data[span] == lowest)
            by_column = tied[np.argsort(matrix.indices[tied])]
            kept[by_column[-surplus:]] = False
    places = np.flatnonzero(kept)
    indptr = np.searchsorted(places, matrix.indptr).astype(matrix.indptr.dtype)
    return sparse.csr_array((data[places], matrix.indices[places], indptr), matrix.shape)


def without(matrix: sparse.csr_array, rows: Array, columns: Array) -> sparse.csr_array:
    """The matrix with nothing in these distinct cells."""
    if not len(rows):
        return matrix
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


def batch_starts(costs: Array, budget: int) -> Array:
    """Where to cut a sequence so that each batch costs about `budget`. The first batch starts at 0."""
    _, starts = np.unique(costs.cumsum() // budget, return_index=True)
    return starts


def at_columns(scores: Any, columns: Array) -> Any:
    """`scores[:, columns]`, dense or sparse, with no copy if that is all of it."""
    if len(columns) == scores.shape[1] and (np.diff(columns) == 1).all():
        return scores
    return scores[:, columns] if sparse.issparse(scores) else scores.take(columns, 1)
