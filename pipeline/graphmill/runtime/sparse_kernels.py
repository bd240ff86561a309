"""Compiled forms of work on sparse rows. Each has a plain form in NumPy and SciPy, against which it is tested.

A sparse matrix is given as its `Rows`. Indices are made unsigned, so that Numba does not test for negative ones.
"""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel, leaf
from graphmill.runtime.heaps import NO_KEY, column_of, key_of, offer, value_of

Rows = tuple[Array, Array, Array]  # indptr, indices and data


@kernel
def mark_largest(matrix: Rows, k: int) -> Array:
    """Which entries are among the `k` largest of their row, and not 0."""
    starts, columns, values = matrix
    kept, heap = values.astype(np.bool_), np.empty(k, np.int64)
    for row in range(len(starts) - 1):
        if starts[row + 1] - starts[row] > k:
            heap[:], lowest = NO_KEY, np.float32(-np.inf)
            for entry in range(starts[row], starts[row + 1]):
                if values[entry] >= lowest and kept[entry]:
                    lowest = offer(heap, values[entry], columns[entry])
            for entry in range(starts[row], starts[row + 1]):
                kept[entry] &= key_of(values[entry], columns[entry]) >= heap[0]
    return kept


@leaf
def _add_up_row(left: Rows, right: Rows, row: int, sums: Array, touched: Array) -> int:
    """Put a row of the product into `sums`, in SciPy's order, and its columns into `touched`. Returns their number.

    A sum that comes back to 0 makes its column count twice. The last place takes what finds no room.
    """
    (starts, middles, weights), (right_starts, columns, values) = left, right
    count, last = np.uint64(0), np.uint64(len(touched) - 1)
    for entry in range(starts[row], starts[row + 1]):
        middle, weight = middles[entry], weights[entry]
        for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
            column = np.uint64(columns[other])
            before = sums[column]
            sums[column] = before + weight * values[other]
            touched[min(count, last)] = column
            count += np.uint64(before == 0)
    return int(count)


@kernel
def strongest_in_rows(left: Rows, right: Rows, num_columns: int, k: int, first_row: int) -> tuple[Array, Array]:
    """The columns and values of the `k` largest entries in each row of `left @ right`. An empty place has 0."""
    num_rows = len(left[0]) - 1
    sums, touched, heap = np.zeros(num_columns, np.float32), np.empty(num_columns, np.uint32), np.empty(k, np.int64)
    best_columns, best_values = np.zeros((num_rows, k), np.int32), np.zeros((num_rows, k), np.float32)
    for row in range(num_rows):
        count, lowest = _add_up_row(left, right, row, sums, touched), np.float32(-np.inf)
        heap[:], is_full = NO_KEY, count >= num_columns
        for place in range(min(count, num_columns)):
            column = np.uint32(place) if is_full else touched[place]
            value, sums[column] = sums[column], 0
            if value >= lowest and value != 0 and column != first_row + row:
                lowest = offer(heap, value, column)
        for place, key in enumerate(heap):
            if key != NO_KEY:
                best_columns[row, place], best_values[row, place] = column_of(key), value_of(key)
    return best_columns, best_values


@kernel
def add_product(left: Rows, right: Rows, total: Array) -> None:
    """`total += left @ right`, for a dense total."""
    (starts, middles, weights), (right_starts, columns, values) = left, right
    for row in range(len(starts) - 1):
        sums = total[row]
        for entry in range(starts[row], starts[row + 1]):
            middle, weight = middles[entry], weights[entry]
            for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
                sums[np.uint64(columns[other])] += weight * values[other]


@leaf
def add_multiple(total: Array, weight: np.float32, values: Array) -> None:
    for place in range(len(total)):
        total[place] += weight * values[place]


@kernel
def add_times_own_transpose(matrix: Rows, dense: Array, total: Array) -> None:
    """`total += matrix.T @ matrix @ dense`, a row of the matrix at a time."""
    (starts, columns, values), product = matrix, np.empty(dense.shape[1], np.float32)
    for row in range(len(starts) - 1):
        product[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            add_multiple(product, values[entry], dense[columns[entry]])
        for entry in range(starts[row], starts[row + 1]):
            add_multiple(total[columns[entry]], values[entry], product)
