"""The edges of one direction as pairs to learn from, and the negatives to tell them from."""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.train.neural.gnn.blocks import Channel
from graphmill.train.neural.gnn.lookalikes import Lookalikes, usual_share
from graphmill.train.state import random_key
from graphmill.walks.arcs import running_weights, sample_edges

_CHUNK_ARCS = 1 << 24
_EVEN_SHARE = 0.3  # of uncorrected negatives


class Pairs:
    """With `corrected`, a softmax over the negatives estimates the one over all nodes, so scores include popularity.

    Without, most negatives are drawn by degree and scores leave popularity out, which suits LightGCN best.
    """

    def __init__(self, channel: Channel, corrected: bool, lookalikes: float | None = 0, key: int = 0) -> None:
        """`lookalikes` is the share of targets to swap for them. None chooses it by the degrees."""
        arcs, (self._first_row, stop_row) = channel.arcs, channel.neighbors
        self._arcs, self._corrected, self.count = arcs, corrected, len(arcs.neighbors)
        self._bounds = running_weights(arcs)
        degrees = np.zeros(stop_row - self._first_row)
        for start in range(0, self.count, _CHUNK_ARCS):
            degrees += np.bincount(
                arcs.neighbors[start : start + _CHUNK_ARCS] - self._first_row, minlength=len(degrees)
            )
        self._odds = np.sqrt(degrees + 1) if corrected else degrees + _EVEN_SHARE / (1 - _EVEN_SHARE) * degrees.mean()
        self._summed_odds = self._odds.cumsum()
        share = usual_share(degrees) if lookalikes is None else lookalikes
        self._lookalikes = Lookalikes(channel, lookalikes, key) if share else None

    def sample(self, places: range, key: int) -> Array:
        """The (source, target) rows at some places of an epoch, whose order follows from `key`."""
        pairs = np.empty((len(places), 2), np.int32)
        sample_edges(self._arcs, self._bounds, self.count, key, places.start, pairs)
        if self._lookalikes:
            pairs[:, 1] = self._lookalikes.swap(pairs[:, 1], random_key(key, places.start))
        return pairs.astype(np.int64)

    def negatives(self, count: int, key: int) -> tuple[Array, Array]:
        """Distinct, ascending rows, and what to add to the logit of each."""
        points = np.random.default_rng(key).uniform(0, self._summed_odds[-1], count)
        places, draws = np.unique(np.searchsorted(self._summed_odds[:-1], points, "right"), return_counts=True)
        expected = count * self._odds[places] / self._summed_odds[-1] if self._corrected else 1
        return self._first_row + places, np.log(draws / expected).astype(np.float32)
