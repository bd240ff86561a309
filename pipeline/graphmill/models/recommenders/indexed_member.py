"""Asking a member's index for the candidates of some users."""

import numpy as np
from scipy import sparse

from graphmill.models.recommenders.signals.other_model import Nearest
from graphmill.ranking.lists.index import IndexSearch
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import StoredModel
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keys_of


class IndexedMember:
    """A member with vectors, whose best items for a user come from an index."""

    def __init__(self, model: StoredModel, type: str, search: IndexSearch) -> None:
        self._scorer, self._search = VectorScorer(model.metric), search
        self._items = np.concatenate([self._vectors(part) for _, part in model.parts(type)])
        self._mean_item = self._items.mean(0, np.float64).astype(np.float32)

    def nearest(self, users: Nodes, own: sparse.csr_array) -> Nearest:
        found = self._search(Queries(users, np.sort(keys_of(own))))
        items = np.where(found.filled & users.known[:, None], found.indices, -1)
        scores = np.where(items >= 0, found.scores, -np.inf)
        return Nearest(self._items, self._mean_item, self._vectors(users), items, scores)

    def _vectors(self, nodes: Nodes) -> Array:
        vectors: Array = self._scorer.vectors(nodes) * nodes.known[:, None]
        return vectors
