"""Item-to-item matrices from a matrix of users by items."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, rows_of, scaled
from graphmill.runtime.usage import usable_cores

MAX_ITEMS_PER_USER = 1000  # in a product, whose cost grows with the square of this
PRODUCTS_AT_ONCE = 1 << 23
MAX_THREADS = 8
_TRANSITION_WINDOW = 5
_POWER_STEPS, _SPARE_DIRECTIONS = 5, 64


def power(values: Array, exponent: float) -> Array:
    """With 0 for 0, whatever the exponent."""
    result: Array = np.power(values, exponent, out=np.zeros(len(values), np.float32), where=values > 0)
    return result


def normalized(matrix: sparse.csr_array) -> sparse.csr_array:
    """Divided by the square roots of the users' and the items' degrees."""
    return scaled(matrix, power(matrix.sum(1), -0.5), power(matrix.sum(0), -0.5))


def strongest(left: sparse.csr_array, right: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row of `left.T @ right`, without the diagonal. The whole product never exists."""
    by_item, right = keep_largest(left, MAX_ITEMS_PER_USER).T.tocsr(), keep_largest(right, MAX_ITEMS_PER_USER)
    sizes = np.minimum(by_item.sign() @ np.diff(right.indptr).astype(np.float64), right.shape[1]).cumsum()
    starts = np.unique(sizes // PRODUCTS_AT_ONCE, return_index=True)[1]

    def block(span: tuple[int, int]) -> sparse.csr_array:
        product = by_item[slice(*span)] @ right
        product.data[product.indices == span[0] + rows_of(product)] = 0
        return keep_largest(product, k)

    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        return sparse.vstack(list(pool.map(block, pairwise([0, *starts[1:], by_item.shape[0]]))), "csr")


def cosines(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Each item's `k` highest cosines with the other columns."""
    unit = scaled(matrix, columns=power(matrix.power(2).sum(0), -0.5))
    return strongest(unit, unit, k)


def transitions(log: Interactions, k: int) -> sparse.csr_array:
    """For each item, those that its users took soon after it, and with less weight soon before."""
    order = np.lexsort((log.times, log.users))
    users, items, shape = log.users[order], log.items[order], (log.shape[1],) * 2
    counts = sparse.csr_array(shape, dtype=np.float32)
    for gap in range(1, _TRANSITION_WINDOW + 1):
        near = (users[:-gap] == users[gap:]) & (items[:-gap] != items[gap:])
        counts += sparse.csr_array(
            (np.full(near.sum(), 1 / gap, np.float32), (items[:-gap][near], items[gap:][near])), shape
        )
    counts = (counts + counts.T / 2).tocsr()
    return keep_largest(scaled(counts, power(counts.sum(1), -0.7), power(counts.sum(0), -0.2)), k)


def gram(left: sparse.csr_array, right: sparse.csr_array) -> Array:
    """`left.T @ right`, dense."""
    by_item, result = left.T.tocsr(), np.empty((left.shape[1], right.shape[1]), np.float32)
    step = max(1, PRODUCTS_AT_ONCE // max(1, right.shape[1]))
    for start in range(0, len(result), step):
        result[start : start + step] = (by_item[start : start + step] @ right).toarray()
    return result


def ease_penalty(products: Array, factor: float) -> float:
    """A penalty that suits the log's size."""
    return factor * float(np.sqrt(max(1, products.trace() / max(1, np.count_nonzero(products.diagonal())))))


def ease(products: Array, penalty: float, targets: Array | None = None) -> Array:
    """The ridge regression of each item on all others (Steck 2019), from the Gram matrix `products`.

    `targets` is the product with other values to predict, such as only the recent ones.
    """
    from scipy.linalg import inv

    inverse = products.copy()
    inverse[np.diag_indices_from(inverse)] += penalty
    inverse = inv(inverse.T, overwrite_a=True, check_finite=False).T if len(inverse) else inverse
    if targets is None:
        inverse /= -inverse.diagonal().copy()
        weights: Array = inverse
    else:
        weights = inverse @ targets
        weights -= inverse * (weights.diagonal() / inverse.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


def singular_vectors(matrix: sparse.csr_array, rank: int, seed: int) -> Array:
    """The top right singular vectors as columns, by randomized subspace iteration.

    Only the items' side is ever dense, and it is made orthogonal through its small Gram matrix.
    """
    width = min(rank + _SPARE_DIRECTIONS, *matrix.shape)
    step = max(1, 2 * PRODUCTS_AT_ONCE // max(1, width))
    blocks = [matrix[start : start + step] for start in range(0, matrix.shape[0], step)]
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)

    def spread(columns: Array) -> Array:
        return np.asarray(sum((block.T @ (block @ columns) for block in blocks), np.zeros_like(columns)))

    def multiply(columns: Array) -> Array:
        return np.hstack(list(pool.map(spread, map(np.ascontiguousarray, np.array_split(columns, threads, 1)))))

    with ThreadPoolExecutor(threads := min(usable_cores(), MAX_THREADS)) as pool:
        for _ in range(_POWER_STEPS):
            basis = multiply(basis)
            values, turn = np.linalg.eigh((basis.T @ basis).astype(np.float64))
            kept = values > 1e-6 * values.max(initial=0)
            basis = basis @ (turn[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        _, turn = np.linalg.eigh((basis.T @ multiply(basis)).astype(np.float64))
    return basis @ turn[:, ::-1][:, :rank].astype(np.float32)
