"""Item-to-item matrices from a matrix of users by items."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.products import strongest_in_rows
from graphmill.runtime.sparse import as_rows, batch_starts, keep_largest, kernels_for, scaled
from graphmill.runtime.usage import usable_cores

MAX_ITEMS_PER_USER = 1000  # in a product, whose cost grows with the square of this
PRODUCTS_AT_ONCE = 1 << 23
MAX_THREADS = 8
_POWER_STEPS, _SPARE_DIRECTIONS = 5, 64


def power(values: Array, exponent: float) -> Array:
    """With 0 for 0, whatever the exponent."""
    result: Array = np.power(values, exponent, out=np.zeros(len(values), np.float32), where=values > 0)
    return result


def normalized(matrix: sparse.csr_array, degrees: Array, item_power: float = 0) -> sparse.csr_array:
    """Divided by the square roots of the users' and the items' degrees, and multiplied by a power of the items'."""
    return scaled(matrix, power(matrix.sum(1), -0.5), power(degrees, item_power - 0.5))


def strongest(left: sparse.csr_array, right: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row of `left.T @ right`, without the diagonal. The whole product never exists."""
    by_item = keep_largest(left, MAX_ITEMS_PER_USER).T.tocsr()
    return pruned_product(by_item, keep_largest(right, MAX_ITEMS_PER_USER), k)


def pruned_product(by_item: sparse.csr_array, right: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row of `by_item @ right`, without the diagonal, a block of rows at a time."""
    # A row of the product has at most the entries of the rows of `right` that it adds up.
    row_sizes = np.minimum(by_item.sign() @ np.diff(right.indptr).astype(np.float64), right.shape[1])
    cuts = batch_starts(row_sizes, PRODUCTS_AT_ONCE)[1:].tolist()

    def block(start: int, stop: int) -> sparse.csr_array:
        return strongest_in_rows(by_item[start:stop], right, k, start)

    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        blocks = list(pool.map(block, [0, *cuts], [*cuts, by_item.shape[0]]))
    return sparse.vstack(blocks, "csr")


def cosines(matrix: sparse.csr_array, k: int, squared_norms: Array | None = None) -> sparse.csr_array:
    """Each item's `k` highest cosines with the other columns."""
    unit = scaled(matrix, columns=power(matrix.power(2).sum(0) if squared_norms is None else squared_norms, -0.5))
    return strongest(unit, unit, k)


def gram(left: sparse.csr_array, right: sparse.csr_array) -> Array:
    """`left.T @ right`, dense."""
    by_item, result = left.T.tocsr(), np.zeros((left.shape[1], right.shape[1]), np.float32)
    if kernels := kernels_for(result.shape, left.data, right.data):
        kernels.add_product(as_rows(by_item), as_rows(right), result)
        return result
    step = max(1, PRODUCTS_AT_ONCE // max(1, right.shape[1]))
    for start in range(0, len(result), step):
        result[start : start + step] = (by_item[start : start + step] @ right).toarray()
    return result


def ease_penalty(products: Array, factor: float) -> float:
    """`factor` times the root of the mean of the diagonal, among the items that have users."""
    mean_degree = products.trace() / max(1, np.count_nonzero(products.diagonal()))
    return factor * float(np.sqrt(max(1, mean_degree)))


def ease(products: Array, penalty: float, targets: Array | None = None) -> Array:
    """The ridge regression of each item on all others (Steck 2019), from the Gram matrix `products`.

    `targets` is the product with other values to predict, such as only the recent ones.
    """
    from scipy.linalg import inv

    inverse = products.copy()
    inverse[np.diag_indices_from(inverse)] += penalty
    if len(inverse):
        inverse = inv(inverse.T, overwrite_a=True, check_finite=False).T  # in place only in Fortran's order
    # From each item's regression, a multiple of its column of the inverse is taken, so that its own weight is 0.
    if targets is None:
        inverse /= -inverse.diagonal().copy()
        weights: Array = inverse
    else:
        weights = inverse @ targets
        weights -= inverse * (weights.diagonal() / inverse.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


def times_own_transpose(matrix: sparse.csr_array, columns: Array, threads: int) -> Array:
    """`matrix.T @ matrix @ columns`. Only the columns' side is ever dense."""
    step = max(1, 2 * PRODUCTS_AT_ONCE // max(1, columns.shape[1]))

    def multiply(some: Array) -> Array:
        some = np.ascontiguousarray(some)
        total = np.zeros_like(some)
        if kernels := kernels_for(matrix.shape, matrix.data, some):
            kernels.add_times_own_transpose(as_rows(matrix), some, total)
            return total
        for start in range(0, matrix.shape[0], step):
            block = matrix[start : start + step]
            total += block.T @ (block @ some)
        return total

    with ThreadPoolExecutor(threads := min(threads, MAX_THREADS)) as pool:
        return np.hstack(list(pool.map(multiply, np.array_split(columns, threads, 1))))


def singular_vectors(multiply: Callable[[Array], Array], shape: tuple[int, int], rank: int, seed: int) -> Array:
    """A matrix's top right singular vectors as columns, by randomized subspace iteration.

    `multiply` is its `times_own_transpose`. The basis is made orthogonal through its small Gram matrix.
    """
    width = min(rank + _SPARE_DIRECTIONS, *shape)
    basis = np.random.default_rng(seed).standard_normal((shape[1], width), np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(multiply(basis))
    # The basis is rotated onto the singular vectors within its span. `eigh` gives the smallest first.
    _, rotation = np.linalg.eigh((basis.T @ multiply(basis)).astype(np.float64))
    largest = rotation[:, ::-1][:, :rank]
    return basis @ largest.astype(np.float32)


def _orthonormal(columns: Array) -> Array:
    """A basis of their span, without the directions that are only rounding errors."""
    values, vectors = np.linalg.eigh((columns.T @ columns).astype(np.float64))
    kept = values > 1e-6 * values.max(initial=0)
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    basis: Array = columns @ whitening.astype(np.float32)
    return basis
