"""Vectors for nodes that have features and no edges: a ridge regression from features to the trained vectors."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from graphmill.dataset.features import Features
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import spread
from graphmill.store.outputs import NodeType

_RIDGE = 2.0  # a token that so many nodes have counts half
_ITERATIONS = 30
_MAX_EXAMPLES = 1_000_000  # on each rank
_CHUNK_ROWS = 1 << 16


def infer_vectors(
    features: Features,
    types: list[NodeType],
    trained: Array,
    mine: Callable[[Array], Array],
    read: Callable[[Array], Array],
    summed: Callable[[Array], Array],
    num_ranks: int = 1,
) -> Iterator[tuple[Array, Array]]:
    """Yield rows that are not `trained`, and their vectors. Every rank yields the same.

    `mine` picks this rank's share of some rows, and `read` gives their vectors. `summed` adds up over the ranks.
    """
    present = features.present
    for kind in types:
        rows = kind.first_row + np.flatnonzero(present[kind.first_row : kind.stop_row])
        known, unknown = rows[trained[rows]], rows[~trained[rows]]
        if not (len(known) and len(unknown)):
            continue
        known = known[spread(len(known), _MAX_EXAMPLES * num_ranks)]
        own = mine(known)
        vectors = read(own)
        mean = summed(vectors.sum(0, np.float64)) / len(known)
        weights = _solve(features.matrix[own], vectors - mean.astype(np.float32), summed)
        for start in range(0, len(unknown), _CHUNK_ROWS):
            some = unknown[start : start + _CHUNK_ROWS]
            yield some, (features.matrix[some] @ weights + mean).astype(np.float32)


def _solve(inputs: sparse.csr_array, targets: Array, summed: Callable[[Array], Array]) -> Array:
    """Preconditioned conjugate gradients on the normal equations, for all of the targets' columns at once."""
    diagonal = (summed(inputs.power(2).sum(0)) + _RIDGE)[:, None]
    residual = summed(inputs.T @ targets)
    weights, direction, size = np.zeros_like(residual), residual / diagonal, (residual**2 / diagonal).sum(0)
    for _ in range(_ITERATIONS):
        image = summed(inputs.T @ (inputs @ direction)) + _RIDGE * direction
        step = size / np.maximum((direction * image).sum(0), 1e-30)
        weights += step * direction
        residual -= step * image
        size, before = (residual**2 / diagonal).sum(0), size
        direction = residual / diagonal + size / np.maximum(before, 1e-30) * direction
    return weights
