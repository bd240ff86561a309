"""A signal from the top singular vectors of the matrix of users by items."""

from typing import Any

import numpy as np

from graphmill.models.recommenders.signals.base import Pairs, Span, Training
from graphmill.models.recommenders.signals.scored import DenseSignal
from graphmill.ranking.similarity import power, singular_vectors
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import scaled

_MAX_RANK, _ITEMS_PER_RANK = 256, 50
_MAX_PRODUCTS = 1e12  # for scoring all users. With many users, it leaves only the most popular items
_FULL_SUPPORT = 3  # an item with fewer users counts less
_DEGREE_POWER = 0.3  # favours rare items in a history, and popular ones in a list


class LowRank(DenseSignal):
    name, array = "low rank", "factors"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        num_users = max(training.log.shape[0], 1)
        items = training.busiest_items(int(_MAX_PRODUCTS / _MAX_RANK / num_users))
        rank = min(_MAX_RANK, 1 + len(items) // _ITEMS_PER_RANK)
        degrees = training.degrees[items]
        # Otherwise the items that only one account takes would be a community, and use up a direction.
        support = np.minimum(degrees / _FULL_SUPPORT, 1)
        vectors = singular_vectors(scaled(training.normalized[:, items], columns=support), rank, training.seed)
        return {
            "factors": vectors * power(degrees, -_DEGREE_POWER)[:, None],
            "factors_out": vectors * power(degrees, _DEGREE_POWER)[:, None],
            "factors_items": items,
        }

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
