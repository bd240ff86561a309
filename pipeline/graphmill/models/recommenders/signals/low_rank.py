"""Signals from the top singular vectors of the matrix of users by items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Evidence
from graphmill.models.recommenders.estimates import LogSize
from graphmill.models.recommenders.signals.base import Pairs, Signal, Span, Training, num_items_of
from graphmill.models.recommenders.signals.scored import ScoredSignal, each_user
from graphmill.ranking.neighbors import log_singular_vectors
from graphmill.ranking.similarity import normalized, power
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import Columns, Product
from graphmill.runtime.sparse import scaled

_MAX_RANK, _ITEMS_PER_RANK = 256, 50
_MAX_PRODUCTS = 4e11  # for scoring all users. With many users, it leaves only the most popular items
_MIN_ITEMS = 1000  # that it leaves
# The further vectors of `FineRank` cost a fit's time for each pair of the log, and memory for each item.
_MAX_FINE_RANK, _MAX_FINE_PRODUCTS, _MAX_FINE_VALUES = 1024, 6e8, 3e7
_FULL_SUPPORT = 3  # an item with fewer users counts less
_DEGREE_POWER = 0.3  # favours rare items in a history, and popular ones in a list
_TASTE_RANK = 32
_AUDIENCE_HALF_LIFE = 0.03


def _factors_columns(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {"factors_columns": Columns.of(arrays["factors_items"], num_items_of(arrays))}


def _inverse_norms(vectors: Array) -> Array:
    return power(np.vecdot(vectors, vectors), -0.5)


def _num_factored(num_users: int) -> int:
    return max(int(_MAX_PRODUCTS / _MAX_RANK / max(num_users, 1)), _MIN_ITEMS)


class LowRank(ScoredSignal):
    """It also fits the array of `FineRank`, since one factorization gives both."""

    name, array, cost = "low rank", "factors", 60

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not training.keeps(cls, FineRank, RecentAudience):
            return {}
        log = training.log
        items = training.busiest_items(_num_factored(log.shape[0]))
        affordable = min(_MAX_FINE_PRODUCTS / max(log.num_pairs, 1), _MAX_FINE_VALUES / max(len(items), 1))
        rank = min(1 + len(items) // _ITEMS_PER_RANK, int(np.clip(affordable, _MAX_RANK, _MAX_FINE_RANK)))
        vectors = log_singular_vectors(
            log, _supported, len(items), rank, training.seed, degrees=log.degrees, items=items
        )
        of_source, of_target = (power(log.degrees[items], each)[:, None] for each in (-_DEGREE_POWER, _DEGREE_POWER))
        return {
            "factors": vectors[:, :_MAX_RANK] * of_source,
            "factors_out": vectors[:, :_MAX_RANK] * of_target,
            "factors_items": items,
            FineRank.array: vectors[:, _MAX_RANK:] * of_source,
        }

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        num_items = min(log.items, _num_factored(log.users))
        rank = 1 + num_items // _ITEMS_PER_RANK
        return 8 * min(rank, _MAX_RANK) * num_items + 4 * int(min(rank * num_items, _MAX_FINE_VALUES))

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        of_items = np.zeros(num_items_of(arrays), np.float32)
        of_items[arrays["factors_items"]] = _inverse_norms(arrays["factors_out"])
        return _factors_columns(arrays) | {"factors_inverse_norms": of_items}

    def score(self) -> Product:
        batch, columns = self.batch, self.arrays["factors_columns"]
        self._user_vectors: Array = columns.select(batch.span(Span.WHOLE)) @ self.arrays["factors"]
        return Product(
            each_user(batch.num_users), self._user_vectors @ self.arrays["factors_out"].T, batch.depth, columns
        )

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """The cosine says whether an item lies in the user's part of the graph, however rare it is."""
        of_users, of_items = _inverse_norms(self._user_vectors), self.arrays["factors_inverse_norms"]
        cosines = pairs.scores[self.product].values * pairs.by_user(of_users) * of_items[pairs.items]
        return super().columns(pairs) | {"cosine": cosines}


def _supported(shard: Evidence, degrees: Array, items: Array) -> sparse.csr_array:
    """Without the support, the items that only one account takes would be a community, and use up a direction."""
    support = np.minimum(degrees[items] / _FULL_SUPPORT, 1)
    return scaled(normalized(shard.matrix(damped=False), degrees)[:, items], columns=support)


class FineRank(Signal):
    """The cosine in the singular vectors after those of `LowRank`, which tell a large graph's small communities apart.

    It proposes nothing, so its cost follows the candidates and not the catalogue. A small catalogue has none of them.
    """

    name, array, cost = "fine rank", "fine_factors", 30

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return _factors_columns(arrays) | {"fine_inverse_norms": _inverse_norms(arrays[cls.array])}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        columns, factors = self.arrays["factors_columns"], self.arrays[self.array]
        cosines = np.zeros(len(pairs.keys), np.float32)
        if not factors.size:
            return {"cosine": cosines}
        users = columns.select(self.batch.span(Span.WHOLE)) @ factors
        users *= _inverse_norms(users)[:, None]
        places = columns.places[pairs.items]
        scored = np.flatnonzero(places >= 0)
        starts = np.searchsorted(pairs.users[scored], np.arange(1, len(users)))
        for user, own_pairs in zip(users, np.split(scored, starts), strict=True):
            cosines[own_pairs] = factors[places[own_pairs]] @ user
        return {"cosine": cosines * self.arrays["fine_inverse_norms"][places]}


class RecentAudience(Signal):
    """How like the user are those who took the item lately, as a mean cosine in the strongest singular vectors.

    An item's own vector takes many users to settle, while its first few already say whom it is for.
    """

    name, array, cost = "audience", "audiences", 15

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not (training.timed and training.keeps(cls)):
            return {}

        def summed_tastes(shard: Evidence, items: Array, places: Array, factors: Array) -> Array:
            tastes = _tastes(Span.RECENT.of(shard.histories), Columns(items, places), factors)
            sums: Array = shard.matrix(damped=False, half_life=_AUDIENCE_HALF_LIFE).T @ tastes
            return sums

        log, factors = training.log, training.arrays[LowRank.array][:, :_TASTE_RANK]
        sums = log.total(
            summed_tastes, factors=factors, **Columns.of(training.arrays["factors_items"], log.shape[1])._asdict()
        )
        # One user with no taste is added to each audience, so that a small or a past one says little.
        return {cls.array: sums / (log.popularity(_AUDIENCE_HALF_LIFE, damped=False) + 1)[:, None]}

    @classmethod
    def stored_bytes(cls, log: LogSize) -> int:
        return 4 * _TASTE_RANK * log.items

    @classmethod
    def prepare(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return _factors_columns(arrays) | {"taste_factors": arrays[LowRank.array][:, :_TASTE_RANK].copy()}

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        tastes = _tastes(self.batch.span(Span.RECENT), self.arrays["factors_columns"], self.arrays["taste_factors"])
        audiences = self.arrays[self.array].take(pairs.items, 0)
        return {"cosine": np.einsum("pd,pd->p", pairs.by_user(tastes), audiences)}


def _tastes(histories: sparse.csr_array, columns: Columns, factors: Array) -> Array:
    """A unit vector for each history, or zeros if none of its items has factors."""
    sums = columns.select(histories) @ factors
    tastes: Array = sums * _inverse_norms(sums)[:, None]
    return tastes
