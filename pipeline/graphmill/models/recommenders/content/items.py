"""The items' content: their feature columns, each weighted by how much it tells of what one user takes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from graphmill.dataset.features import Column
from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders.content.nearest import nearest
from graphmill.models.recommenders.content.vectors import Vectors
from graphmill.runtime.arrays import Array

NEIGHBORS, NEW_NEIGHBORS = 100, 50  # of an item, among all items and among those with next to no history
SPONSORS = 10  # the items under which a new one is listed in any case
_MAX_GROUPS = 3
_PAIRS = 50_000
_MIN_PAIRS = 10
_SURE = 4  # standard errors


class Content:
    """`weights` has one for each column. They are all 0 if none tells anything, and the columns then count equally."""

    def __init__(self, parts: Sequence[Vectors], weights: Array, seed: int) -> None:
        self.weights, self.seed, self.tells = weights, seed, bool(weights.any())
        shares = weights / weights.sum() if self.tells else np.full(len(parts), 1 / len(parts))
        self.vectors = Vectors.joined(parts, shares)
        # The ranker sees the heaviest columns one by one, and the rest as one group.
        group_of = np.argsort(np.argsort(-shares, kind="stable")).clip(max=_MAX_GROUPS - 1 if self.tells else 0)
        self.shares = np.trim_zeros(np.bincount(group_of, shares), "b").astype(np.float32)
        self.groups = [
            Vectors.joined(parts, shares * (group_of == group) / share) for group, share in enumerate(self.shares)
        ]
        self.items = np.flatnonzero(self.vectors.squared_lengths())  # those that can be compared

    @classmethod
    def of(cls, columns: Sequence[Column], log: Interactions, seed: int, weights: Array | None = None) -> "Content":
        """The weights are learnt from the events of a log's sample, unless they are given."""
        parts = [Vectors.of(column) for column in columns]
        return cls(parts, _column_weights(parts, log, seed) if weights is None else weights, seed)

    @cached_property
    def nearest(self) -> sparse.csr_array:
        return self.nearest_among(self.items, self.items, NEIGHBORS)

    def nearest_among(self, sources: Array, targets: Array, k: int) -> sparse.csr_array:
        return nearest(self.vectors, sources, targets, k, self.seed)


def _column_weights(parts: Sequence[Vectors], log: Interactions, seed: int) -> Array:
    """A regression that tells two items of one user from two items of different users, by each column's product.

    A column is left out unless its products differ beyond chance. No weight is negative.
    """
    from scipy.optimize import nnls

    random, weights = np.random.default_rng(seed), np.zeros(len(parts), np.float32)
    first, second = _pairs_of_one_user(log, random)
    others = random.permutation(second)  # as popular as the true ones
    first, second, others = (each[first != others] for each in (first, second, others))
    if len(first) < _MIN_PAIRS:
        return weights
    together, apart = (np.column_stack([part.between(first, each) for part in parts]) for each in (second, others))
    gains = together - apart
    # A pair that many users have taken is one observation of the features, however often it is drawn.
    _, repeats = np.unique(np.sort([first, second], 0), axis=1, return_counts=True)
    num_independent = len(first) ** 2 / np.square(repeats).sum()
    tells = gains.mean(0) > _SURE * gains.std(0) / np.sqrt(num_independent)
    if tells.any():
        products = np.vstack([together, apart])[:, tells].astype(np.float64)
        weights[tells], _ = nnls(products - products.mean(0), np.repeat([0.5, -0.5], len(first)))
    return weights


def _pairs_of_one_user(log: Interactions, random: np.random.Generator) -> tuple[Array, Array]:
    """Two different items each. The first is drawn by its vote, and the second among its user's other items."""
    votes = log.evidence.matrix(damped=False)
    sizes = np.diff(votes.indptr)
    chances = votes.data * (sizes > 1).repeat(sizes)
    entries = np.flatnonzero(random.random(votes.nnz) < chances * min(1, _PAIRS / max(chances.sum(), 1)))
    users = np.searchsorted(votes.indptr, entries, "right") - 1
    starts, sizes = votes.indptr[users], sizes[users]
    partners = starts + (entries - starts + random.integers(1, sizes)) % sizes
    return votes.indices[entries], votes.indices[partners]
