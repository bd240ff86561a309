"""Signals from the top singular vectors of the matrix of users by items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import Pairs, Signal, Span, Training
from graphmill.models.recommenders.signals.scored import DenseSignal
from graphmill.ranking.similarity import power, singular_vectors
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import scaled

_MAX_RANK, _ITEMS_PER_RANK = 256, 50
_MAX_PRODUCTS = 1e12  # for scoring all users. With many users, it leaves only the most popular items
# The further vectors of `FineRank` cost a fit's time for each pair of the log, and memory for each item.
_MAX_FINE_RANK, _MAX_FINE_PRODUCTS, _MAX_FINE_VALUES = 1024, 6e8, 3e7
_FULL_SUPPORT = 3  # an item with fewer users counts less
_DEGREE_POWER = 0.3  # favours rare items in a history, and popular ones in a list
_TASTE_RANK = 32
_AUDIENCE_HALF_LIFE = 0.03


class LowRank(DenseSignal):
    """It also fits the array of `FineRank`, since one factorization gives both."""

    name, array = "low rank", "factors"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        num_users = max(training.log.shape[0], 1)
        items = training.busiest_items(int(_MAX_PRODUCTS / _MAX_RANK / num_users))
        affordable = min(_MAX_FINE_PRODUCTS / max(training.matrix.nnz, 1), _MAX_FINE_VALUES / max(len(items), 1))
        rank = min(1 + len(items) // _ITEMS_PER_RANK, int(np.clip(affordable, _MAX_RANK, _MAX_FINE_RANK)))
        degrees = training.degrees[items]
        # Otherwise the items that only one account takes would be a community, and use up a direction.
        support = np.minimum(degrees / _FULL_SUPPORT, 1)
        vectors = singular_vectors(scaled(training.normalized[:, items], columns=support), rank, training.seed)
        of_source, of_target = (power(degrees, each)[:, None] for each in (-_DEGREE_POWER, _DEGREE_POWER))
        return {
            "factors": vectors[:, :_MAX_RANK] * of_source,
            "factors_out": vectors[:, :_MAX_RANK] * of_target,
            "factors_items": items,
            FineRank.array: vectors[:, _MAX_RANK:] * of_source,
        }

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        rank = 1 + num_items // _ITEMS_PER_RANK
        return 8 * min(rank, _MAX_RANK) * num_items + 4 * int(min(rank * num_items, _MAX_FINE_VALUES))

    def score(self) -> tuple[Array, Array]:
        items = self.arrays["factors_items"]
        self._user_vectors: Array = self.batch.spans[Span.WHOLE][:, items] @ self.arrays["factors"]
        return items, self._user_vectors @ self.arrays["factors_out"].T

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        """The cosine says whether an item lies in the user's part of the graph, however rare it is."""
        users, items = self._user_vectors, self.arrays["factors_out"]
        of_users, of_items = power(np.vecdot(users, users), -0.5), np.zeros(self.batch.num_items, np.float32)
        of_items[self.items] = power(np.vecdot(items, items), -0.5)
        cosines = self.scores_of(pairs) * of_users[pairs.users] * of_items[pairs.items]
        return super().columns(pairs) | {"cosine": cosines}


class FineRank(Signal):
    """The cosine in the singular vectors after those of `LowRank`, which tell a large graph's small communities apart.

    It proposes nothing, so its cost follows the candidates and not the catalogue. A small catalogue has none of them.
    """

    name, array = "fine rank", "fine_factors"

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        items, factors = self.arrays["factors_items"], self.arrays[self.array]
        cosines = np.zeros(len(pairs.keys), np.float32)
        if not factors.size:
            return {"cosine": cosines}
        users = self.batch.spans[Span.WHOLE][:, items] @ factors
        users *= power(np.vecdot(users, users), -0.5)[:, None]
        places = np.full(self.batch.num_items, -1)
        places[items] = np.arange(len(items))
        scored = np.flatnonzero(places[pairs.items] >= 0)
        starts = np.searchsorted(pairs.users[scored], np.arange(1, len(users)))
        for user, own_pairs in zip(users, np.split(scored, starts), strict=True):
            vectors = factors[places[pairs.items[own_pairs]]]
            cosines[own_pairs] = vectors @ user * power(np.vecdot(vectors, vectors), -0.5)
        return {"cosine": cosines}


class RecentAudience(Signal):
    """How like the user are those who took the item lately, as a mean cosine in the strongest singular vectors.

    An item's own vector takes many users to settle, while its first few already say whom it is for.
    """

    name, array = "audience", "audiences"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        if not training.timed:
            return {}
        tastes = _tastes(Span.RECENT.of(training.log.histories), training.arrays)
        lately = training.log.evidence(damped=False, half_life=_AUDIENCE_HALF_LIFE)
        # One user with no taste is added to each audience, so that a small or a past one says little.
        return {cls.array: (lately.T @ tastes) / (lately.sum(0) + 1)[:, None]}

    @classmethod
    def stored_bytes(cls, num_items: int) -> int:
        return 4 * _TASTE_RANK * num_items

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        tastes = _tastes(self.batch.spans[Span.RECENT], self.arrays)
        return {"cosine": np.vecdot(tastes[pairs.users], self.arrays[self.array][pairs.items])}


def _tastes(histories: sparse.csr_array, arrays: Mapping[str, Any]) -> Array:
    """A unit vector for each history, or zeros if none of its items has factors."""
    sums = histories[:, arrays["factors_items"]] @ arrays[LowRank.array][:, :_TASTE_RANK]
    tastes: Array = sums * power(np.vecdot(sums, sums), -0.5)[:, None]
    return tastes
