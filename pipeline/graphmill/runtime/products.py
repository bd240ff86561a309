"""Products of sparse matrices, of which only each row's largest entries and some cells are wanted.

A large product is never stored: a kernel adds up one row at a time. The plain forms here give the same result for a few
rows, or where Numba is not installed, and are what the kernels are tested against.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array, is_among, pair_keys, sorted_distinct, split_keys
from graphmill.runtime.sparse import (
    as_rows,
    from_places,
    keep_largest,
    kernels_for,
    keys_of,
    mark_largest,
    ranges,
    rows_of,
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
    own_keys = np.sort(keys_of(own))
    wholes = [_DenseProduct(each, own) if each.columns else _SparseProduct(each, own_keys) for each in products]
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


def _cells_of(product: Product) -> tuple[Array, Array]:
    """The sorted keys of a sparse product's entries, and their values."""
    left, right = product.left, product.right
    if left.shape[0] == 1:
        return _cells_of_row(left, right, product.exponent)
    if product.exponent != 1:
        used = np.unique(left.indices)
        rows = right[used]
        left, right = left[:, used], with_data(rows, rows.data**product.exponent)
    whole = left @ right
    whole.sort_indices()
    return keys_of(whole), whole.data


def _cells_of_row(left: sparse.csr_array, right: sparse.csr_array, exponent: int) -> tuple[Array, Array]:
    """For one request. SciPy's product takes a time for each column, however few are used."""
    starts, stops = right.indptr[left.indices], right.indptr[left.indices + 1]
    entries = ranges(starts, stops)
    terms = (left.data.repeat(stops - starts) * right.data[entries] ** exponent).astype(np.float32)
    items, bits = split_keys(np.sort(pair_keys(right.indices[entries], terms.view(np.uint32))))
    firsts = np.flatnonzero(np.append(True, items[1:] != items[:-1])[: len(items)])
    return items[firsts], np.add.reduceat(bits.astype(np.uint32).view(np.float32), firsts)


class _SparseProduct:
    def __init__(self, product: Product, own_keys: Array) -> None:
        self._product, (self._keys, self._values) = product, _cells_of(product)
        users, self._items = split_keys(self._keys)
        self._starts = np.searchsorted(users, np.arange(product.left.shape[0] + 1))
        self._new = self._values.copy()
        self._new[np.searchsorted(self._keys, own_keys[is_among(own_keys, self._keys)])] = 0

    def best(self, allowed: Array) -> Array:
        if not (depth := self._product.depth):
            return np.empty(0, np.int64)
        ranked = self._new * allowed[self._items]
        if self._product.factors is not None:
            ranked *= self._product.factors[self._items]
        best: Array = self._keys[mark_largest((self._starts, self._items, ranked), depth)]
        return best

    def scores(self, keys: Array) -> Scores:
        places = np.searchsorted(self._keys, keys)
        values = np.where(np.append(self._keys, -1)[places] == keys, np.append(self._values, np.float32(0))[places], 0)
        sums, has_any = np.zeros((3, len(self._starts) - 1), np.float32), self._starts[1:] > self._starts[:-1]
        terms = self._values - self._new, self._new, np.square(np.square(self._new))
        sums[:, has_any] = np.add.reduceat(terms, self._starts[:-1][has_any], 1)
        return Scores(values, *sums)


class _DenseProduct:
    def __init__(self, product: Product, own: sparse.csr_array) -> None:
        assert product.columns
        self._depth, self._columns, self._whole = product.depth, product.columns, product.left @ product.right
        places = self._columns.places[own.indices]
        cells = rows_of(own)[places >= 0], places[places >= 0]
        self._own_sums = np.bincount(cells[0], self._whole[cells], own.shape[0])
        self._new = self._whole.copy()
        self._new[cells] = 0

    def best(self, allowed: Array) -> Array:
        if not self._depth:
            return np.empty(0, np.int64)
        scores = np.where(allowed[self._columns.items], self._new, -np.inf)
        depth = min(self._depth, scores.shape[1])
        best = np.argpartition(scores, -depth, axis=1)[:, -depth:] if depth else scores.astype(np.int64)
        values = np.take_along_axis(scores, best, 1)
        keys: Array = pair_keys(np.arange(len(best))[:, None], self._columns.items[best])[
            (values != 0) & (values > -np.inf)
        ]
        return keys

    def scores(self, keys: Array) -> Scores:
        users, items = split_keys(keys)
        places, values = self._columns.places[items], np.zeros(len(keys), np.float32)
        values[places >= 0] = self._whole[users[places >= 0], places[places >= 0]]
        squares = np.square(self._new)
        return Scores(values, self._own_sums.astype(np.float32), self._new.sum(1), np.vecdot(squares, squares))
