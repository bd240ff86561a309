"""Turning today's vectors into the space of the parent version's."""

from typing import Any

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.chunks import describe_drift
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize
from graphmill.train.parent import Parent

ANCHORS_PER_TYPE = 50_000
_CHUNK_ROWS = 1 << 16


def best_rotation(overlap: Array) -> Array:
    """The orthogonal Procrustes solution, from `now.T @ before`. It changes no dot product."""
    # The ridge leaves alone the directions that few anchors say nothing about.
    left, _, right = np.linalg.svd(overlap + 1e-3 * np.eye(len(overlap)))
    rotation: Array = (left @ right).astype(np.float32)
    return rotation


def align(vectors: Array, statuses: Array, parent: Parent, counts: dict[str, int]) -> dict[str, Any]:
    """Turn vectors that were fitted afresh, and give the parent's to the nodes that have none. Returns the drift."""
    anchors, carried = [], []
    for part, kind in enumerate(parent.part_types):
        links = parent.links(part).own
        rows, [before] = links.rows, parent.read(part, links, "vector")
        chosen = np.flatnonzero(statuses[rows] == Status.trained)[:: 1 + counts[kind] // ANCHORS_PER_TYPE]
        anchors.append((kind, rows[chosen], normalize(before[chosen])))
        cold = statuses[rows] == Status.cold
        carried.append((rows[cold], before[cold]))
    overlap = np.zeros((vectors.shape[1],) * 2)
    for _, rows, before in anchors:
        overlap += normalize(vectors[rows]).T @ before
    rotation = best_rotation(overlap)
    for start in range(0, len(vectors), _CHUNK_ROWS):
        vectors[start : start + _CHUNK_ROWS] @= rotation
    for rows, before in carried:
        vectors[rows], statuses[rows] = before, Status.carried
    cosines: dict[str, list[float]] = {kind: [] for kind in counts}
    for kind, rows, before in anchors:
        cosines[kind] += np.vecdot(normalize(vectors[rows]), before).tolist()
    return describe_drift(cosines)
