"""A signal from the users' own features."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.base import Pairs, Training
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.runtime.arrays import Array

_LOWEST_CHANCE = 1e-9


class PeerItems(SparseSignal):
    """What users with the same features take."""

    name, array = "peers", "peer_items"

    @classmethod
    def fit(cls, training: Training) -> dict[str, Any]:
        return peers.arrays(training.log) if (peers := training.described.peers) else {}

    def score(self) -> sparse.csr_array:
        return self.arrays["user_tokens"][self.batch.users] @ self.arrays[self.array]

    def columns(self, pairs: Pairs) -> dict[str, Array]:
        popularity = self.arrays["peer_popularity"][pairs.items] + _LOWEST_CHANCE
        chances = (pairs.from_sparse(self.scores) + popularity) / (1 + self.scores.sum(1))[pairs.users]
        return super().columns(pairs) | {"log chance": np.log(chances), "lift": np.log(chances / popularity)}
