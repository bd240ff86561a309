"""Vectors for nodes that have features and no edges: a ridge regression from features to the trained vectors."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy import sparse

from graphmill.kernels.sampling import Array
from graphmill.store.chunks import spread
from graphmill.store.outputs import NodeType
from graphmill.train.distributed.group import Group
from graphmill.train.features import Features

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
    group: Group,
) -> Iterator[tuple[Array, Array]]:
    """Yield rows that are not `trained`, and their vectors. Every rank yields the same.

    `mine` picks this rank's share of some rows, and `read` gives their vectors.
    """
    present = features.present
    for kind in types:
        rows = kind.first_row + np.flatnonzero(present[kind.first_row : kind.stop_row])
        known, unknown = rows[trained[rows]], rows[~trained[rows]]
        if not (len(known) and len(unknown)):
            continue
        known = known[spread(len(known), _MAX_EXAMPLES * group.size)]
        own = mine(known)
        vectors = read(own)
        mean = _summed(vectors.sum(0, np.float64), group) / len(known)
        weights = _solve(features.matrix[own], vectors - mean.astype(np.float32), group)
        for start in range(0, len(unknown), _CHUNK_ROWS):
            some = unknown[start : start + _CHUNK_ROWS]
            yield some, (features.matrix[some] @ weights + mean).astype(np.float32)


def _summed(values: Array, group: Group) -> Array:
    return group.sum(torch.from_numpy(np.ascontiguousarray(values))).numpy()


def _solve(inputs: sparse.csr_array, targets: Array, group: Group) -> Array:
    """Preconditioned conjugate gradients on the normal equations, for all of the targets' columns at once."""
    diagonal = (_summed(inputs.power(2).sum(0), group) + _RIDGE)[:, None]
    residual = _summed(inputs.T @ targets, group)
    weights, direction, size = np.zeros_like(residual), residual / diagonal, (residual**2 / diagonal).sum(0)
    for _ in range(_ITERATIONS):
        image = _summed(inputs.T @ (inputs @ direction), group) + _RIDGE * direction
        step = size / np.maximum((direction * image).sum(0), 1e-30)
        weights += step * direction
        residual -= step * image
        size, before = (residual**2 / diagonal).sum(0), size
        direction = residual / diagonal + size / np.maximum(before, 1e-30) * direction
        group.heartbeat.step()
    return weights
