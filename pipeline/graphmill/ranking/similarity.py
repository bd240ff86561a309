"""Item-to-item matrices from a matrix of users by items."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import batch_starts, keep_largest, scaled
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
    by_item = keep_largest(left, MAX_ITEMS_PER_USER).T.tocsr()
    return pruned_product(by_item, keep_largest(right, MAX_ITEMS_PER_USER), k)


def pruned_product(by_item: sparse.csr_array, right: sparse.csr_array, k: int) -> sparse.csr_array:
    """The `k` largest entries of each row of `by_item @ right`, without the diagonal, a block of rows at a time."""
    # A row of the product has at most the entries of the rows of `right` that it adds up.
    row_sizes = np.minimum(by_item.sign() @ np.diff(right.indptr).astype(np.float64), right.shape[1])
    cuts = batch_starts(row_sizes, PRODUCTS_AT_ONCE)[1:].tolist()
    everything = np.ones(right.shape[1], bool)

    def block(start: int, stop: int) -> sparse.csr_array:
        diagonal = sparse.eye_array(stop - start, right.shape[1], k=start, dtype=np.float32, format="csr")
        return Product(by_item[start:stop], right).summarize(diagonal, everything, k).best

    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        blocks = list(pool.map(block, [0, *cuts], [*cuts, by_item.shape[0]]))
    return sparse.vstack(blocks, "csr")


def cosines(matrix: sparse.csr_array, k: int, squared_norms: Array | None = None) -> sparse.csr_array:
    """Each item's `k` highest cosines with the other columns."""
    unit = scaled(matrix, columns=power(matrix.power(2).sum(0) if squared_norms is None else squared_norms, -0.5))
    return strongest(unit, unit, k)


def transitions(log: Interactions, k: int) -> sparse.csr_array:
    """For each item, those that its users took soon after it, and with less weight soon before."""
    order = np.lexsort((log.times, log.users))
    users, items, votes = log.users[order], log.items[order], log.votes[order]
    counts = sparse.csr_array((log.shape[1], log.shape[1]), dtype=np.float32)
    for gap in range(1, _TRANSITION_WINDOW + 1):
        # Two different items that one user took `gap` events apart count 1 / gap, times the lower of their votes.
        earlier, later = items[:-gap], items[gap:]
        counted = (users[:-gap] == users[gap:]) & (earlier != later)
        weights = np.minimum(votes[:-gap], votes[gap:])[counted] / np.float32(gap)
        counts += sparse.csr_array((weights, (earlier[counted], later[counted])), counts.shape)
    counts = (counts + counts.T / 2).tocsr()
    damped = scaled(counts, power(counts.sum(1), -0.7), power(counts.sum(0), -0.2))  # or popular items would lead
    return keep_largest(damped, k)


def gram(left: sparse.csr_array, right: sparse.csr_array) -> Array:
    """`left.T @ right`, dense."""
    by_item = left.T.tocsr()
    result = np.empty((left.shape[1], right.shape[1]), np.float32)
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


def singular_vectors(matrix: sparse.csr_array, rank: int, seed: int) -> Array:
    """The top right singular vectors as columns, by randomized subspace iteration.

    Only the items' side is ever dense, and it is made orthogonal through its small Gram matrix.
    """
    width = min(rank + _SPARE_DIRECTIONS, *matrix.shape)
    step = max(1, 2 * PRODUCTS_AT_ONCE // max(1, width))
    blocks = [matrix[start : start + step] for start in range(0, matrix.shape[0], step)]
    threads = min(usable_cores(), MAX_THREADS)

    def multiply(columns: Array) -> Array:
        """`matrix.T @ matrix @ columns`, a block of users at a time."""
        columns = np.ascontiguousarray(columns)
        total = np.zeros_like(columns)
        for block in blocks:
            total += block.T @ (block @ columns)
        return total

    def multiply_in_threads(columns: Array) -> Array:
        with ThreadPoolExecutor(threads) as pool:
            return np.hstack(list(pool.map(multiply, np.array_split(columns, threads, 1))))

    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(_POWER_STEPS):
        basis = multiply_in_threads(basis)
        basis = _orthonormal(basis)
    # The basis is rotated onto the singular vectors within its span. `eigh` gives the smallest first.
    _, rotation = np.linalg.eigh((basis.T @ multiply_in_threads(basis)).astype(np.float64))
    largest = rotation[:, ::-1][:, :rank]
    return basis @ largest.astype(np.float32)


def _orthonormal(columns: Array) -> Array:
    """A basis of their span, without the directions that are only rounding errors."""
    values, vectors = np.linalg.eigh((columns.T @ columns).astype(np.float64))
    kept = values > 1e-6 * values.max(initial=0)
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    basis: Array = columns @ whitening.astype(np.float32)
    return basis
