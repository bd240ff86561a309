"""`blend`'s scores: the ranker's chances for the members' candidates."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.sessions import SESSION
from graphmill.dataset.interactions import Histories
from graphmill.models.recommenders.blending import DEPTH, Rankers
from graphmill.models.recommenders.members import MAX_CLICKS, finite, member_scores, session_histories
from graphmill.models.recommenders.scorers import LinearScorer, in_threads
from graphmill.models.recommenders.signals import Signals
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.stored import StoredModel
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import at_columns
from graphmill.store.outputs import Status

_RECENT_ITEMS = 30  # in a reason, an item counts half with so many newer ones


class BlendScorer(LinearScorer):
    def __init__(self, stored: StoredModel, members: list[str], longest_list: int) -> None:
        super().__init__(stored)
        self._members, self._depth = {name: stored.sibling(name) for name in members}, max(DEPTH, longest_list)
        self._nodes = cache(lambda name, type: self._members[name].whole(type)[1])
        self._signals = cache(lambda source, target: Signals(self.task(source, target)[0], members))

    def blocks_on_gpu(self, query_type: str, num_queries: int, targets: Nodes) -> None:
        """Its time goes to sparse candidates and to the ranker's trees."""

    def score_users(self, arrays: dict[str, Any], users: Nodes, targets: Nodes) -> Any:
        items = slice(len(arrays["popularity"]))  # a version has its carried nodes after these
        others = [
            member_scores(
                model.scorer, self._nodes(name, users.type)[users.indices], self._nodes(name, targets.type)[items]
            )
            for name, model in self._members.items()
        ]
        return self._rank(users.type, self._histories(arrays).of(users.indices), others, targets)

    def history(self, queries: Nodes, type: str) -> sparse.csr_array:
        arrays, by_history = self.task(queries.type, type)
        if not by_history:
            return sparse.csr_array((len(queries), 0))
        return self._histories(arrays).of(queries.indices).matrix(last=_RECENT_ITEMS)

    @staticmethod
    def _histories(arrays: dict[str, Any]) -> Histories:
        return Histories(*(arrays[f"history_{name}"] for name in Histories._fields))

    def _rank(self, source: str, histories: Histories, others: list[Array], targets: Nodes) -> Any:
        signals, rankers = self._signals(source, targets.type), Rankers.of(self.task(source, targets.type)[0])
        allowed = np.zeros(histories.weights.shape[1], bool)
        allowed[targets.indices] = True

        def work(rows: Array) -> sparse.csr_array:
            found = signals.candidates(histories.of(rows), [each[rows] for each in others], allowed, self._depth)
            indptr = np.searchsorted(found.users, np.arange(len(rows) + 1))
            return sparse.csr_array((rankers.chances(found), found.items, indptr), (len(rows), len(allowed)))

        return at_columns(in_threads(work, histories.weights.shape[0]), targets.indices)


class NextItemScorer(BlendScorer):
    """A session's query holds its clicks where a vector would be."""

    max_clicks = MAX_CLICKS

    def __init__(self, stored: StoredModel, members: list[str], longest_list: int) -> None:
        super().__init__(stored, members, longest_list)
        self._ranking: Callable[[str, str, int], Callable[[Array], Array]] = cache(
            lambda name, type, count: Recommender(self._members[name], type).ranking(np.arange(count))
        )

    def sessions(self, clicks: Array, items: Nodes) -> Nodes:
        statuses = np.where(clicks[:, -1] >= 0, Status.inferred, Status.cold)
        return Nodes(SESSION, np.arange(len(clicks)), statuses, clicks)

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        if queries.type != SESSION:
            return super().score(queries, targets)
        count = len(self.task(targets.type, targets.type)[0]["popularity"])
        others = [finite(self._ranking(name, targets.type, count)(queries.vectors)) for name in self._members]
        return self._rank(targets.type, session_histories(queries.vectors, count), others, targets)

    def history(self, queries: Nodes, type: str) -> sparse.csr_array:
        if queries.type != SESSION:
            return sparse.csr_array((len(queries), 0))
        return session_histories(queries.vectors, len(self.task(type, type)[0]["popularity"])).matrix(last=3)

    def influence(self, owners: str, type: str, items: Array, targets: Array) -> Any:
        return super().influence(type, type, items, targets)
