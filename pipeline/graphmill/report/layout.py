"""A few hundred vectors laid out on a plane, by t-SNE.

Two principal components alone would show a graph with many communities as one blob.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from graphmill.runtime.arrays import Array
from graphmill.store.parts import normalize

_PERPLEXITY = 20
_STEPS = 400  # the first 250 gather the clusters, and the rest spread each one out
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
        from sklearn.manifold import TSNE

        count, start = len(vectors), points / points.std() * 1e-4
        # The default rate has a floor, which throws a few dozen points about.
        tsne = TSNE(perplexity=min(_PERPLEXITY, (count - 1) / 3), learning_rate=count / 12, max_iter=_STEPS, init=start)
        with threadpool_limits(1):  # so that the same vectors always give the same map
            points = tsne.fit_transform(vectors)
    low, high = points.min(0), points.max(0)
    fitted: Array = 0.5 + (points - (low + high) / 2) / np.maximum(high - low, (high - low).max() / 2)
    return fitted
