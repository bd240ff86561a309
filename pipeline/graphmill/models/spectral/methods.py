"""The two methods, from an adjacency matrix and a random key for each node. Each holds three tall matrices at most."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from graphmill.models.spectral.linalg import choose_algebra, principal_axes, random_signs
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import scaled

# ProNE's Gaussian filter with the paper's mu = 0.2 and theta = 0.5, cut after two Chebyshev terms, has the gain
# _PEAK - (_CENTRE - x)^2 at the eigenvalue x of the transition matrix. More terms gain no quality.
_CENTRE = 0.8
_PEAK = 2.246


def _transitions(matrix: sparse.csr_array) -> sparse.csr_array:
    return scaled(matrix, 1 / np.maximum(matrix.sum(1), 1e-30))


def fast_random_projection(matrix: sparse.csr_array, keys: Array, dim: int, weights: Sequence[float]) -> Array:
    """Average random vectors over 1, 2, 3... steps, and add up the steps' results at unit length."""
    on = choose_algebra(matrix, dim)
    steps, current = on.put_sparse(_transitions(matrix)), on.put(random_signs(keys, dim))
    spare, total = on.zeros_like(current), on.zeros_like(current)
    for number, weight in enumerate(weights):
        progress.report(number / len(weights), f"step {number + 1} of {len(weights)}")
        current, spare = on.multiply(steps, current, spare), current
        if weight:
            on.add_normalized(total, current, weight / max(weights))
    return np.asarray(on.get(on.normalize_rows(total)))


def prone(matrix: sparse.csr_array, keys: Array, dim: int, iterations: int) -> Array:
    """Factorize the edges' log-odds by a randomized SVD, and then filter the factors on the graph."""
    on, odds = choose_algebra(matrix, dim), _transitions(matrix)
    popularity = odds.sum(0).astype(np.float64) ** 0.75
    odds.data = np.log(
        np.maximum(odds.data, 1e-30) * popularity.sum() / np.maximum(popularity, 1e-30)[odds.indices]
    ).astype(np.float32)
    odds, transposed = on.put_sparse(odds), on.put_sparse(odds.T.tocsr())
    factors = on.zeros_like(basis := on.put(random_signs(keys, dim)))
    for number in range(iterations):
        progress.report(number / (iterations + 2), f"iteration {number + 1} of {iterations}")
        principal_axes(on, on.multiply(transposed, on.multiply(odds, basis, factors), basis), 0)
    on.normalize_rows(principal_axes(on, on.multiply(odds, basis, factors), 0.5))
    del odds, transposed

    progress.report(iterations / (iterations + 2), "filtering")
    identity = sparse.eye_array(len(keys), dtype=np.float32, format="csr")
    looped = matrix / np.float32(matrix.data.mean()) + identity
    shifted = on.put_sparse(np.float32(_CENTRE) * identity - _transitions(looped))
    on.multiply(shifted, on.multiply(shifted, factors, basis), factors, keep=-_PEAK)
    filtered = principal_axes(on, on.multiply(on.put_sparse(looped), factors, basis), 0.5)
    return np.asarray(on.get(on.normalize_rows(filtered)))
