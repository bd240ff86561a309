"""Signals from the items' features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.topk import FEW_USERS
from graphmill.models.recommenders.content.items import NEIGHBORS, NEW_NEIGHBORS, SPONSORS
from graphmill.models.recommenders.content.vectors import Vectors
from graphmill.models.recommenders.signals.base import SCORE, Pairs, Signal, Span, Training
from graphmill.models.recommenders.signals.neighbors import TrendingItemKnn
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.ranking.similarity import pruned_product
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import keep_largest, scaled

_HALF_LIVES = {"popularity now": 0.01, "popularity lately": 0.04}
_ALIKE = [*_HALF_LIVES, "share with no users"]  # the columns of the array `content_alike`
_CLOSEST = 20
_DEPTH_AMONG_NEW = 3  # times the usual, where only new items are asked for


def asks_only_for_new(arrays: Mapping[str, Any], allowed: Array) -> bool:
    """Whether there are established items, and none of them is allowed. `allowed` is a mask, or indices."""
    is_established = arrays["item_users"] >= FEW_USERS
    return bool(is_established.any() and not is_established[allowed].any())


def _cosines(arrays: Mapping[str, Any], spans: list[sparse.csr_array], users: Array, items: Array) -> Array:
    """By group of feature columns, span and pair."""
    groups = range(len(arrays["content_shares"]))
    vectors = (Vectors(*(arrays[f"content_{name}_{group}"] for name in Vectors._fields)) for group in groups)
    return np.array([each.with_histories(spans, users, items) for each in vectors])


def _mean_over(nearest: sparse.csr_array) -> sparse.csr_array:
    """The weights of a mean over each item's nearest, among which the closest count most."""
    weights = nearest.power(2)
    return scaled(weights, rows=1 / (weights.sum(1) + 0.1))


class SimilarContent(Signal):
    """Items that are like the user's own, and how such items fare. It is left out if the features tell nothing."""

    name, array = "content", "content_alike"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not ((content := training.described.content) and content.tells):
            return {}
        popularity = np.column_stack([training.log.popularity(each) for each in _HALF_LIVES.values()])
        popularity /= np.maximum(popularity.sum(0) / max(1, np.count_nonzero(training.log.degrees)), 1e-30)
        means = _mean_over(content.nearest) @ np.column_stack([popularity, training.log.degrees == 0])
        return {cls.array: np.log(means + 0.05).astype(np.float32), "content_demand": np.sqrt(popularity[:, -1] + 0.05)}

    def products(self) -> list[Product]:
        """The closest to the last items, and those that are both close to the recent ones and in demand."""
        batch, nearest = self.batch, self.arrays["content_nearest"]
        in_demand = Product(batch.span(Span.RECENT), nearest, batch.depth, factors=self.arrays["content_demand"])
        return [Product(batch.span(Span.LAST), nearest, batch.depth), in_demand]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        spans = {"recent items": Span.RECENT, "all items": Span.WHOLE, "last items": Span.LAST}
        cosines = _cosines(self.arrays, [self.batch.span(each) for each in spans.values()], pairs.users, pairs.items)
        score = self.arrays["content_shares"] @ cosines[:, 0]
        columns = {SCORE: score, "score times users": score * np.log1p(self.arrays["item_users"][pairs.items])}
        for group, by_span in enumerate(cosines):
            columns |= {f"group {group} with {span}": each for span, each in zip(spans, by_span, strict=True)}
        alike = self.arrays["content_alike"][pairs.items]
        return columns | {f"{name} of its like": each for name, each in zip(_ALIKE, alike.T, strict=True)}


class LikeTrending(SparseSignal):
    """Items that are like what people with the same items have taken lately.

    An item's score is the mean of its closest items' scores in trending item-kNN. So a new lens is shown to those who
    have the camera, though it is not like a camera.
    """

    name, array, span, cost = "like the trending", "content_trending", Span.RECENT, 10

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not ((content := training.described.content) and content.tells and training.timed and training.keeps(cls)):
            return {}
        # An item passes its score to a limited number of others, which bounds the product's cost.
        passed_on = keep_largest(_mean_over(keep_largest(content.nearest, _CLOSEST)).T.tocsr(), NEIGHBORS)
        return {cls.array: pruned_product(training.arrays[TrendingItemKnn.array], passed_on, NEIGHBORS)}


class NewContent(Signal):
    """Items with next to no history that are like the user's own. It fits the vectors, which both signals read."""

    name, array = "new item", "content_nearest_new"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (content := training.described.content):
            return {}
        degrees = training.log.degrees[content.items]
        new, taken = content.items[degrees < FEW_USERS], content.items[degrees > 0]
        # A new item is also listed under its own nearest, so that none is out of every user's reach.
        sponsored = keep_largest(content.nearest_among(new, taken, SPONSORS).T.tocsr(), NEW_NEIGHBORS)
        nearest = content.nearest_among(taken, new, NEW_NEIGHBORS).maximum(sponsored)
        arrays = {cls.array: nearest, "item_users": training.log.degrees, "content_shares": content.shares}
        for group, vectors in enumerate(content.groups):
            arrays |= {f"content_{name}_{group}": each for name, each in vectors._asdict().items()}
        return arrays

    def products(self) -> list[Product]:
        batch = self.batch
        depth = batch.depth * (_DEPTH_AMONG_NEW if asks_only_for_new(self.arrays, batch.allowed) else 1)
        return [Product(batch.span(Span.RECENT), self.arrays[self.array], depth)]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        num_users = self.arrays["item_users"][pairs.items]
        new, cosines = np.flatnonzero(num_users < FEW_USERS), np.zeros(len(num_users), np.float32)
        by_group = _cosines(self.arrays, [self.batch.span(Span.RECENT)], pairs.users[new], pairs.items[new])
        cosines[new] = self.arrays["content_shares"] @ by_group[:, 0]
        return {"has no users": num_users == 0, "cosine": cosines}
