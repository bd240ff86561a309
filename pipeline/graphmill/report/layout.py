"""A few hundred vectors laid out on a plane, by exact t-SNE (van der Maaten and Hinton, 2008).

Two principal components alone would show a graph with many communities as one blob.
"""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.parts import normalize

_PERPLEXITY = 20
_STEPS, _EARLY_STEPS = 250, 60
_EXAGGERATION = 8
_FEWEST_POINTS = 12


def lay_out(vectors: Array) -> Array:
    """A point in the unit square for each vector, near those of the vectors with a high cosine."""
    vectors = normalize(vectors.astype(np.float64))
    centred = vectors - vectors.mean(0)
    left, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    points = np.pad(left * lengths, ((0, 0), (0, 1)))[:, :2]
    # Collapsed vectors should look collapsed, and t-SNE would spread their noise over the whole map.
    if lengths[0] < 1e-2 * np.sqrt(len(vectors)):
        return np.full((len(vectors), 2), 0.5)
    if len(vectors) >= _FEWEST_POINTS:
        points = _descend(_affinities(2 - 2 * vectors @ vectors.T), points / points.std() * 1e-2)
    low, high = points.min(0), points.max(0)
    fitted: Array = 0.5 + (points - (low + high) / 2) / np.maximum(high - low, (high - low).max() / 2)
    return fitted


def _affinities(distances: Array) -> Array:
    """Bisect for each point's bandwidth, until it has as many effective neighbours as the perplexity."""
    size = len(distances)
    wanted = np.log(min(_PERPLEXITY, (size - 1) / 3))
    np.fill_diagonal(distances, 1e6)
    distances = (distances - distances.min(1, keepdims=True)).astype(np.float32)
    log_sharpness = np.full((size, 1), 4, np.float32)
    for step in range(10):
        # The cap keeps the weights clear of denormal floats, which are slow.
        exponents = np.minimum(distances * np.exp(log_sharpness), 40)
        weights = np.exp(-exponents)
        totals = weights.sum(1, keepdims=True)
        entropy = np.log(totals) + (weights * exponents).sum(1, keepdims=True) / totals
        log_sharpness += np.sign(entropy - wanted) * 4 / 2**step
    weights /= totals
    affinities: Array = (weights + weights.T) / (2 * size)
    return affinities


def _descend(affinities: Array, start: Array) -> Array:
    points = start.astype(np.float32)
    velocity, exaggerated = np.zeros_like(points), affinities * _EXAGGERATION
    for step in range(_STEPS):
        early = step < _EARLY_STEPS
        x, y = points.T.copy()
        closeness = 1 / (1 + np.square(x[:, None] - x) + np.square(y[:, None] - y))
        np.fill_diagonal(closeness, 0)
        pull = ((exaggerated if early else affinities) - closeness / closeness.sum()) * closeness
        gradient = pull.sum(1, keepdims=True) * points - pull @ points
        velocity = 0.8 * velocity - len(points) / (_EXAGGERATION if early else 1) * gradient
        points += velocity
    return points
