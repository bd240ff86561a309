"""A signal from the users' own features."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import Pairs, Training
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_or_nothing

_LOWEST_CHANCE = 1e-9


class PeerItems(SparseSignal):
    """What users with the same features take."""

    name, array = "peers", "peer_items"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return peers.arrays(training.log) if (peers := training.described.peers) else {}

    def sources(self) -> sparse.csr_array:
        assert self.batch.users is not None
        return rows_or_nothing(self.arrays["user_tokens"], self.batch.users)

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        columns = super().columns(pairs)
        popularity = self.arrays["peer_popularity"][pairs.items] + _LOWEST_CHANCE
        scores = pairs.scores[self.product]
        chances = (scores.values + popularity) / pairs.by_user(1 + scores.own_sums + scores.new_sums)
        return columns | {"log chance": np.log(chances), "lift": np.log(chances / popularity)}
