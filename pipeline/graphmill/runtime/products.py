"""Products of sparse matrices, of which only each row's largest entries and some cells are wanted.

A large product is never stored: a kernel adds up one row at a time. The plain forms here give the same result for a few
rows, or where Numba is not installed, and are what the kernels are tested against.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, pair_keys, sorted_distinct, split_keys
from graphmill.runtime.sparse import (
    as_rows,
    from_places,
    keep_largest,
    kernels_for,
    keys_of,
    largest_in_rows,
    rows_of,
    scaled,
    with_data,
    without,
)


def strongest_in_rows(left: sparse.csr_array, right: sparse.csr_array, k: int, first_row: int) -> sparse.csr_array:
    """The `k` largest entries in each row of `left @ right`, which are rows of a matrix without its diagonal."""
    assert left.shape[1] == right.shape[0]  # a kernel checks no index
    num_rows, num_columns = left.shape[0], right.shape[1]
    if kernels := kernels_for((left.nnz, num_columns), left.data, right.data):
        columns, values = kernels.strongest_in_rows(as_rows(left), as_rows(right), num_columns, k, first_row)
        return from_places(columns, values, num_columns)
    rows = np.arange(max(min(num_rows, num_columns - first_row), 0))
    return keep_largest(without(left @ right, rows, first_row + rows), k)


class Columns(NamedTuple):
    """Some of all items, as the columns of a dense matrix."""

    items: Array  # ascending
    places: Array  # of every item among those, or -1

    @classmethod
    def of(cls, items: Array, num_items: int) -> "Columns":
        places = np.full(num_items, -1, np.int32)
        places[items] = np.arange(len(items))
        return cls(items.astype(np.int32), places)

    def select(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """`matrix[:, items]`, in a time that does not grow with the number of all items."""
        places = self.places[matrix.indices]
        kept = np.flatnonzero(places >= 0)
        indptr = np.searchsorted(kept, matrix.indptr).astype(np.int32)
        return sparse.csr_array((matrix.data[kept], places[kept], indptr), (matrix.shape[0], len(self.items)))


@dataclass(frozen=True, eq=False)
class Product:
    """Scores of users for items, `left @ right`. Each user's `depth` best items become candidates."""

    left: sparse.csr_array
    right: Any  # sparse, or else dense with `columns`
    depth: int = 0
    columns: Columns | None = None
    exponent: int = 1  # of a sparse `right`'s entries: 0, 1 or 2
    factors: Array | None = None  # on a sparse `right`'s columns, only for choosing the best


class Scores(NamedTuple):
    """Of one product. The sums are by user, and are made only for a product with a depth."""

    values: Array  # of each candidate
    own_sums: Array  # over the user's own items
    new_sums: Array  # over all the others
    new_fourth_powers: Array


def score_candidates(
    products: Sequence[Product], own: sparse.csr_array, allowed: Array, proposed: Array
) -> tuple[Array, list[Scores]]:
    """The candidates as sorted `pair_keys` of a user and an item, and their scores in each product.

    They are each product's best among the `allowed` items that the user does not `own`, and the `proposed` keys.
    """
    num_users, num_items = own.shape
    for each in products:  # the kernel checks no index
        width = len(each.columns.items) if each.columns else num_items
        assert (each.left.shape, each.right.shape[1]) == ((num_users, each.right.shape[0]), width)
    assert len(allowed) == num_items
    if kernels_for(own.shape, *(each.left.data for each in products), *(each.right for each in products)):
        return _in_kernel(products, own, allowed, np.sort(proposed))
    wholes = [(_DenseProduct if each.columns else _SparseProduct)(each, own) for each in products]
    keys = sorted_distinct(np.concatenate([proposed, *(each.best(allowed) for each in wholes)]))
    return keys, [each.scores(keys) for each in wholes]


def _in_kernel(
    products: Sequence[Product], own: sparse.csr_array, allowed: Array, proposed: Array
) -> tuple[Array, list[Scores]]:
    from graphmill.runtime import candidate_kernel

    sparse_ones = [each for each in products if not each.columns]
    dense_ones = [each for each in products if each.columns]
    keys, values, sums = candidate_kernel.run(
        [(as_rows(each.left), as_rows(each.right), each.depth, each.exponent, each.factors) for each in sparse_ones],
        [(as_rows(each.left), each.right, each.depth, *each.columns) for each in dense_ones if each.columns],
        as_rows(own),
        allowed,
        proposed,
    )
    scores = {each: Scores(values[place], *sums[place]) for place, each in enumerate([*sparse_ones, *dense_ones])}
    return keys, [scores[each] for each in products]


class _SparseProduct:
    def __init__(self, product: Product, own: sparse.csr_array) -> None:
        left, right = product.left, product.right
        if product.exponent != 1:
            used = np.unique(left.indices)
            rows = right[used]
            left, right = left[:, used], with_data(rows, rows.data**product.exponent)
        self._product, self._whole = product, left @ right
        self._own = self._whole.multiply(with_data(own, np.ones(own.nnz)))
        self._new = self._whole - self._own

    def best(self, allowed: Array) -> Array:
        if not self._product.depth:
            return np.empty(0, np.int64)
        ranked = scaled(scaled(self._new, columns=self._product.factors), columns=allowed)
        return keys_of(keep_largest(ranked, self._product.depth))

    def scores(self, keys: Array) -> Scores:
        whole = self._whole.sorted_indices()
        cells = np.append(keys_of(whole), np.iinfo(np.int64).max)
        places = np.searchsorted(cells, keys)
        values = np.where(cells[places] == keys, np.append(whole.data, np.float32(0))[places], 0)
        fourth_powers = with_data(self._new, np.square(np.square(self._new.data)))
        return Scores(values, self._own.sum(1), self._new.sum(1), fourth_powers.sum(1))


class _DenseProduct:
    def __init__(self, product: Product, own: sparse.csr_array) -> None:
        assert product.columns
        self._depth, self._columns, self._whole = product.depth, product.columns, product.left @ product.right
        cells = self._columns.select(own)
        self._own_sums = np.bincount(rows_of(cells), self._whole[rows_of(cells), cells.indices], own.shape[0])
        self._new = self._whole.copy()
        self._new[rows_of(cells), cells.indices] = 0

    def best(self, allowed: Array) -> Array:
        if not self._depth:
            return np.empty(0, np.int64)
        best = largest_in_rows(self._new, allowed[self._columns.items], self._depth)
        return pair_keys(rows_of(best), self._columns.items[best.indices])

    def scores(self, keys: Array) -> Scores:
        users, items = split_keys(keys)
        places, values = self._columns.places[items], np.zeros(len(keys), np.float32)
        values[places >= 0] = self._whole[users[places >= 0], places[places >= 0]]
        squares = np.square(self._new)
        return Scores(values, self._own_sums.astype(np.float32), self._new.sum(1), np.vecdot(squares, squares))
