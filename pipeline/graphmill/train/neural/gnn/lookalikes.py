"""Targets that stand in for each other in training, because the same sources link to them.

With only its edges as positives, a model spends its few dimensions on recalling each node's own neighbours, which a
list then leaves out. Lookalikes spend them on what comes next. UltraGCN (Mao et al. 2021) has a loss to the same end.
"""

import numpy as np
from scipy import sparse

from graphmill.ranking.similarity import MAX_ITEMS_PER_USER, cosines
from graphmill.runtime.arrays import Array
from graphmill.train.neural.gnn.blocks import Channel, sample_neighbors

_PER_TARGET, _SHARPNESS = 10, 6
_MAX_PRODUCTS, _MAX_ARCS = 2_000_000_000, 20_000_000  # past these, a sample of the sources gives the cosines
# Cosines that rest on a few sources are noise, so the share rises with the targets' mean degree.
_DEGREES, _SHARES = (20, 40), (0, 0.5)


def usual_share(target_degrees: Array) -> float:
    return float(np.interp(target_degrees.sum() / max(1, np.count_nonzero(target_degrees)), _DEGREES, _SHARES))


class Lookalikes:
    def __init__(self, channel: Channel, share: float | None, key: int) -> None:
        """Without a `share`, the degrees within the sample choose it."""
        self._first_row, stop_row = channel.neighbors
        sources = np.random.default_rng(key).permutation(np.arange(*channel.owners))
        sizes = np.minimum(channel.arcs.spans[sources, 1], MAX_ITEMS_PER_USER)
        sources = sources[((sizes**2).cumsum() <= _MAX_PRODUCTS) & (sizes.cumsum() <= _MAX_ARCS)]
        counts, targets, _ = sample_neighbors(channel.arcs, sources, MAX_ITEMS_PER_USER, key)
        cells = np.ones(len(targets), np.float32), (np.arange(len(sources)).repeat(counts), targets - self._first_row)
        matrix = sparse.csr_array(cells, (len(sources), stop_row - self._first_row)).sign()
        self._share, similar = share or usual_share(matrix.sum(0)), cosines(matrix, _PER_TARGET)
        self._starts, self._columns = similar.indptr, similar.indices
        self._bounds = np.append(0, (similar.data.astype(np.float64) ** _SHARPNESS).cumsum())

    def swap(self, targets: Array, key: int) -> Array:
        """Some of the rows give way to a lookalike, which is drawn by a power of its cosine."""
        random, own = np.random.default_rng(key), targets - self._first_row
        low, high = self._bounds[self._starts[own]], self._bounds[self._starts[own + 1]]
        swapped, targets = (random.random(len(own)) < self._share) & (high > low), targets.copy()
        places = np.searchsorted(self._bounds[1:-1], random.uniform(low[swapped], high[swapped]), "right")
        targets[swapped] = self._first_row + self._columns[places]
        return targets
