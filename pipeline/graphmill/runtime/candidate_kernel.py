"""One kernel makes a user's candidates from all products, and scores them in each. `products.py` has its plain form.

An item gets a **slot** when a user's work first meets it, and the user's own items get the first ones. Each sparse
product adds up its scores in a row of slots, which is short enough to stay in the cache whatever the catalogue's size.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from graphmill.runtime.arrays import Array, split_keys
from graphmill.runtime.compiler import kernel, leaf, vectorized
from graphmill.runtime.heaps import NO_KEY, column_of, offer, value_of
from graphmill.runtime.sparse_kernels import Rows, add_multiple

SparseProduct = tuple[Rows, Rows, int, int, Any]  # left, right, depth, exponent, and the factors if there are any
DenseProduct = tuple[Rows, Array, int, Array, Array]  # left, right, depth, the columns' items and each item's column

_NO_INDICES, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)
_NO_ROWS = _NO_INDICES, _NO_INDICES, _NO_VALUES
_GUESS_MARGIN = 0.6


class _Slots(NamedTuple):
    """Slot 0 stands for none."""

    of_items: Array
    items: Array
    is_candidate: Array
    sums: Array  # a row for each sparse product


def run(
    sparse: Sequence[SparseProduct], dense: Sequence[DenseProduct], own: Rows, allowed: Array, proposed: Array
) -> tuple[Array, Array, Array]:
    """Returns the candidates' keys, and for each product its values for those and its three sums by user."""
    num_users, num_slots, num_products = len(own[0]) - 1, len(allowed) + 1, len(sparse) + len(dense)
    sparse_list = _list_like((_NO_ROWS, _NO_ROWS, 0, 0, _NO_VALUES))
    for left, right, depth, exponent, factors in sparse:
        factors = _NO_VALUES if factors is None else _typed(factors, np.float32)
        _append(sparse_list, (_typed_rows(left), _typed_rows(right), int(depth), exponent, factors))
    dense_list = _list_like((_NO_ROWS, _NO_VALUES.reshape(0, 0), 0, _NO_INDICES, _NO_INDICES))
    for left, matrix, depth, items, places in dense:
        _append(dense_list, (_typed_rows(left), _typed(matrix, np.float32), int(depth), items, places))

    # NumPy's zeros take no memory until they are used, and most slots never are.
    slots = _Slots(
        np.zeros(num_slots, np.uint32),
        np.zeros(num_slots, np.uint32),
        np.zeros(num_slots, bool),
        np.zeros((len(sparse), num_slots), np.float32),
    )
    dense_rows = np.empty((len(dense), max((len(each[3]) for each in dense), default=0)), np.float32)
    depths = [min(each[2], len(allowed)) for each in (*sparse, *dense)]
    most = len(proposed) + num_users * sum(depths)
    keys, values = np.empty(most, np.int64), np.empty((num_products, most), np.float32)
    sums, heap = np.zeros((num_products, 3, num_users), np.float32), np.empty(max(depths, default=0), np.int64)
    users, items = split_keys(proposed)
    others = np.searchsorted(users, np.arange(num_users + 1)), items
    given = sparse_list, dense_list, _typed_rows(own), _typed(allowed, bool), others
    count = _score_users(*given, slots, dense_rows, heap, keys, values, sums)
    return keys[:count], values[:, :count], sums


def _typed(array: Array, dtype: Any) -> Array:
    """A list's entries must all have one type in Numba."""
    return np.require(array, dtype, ["C", "W", "E"])


def _typed_rows(rows: Rows) -> Rows:
    assert rows[0][-1] < 2**31
    return _typed(rows[0], np.int32), _typed(rows[1], np.int32), _typed(rows[2], np.float32)


@kernel
def _list_like(example: Any) -> Any:
    """An empty one. The list's own methods would be compiled anew in each process."""
    result = List()
    result.append(example)
    result.pop()
    return result


@kernel
def _append(entries: Any, entry: Any) -> None:
    entries.append(entry)


@leaf
def _slot_of(slots: _Slots, item: np.uint64, count: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The item's slot, and the number of slots that are then in use. A branch here would often be guessed wrong."""
    slot = np.uint64(slots.of_items[item])
    count += np.uint64(slot == 0)
    slot = count if slot == 0 else slot
    slots.of_items[item], slots.items[slot] = slot, item
    return slot, count


@leaf
def _add_sparse(product: SparseProduct, user: int, slots: _Slots, sums: Array, count: np.uint64) -> np.uint64:
    (starts, middles, weights), (right_starts, columns, values), _, exponent, _ = product
    for entry in range(starts[user], starts[user + 1]):
        middle, weight = middles[entry], weights[entry]
        for other in range(np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])):
            value = values[other]
            value = value if exponent == 1 else value * value if exponent == 2 else np.float32(1)
            slot, count = _slot_of(slots, np.uint64(columns[other]), count)
            sums[slot] += weight * value
    return count


@vectorized
def _sums_of(values: Array) -> tuple[np.float32, np.float32]:
    """That of the values, and that of their fourth powers."""
    total = fourth_powers = np.float32(0)
    for place in range(len(values)):
        square = values[place] * values[place]
        total += values[place]
        fourth_powers += square * square
    return total, fourth_powers


@leaf
def _offer_above(
    heap: Array, floor: np.float32, values: Array, items: Array, allowed: Array, factors: Array, with_zeros: bool
) -> None:
    heap[:], lowest = NO_KEY, floor
    for place in range(len(values)):
        value = values[place] * factors[items[place]] if len(factors) else values[place]
        if value >= lowest and (with_zeros or value != 0) and allowed[items[place]]:
            lowest = max(floor, offer(heap, value, items[place]))


@leaf
def _find_best(
    heap: Array,
    values: Array,
    items: Array,
    allowed: Array,
    factors: Array,
    with_zeros: bool,
    size: float,
    ratio: float,
) -> float:
    """Fill the heap, and return its lowest value over the `size` of the values.

    Most of the time would go to entries that enter the heap and leave it again. So a first try takes only those near
    the lowest value that the last user's `ratio` suggests.
    """
    floor = np.float32(_GUESS_MARGIN * ratio * size)
    if floor > 0:
        _offer_above(heap, floor, values, items, allowed, factors, with_zeros)
    if not floor > 0 or heap[0] == NO_KEY:
        _offer_above(heap, np.float32(-np.inf), values, items, allowed, factors, with_zeros)
    return float(value_of(heap[0])) / size if heap[0] != NO_KEY and size > 0 else 0.0


@leaf
def _propose(item: int, slots: _Slots, count: np.uint64, keys: Array, end: int) -> tuple[np.uint64, int]:
    """Append the item to `keys[:end]`, unless it is a candidate already."""
    slot, count = _slot_of(slots, np.uint64(item), count)
    if not slots.is_candidate[slot]:
        slots.is_candidate[slot], keys[end] = True, item
        end += 1
    return count, end


@leaf
def _propose_heap(heap: Array, slots: _Slots, count: np.uint64, keys: Array, end: int) -> tuple[np.uint64, int]:
    for key in heap:
        if key != NO_KEY and value_of(key) != 0:
            count, end = _propose(column_of(key), slots, count, keys, end)
    return count, end


@leaf
def _add_dense(product: DenseProduct, user: int, row: Array) -> None:
    (starts, middles, weights), matrix = product[:2]
    row[:] = 0
    for entry in range(starts[user], starts[user + 1]):
        add_multiple(row, weights[entry], matrix[middles[entry]])


@kernel
def _score_users(
    sparse: Sequence[SparseProduct],
    dense: Sequence[DenseProduct],
    own: Rows,
    allowed: Array,
    proposed: tuple[Array, Array],
    slots: _Slots,
    dense_rows: Array,
    heap: Array,
    keys: Array,
    values: Array,
    sums: Array,
) -> int:
    """Fills `keys`, `values` and `sums`, and returns the number of candidates."""
    ratios, own_scores, end = np.zeros(len(values)), np.empty(dense_rows.shape[1], np.float32), 0
    for user in range(len(own[0]) - 1):
        start, count, own_items = end, np.uint64(0), own[1][own[0][user] : own[0][user + 1]]
        for item in own_items:
            _, count = _slot_of(slots, np.uint64(item), count)
        first_new = int(count) + 1

        for number, product in enumerate(sparse):
            row, depth, factors = slots.sums[number], product[2], product[4]
            count = _add_sparse(product, user, slots, row, count)
            if depth:
                new, items = row[first_new : int(count) + 1], slots.items[first_new : int(count) + 1].view(np.int32)
                sums[number, 0, user] = _sums_of(row[1:first_new])[0]
                sums[number, 1, user], sums[number, 2, user] = _sums_of(new)
                best, size = heap[:depth], sums[number, 2, user] ** 0.25
                ratios[number] = _find_best(best, new, items, allowed, factors, False, size, ratios[number])
                count, end = _propose_heap(best, slots, count, keys, end)

        for place, dense_product in enumerate(dense):
            depth, items, columns = dense_product[2:]
            number, row = len(sparse) + place, dense_rows[place, : len(items)]
            _add_dense(dense_product, user, row)
            if depth:
                for item in own_items:  # which count as 0 while the best are found
                    if columns[item] >= 0:
                        own_scores[columns[item]], row[columns[item]] = row[columns[item]], 0
                sums[number, 1, user], sums[number, 2, user] = _sums_of(row)
                best, size = heap[:depth], sums[number, 2, user] ** 0.25
                ratios[number] = _find_best(best, row, items, allowed, own_scores[:0], True, size, ratios[number])
                count, end = _propose_heap(best, slots, count, keys, end)
                for item in own_items:
                    if columns[item] >= 0:
                        row[columns[item]] = own_scores[columns[item]]
                        sums[number, 0, user] += row[columns[item]]

        for item in proposed[1][proposed[0][user] : proposed[0][user + 1]]:
            count, end = _propose(item, slots, count, keys, end)
        keys[start:end].sort()
        for number in range(len(sparse)):
            for candidate in range(start, end):
                values[number, candidate] = slots.sums[number, slots.of_items[keys[candidate]]]
            slots.sums[number, : int(count) + 1] = 0
        for place, dense_product in enumerate(dense):
            for candidate in range(start, end):
                column = dense_product[4][keys[candidate]]
                values[len(sparse) + place, candidate] = dense_rows[place, column] if column >= 0 else 0
        for candidate in range(start, end):
            keys[candidate] |= user << 32
        for slot in range(1, int(count) + 1):
            slots.of_items[slots.items[slot]], slots.is_candidate[slot] = 0, False
    return end
