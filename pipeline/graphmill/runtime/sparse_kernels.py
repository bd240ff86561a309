"""Compiled forms of work on sparse rows. Each has a plain form in NumPy and SciPy, against which it is tested.

A sparse matrix is given as its `Rows`. A product is added up one row at a time in a scratch row, in SciPy's order, so
it is never stored and has the same bits.

The best entries of a row are kept in a heap of **keys**, which order them by value and then by the lower column.
"""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel, leaf

Rows = tuple[Array, Array, Array]  # indptr, indices and data

_LAST_COLUMN = 2**31 - 1
_NO_KEY = np.iinfo(np.int64).min


@leaf
def _key(value: float, column: int) -> int:
    bits = np.int64(np.float32(value).view(np.int32))
    return int((bits if bits >= 0 else bits ^ _LAST_COLUMN) << 32 | _LAST_COLUMN - column)


@leaf
def _column_of(key: int) -> int:
    return _LAST_COLUMN - (key & _LAST_COLUMN)


@leaf
def _value_of(key: int) -> np.float32:
    if key == _NO_KEY:
        return np.float32(-np.inf)
    bits = key >> 32
    return np.int32(bits if bits >= 0 else bits ^ _LAST_COLUMN).view(np.float32)


@leaf
def _offer(heap: Array, value: float, column: int) -> np.float32:
    """The heap's first key is its lowest, and gives way to a higher one. Returns the value that is then the lowest."""
    key, place = _key(value, column), 0
    if key > heap[0]:
        while 2 * place + 1 < len(heap):
            child = 2 * place + 1
            if child + 1 < len(heap):
                child += heap[child + 1] < heap[child]
            if heap[child] >= key:
                break
            heap[place], place = heap[child], child
        heap[place] = key
    return _value_of(heap[0])


@leaf
def _drain(heap: Array, columns: Array, values: Array) -> None:
    """Empty the heap. An empty place gets the value 0."""
    for place, key in enumerate(heap):
        if key != _NO_KEY:
            columns[place], values[place], heap[place] = _column_of(key), _value_of(key), _NO_KEY


@kernel
def mark_largest(matrix: Rows, k: int) -> Array:
    """Which entries are among the `k` largest of their row, and not 0."""
    starts, columns, values = matrix
    kept, heap = values.astype(np.bool_), np.empty(k, np.int64)
    for row in range(len(starts) - 1):
        if starts[row + 1] - starts[row] > k:
            heap[:], lowest = _NO_KEY, np.float32(-np.inf)
            for entry in range(starts[row], starts[row + 1]):
                if values[entry] >= lowest and kept[entry]:
                    lowest = _offer(heap, values[entry], columns[entry])
            for entry in range(starts[row], starts[row + 1]):
                kept[entry] &= _key(values[entry], columns[entry]) >= heap[0]
    return kept


@leaf
def _add_up_row(left: Rows, right: Rows, row: int, sums: Array, is_touched: Array, touched: Array) -> int:
    """Put a row of the product into `sums`, and its columns into `touched`. Returns their number."""
    (starts, middles, weights), (right_starts, columns, values), count = left, right, np.uint64(0)
    for entry in range(starts[row], starts[row + 1]):
        middle, weight = middles[entry], weights[entry]
        for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
            column = np.uint64(columns[other])  # unsigned, so that Numba does not test for a negative index
            sums[column] += weight * values[other]
            touched[count] = column
            count += np.uint64(not is_touched[column])
            is_touched[column] = True
    return int(count)


@kernel
def summarize_product(left: Rows, right: Rows, left_out: Rows, factors: Array, k: int) -> tuple[Array, Array, Array]:
    """For each row of `left @ right` without the cells of `left_out`: the `k` largest of its entries times `factors`.

    Returns their columns and values, and three sums: of the whole row, of the rest, and of the rest's fourth powers.
    """
    num_rows, num_columns = len(left[0]) - 1, len(factors)
    sums, is_touched = np.zeros(num_columns, np.float32), np.zeros(num_columns, np.bool_)
    touched, heap = np.empty(num_columns + 1, np.uint32), np.full(k, _NO_KEY)
    best_columns, best_values = np.zeros((num_rows, k), np.int32), np.zeros((num_rows, k), np.float32)
    totals = np.zeros((3, num_rows), np.float32)
    for row in range(num_rows):
        count = _add_up_row(left, right, row, sums, is_touched, touched)
        left_out_sum, rest_sum, fourth_powers, lowest = 0.0, 0.0, 0.0, np.float32(-np.inf)
        for entry in range(left_out[0][row], left_out[0][row + 1]):
            left_out_sum += sums[left_out[1][entry]]
            sums[left_out[1][entry]] = 0
        for place in range(count):
            column = touched[place]
            value, sums[column], is_touched[column] = sums[column], 0, False
            rest_sum += value
            fourth_powers += (value * value) * (value * value)
            value *= np.float32(factors[column])
            if value >= lowest and value != 0:
                lowest = _offer(heap, value, column)
        _drain(heap, best_columns[row], best_values[row])
        totals[0, row], totals[1, row], totals[2, row] = left_out_sum + rest_sum, rest_sum, fourth_powers
    return best_columns, best_values, totals


@kernel
def product_at(left: Rows, right: Rows, exponent: int, cells: Rows, num_columns: int) -> Array:
    """`left @ right` in the given cells, with the entries of `right` raised to the power 0, 1 or 2."""
    (starts, middles, weights), (right_starts, columns, values), (cell_starts, cell_columns, _) = left, right, cells
    sums, result = np.zeros(num_columns, np.float32), np.empty(len(cell_columns), np.float32)
    for row in range(len(starts) - 1):
        for cell in range(cell_starts[row], cell_starts[row + 1]):
            sums[cell_columns[cell]] = 0  # what earlier rows have left in the other columns is never read
        for entry in range(starts[row], starts[row + 1]):
            middle, weight = middles[entry], weights[entry]
            for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
                value = values[other]
                value = value if exponent == 1 else value * value if exponent == 2 else np.float32(1)
                sums[np.uint64(columns[other])] += weight * value
        for cell in range(cell_starts[row], cell_starts[row + 1]):
            result[cell] = sums[cell_columns[cell]]
    return result


@kernel
def largest_in_rows(scores: Array, allowed: Array, k: int) -> tuple[Array, Array]:
    """The columns and values of each dense row's `k` largest among the `allowed` columns."""
    best_columns, best_values = np.zeros((len(scores), k), np.int32), np.zeros((len(scores), k), np.float32)
    heap = np.full(k, _NO_KEY)
    for row in range(len(scores)):
        values, lowest = scores[row], np.float32(-np.inf)
        for column in range(len(values)):
            if values[column] > lowest and allowed[column]:  # an equal one has a higher column
                lowest = _offer(heap, values[column], column)
        _drain(heap, best_columns[row], best_values[row])
    return best_columns, best_values
