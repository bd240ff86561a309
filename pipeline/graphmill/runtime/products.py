"""Products of sparse matrices, of which only the largest entries and some cells are wanted."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import as_rows, from_places, keep_largest, kernels_for, keys_of, scaled, with_data


class Summary(NamedTuple):
    """Of each row of a product. Its `rest` is what is not left out."""

    best: sparse.csr_array
    sums: Array
    rest_sums: Array
    rest_fourth_powers: Array


class Product:
    """`left @ right`, with the entries of `right` raised to the power 0, 1 or 2. A large one is never stored."""

    def __init__(self, left: sparse.csr_array, right: sparse.csr_array, exponent: int = 1) -> None:
        assert left.shape[1] == right.shape[0]  # a kernel checks no index
        self._left, self._right, self._exponent = left, right, exponent
        self._shape = left.shape[0], right.shape[1]
        self._kernels = kernels_for(self._shape, left.data, right.data)
        if not self._kernels:
            self._whole = _multiply(left, right, exponent)

    def summarize(self, left_out: sparse.csr_array, factors: Array, k: int) -> Summary:
        """The best are the `k` largest of the rest, after each column is multiplied by its factor. For the power 1."""
        assert self._exponent == 1
        assert left_out.shape == (self._shape[0], len(factors)) == self._shape
        if self._kernels:
            matrices = map(as_rows, (self._left, self._right, left_out))
            columns, values, sums = self._kernels.summarize_product(*matrices, factors, k)
            return Summary(from_places(columns, values, len(factors)), *sums)
        rest = self._whole - self._whole.multiply(_ones_at(left_out))
        fourth_powers = with_data(rest, np.square(np.square(rest.data))).sum(1)
        return Summary(keep_largest(scaled(rest, columns=factors), k), self._whole.sum(1), rest.sum(1), fourth_powers)

    def at(self, cells: sparse.csr_array) -> Array:
        """A value for each stored cell. Their columns ascend within a row."""
        assert cells.shape == self._shape
        if self._kernels:
            matrices = as_rows(self._left), as_rows(self._right)
            return np.asarray(self._kernels.product_at(*matrices, self._exponent, as_rows(cells), cells.shape[1]))
        shared, values = self._whole.multiply(_ones_at(cells)), np.zeros(cells.nnz, np.float32)
        values[np.searchsorted(keys_of(cells), keys_of(shared))] = shared.data
        return values


def _multiply(left: sparse.csr_array, right: sparse.csr_array, exponent: int) -> sparse.csr_array:
    if exponent == 1:
        return left @ right
    used = np.unique(left.indices)
    rows = right[used]
    return left[:, used] @ with_data(rows, rows.data**exponent)


def _ones_at(cells: sparse.csr_array) -> sparse.csr_array:
    return with_data(cells, np.ones(cells.nnz, np.float32))
