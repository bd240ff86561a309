"""`blend`'s scores: the ranker's chances for the signals' candidates."""

from collections.abc import Mapping
from copy import copy
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.sessions import SESSION
from graphmill.dataset.clicks import Clicks
from graphmill.dataset.interactions import Histories
from graphmill.models.recommenders.added import histories_with_added
from graphmill.models.recommenders.blending import DEPTH, Rankers
from graphmill.models.recommenders.indexed_member import IndexedMember
from graphmill.models.recommenders.members import (
    MAX_CLICKS,
    block_size,
    finite,
    member_scores,
    session_histories,
)
from graphmill.models.recommenders.newcomers import with_newcomers
from graphmill.models.recommenders.scorers import LinearScorer, in_threads, stacked
from graphmill.models.recommenders.signals import Signals
from graphmill.models.recommenders.signals.other_model import DEPTH_FACTOR
from graphmill.models.recommenders.signals.unnamed import with_names
from graphmill.ranking.fresh import placed, with_added
from graphmill.ranking.lists.index import IndexSearch
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.stored import StoredModel
from graphmill.ranking.topk import keys_at
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import at_columns
from graphmill.store.outputs import Status

# In a reason, an item of a user or of a session counts half with so many newer ones.
_USER_HALF_LIFE, _SESSION_HALF_LIFE = 30, 3
_BEHIND_BEHAVIOUR = 1e-6
_SPARSE_BLOCK = 8192  # users at a time, where no member scores every item


def _content_behind(scores: Any, arrays: Mapping[str, Any], items: Array, targets: Array) -> Any:
    """Content speaks where the items' scores do not, so a new item has a reason and similar items too."""
    if "content_nearest_new" not in arrays:
        return scores
    by_content = arrays["content_nearest"][items].maximum(arrays["content_nearest_new"][items])
    return scores + _BEHIND_BEHAVIOUR * at_columns(by_content, targets)


def _as_known_to(member: StoredModel, users: Nodes, item_type: str) -> Nodes:
    if users.added is None:
        return member.at(users.type, users.indices)
    its_users = placed(member.at(users.type, users.indices[users.indices >= 0]), users.indices >= 0)
    return with_added(member.scorer, its_users, Clicks.of_padded(users.added), partial(member.at, item_type))


class BlendScorer(LinearScorer):
    def __init__(self, stored: StoredModel, members: list[str], longest_list: int) -> None:
        super().__init__(stored)
        self._members = {name: stored.sibling(name) for name in members}
        self._depth = max(DEPTH, longest_list)
        self._signals_and_rankers = cache(self._read_task)
        self._indexed: dict[str, IndexedMember] = {}

    def member_depth(self) -> int:
        return DEPTH_FACTOR * self._depth

    def with_indexes(self, searches: Mapping[str, IndexSearch], type: str) -> "BlendScorer":
        indexed = copy(self)
        indexed._indexed = {name: IndexedMember(self._members[name], type, each) for name, each in searches.items()}
        return indexed

    def block_size(self, query_type: str, target_type: str) -> int:
        if self._members.keys() <= self._indexed.keys():
            return _SPARSE_BLOCK
        return block_size(len(next(iter(self._members.values())).all_nodes(target_type)))

    def blocks_on_gpu(self, query_type: str, num_queries: int, targets: Nodes) -> None:
        """Most of its time goes to finding sparse candidates, which a GPU does not speed up."""

    def score_users(self, arrays: dict[str, Any], users: Nodes, targets: Nodes, pairs: Array | None = None) -> Any:
        num_items, stored = self._num_items(users.type, targets.type), self._histories(arrays)
        if users.added is None:
            histories = stored.of(users.indices)
        else:
            histories = histories_with_added(stored, users.indices, users.added)
        others: list[Any] = []
        for name, model in self._members.items():
            its_users = _as_known_to(model, users, targets.type)
            if indexed := self._indexed.get(name):
                others.append(indexed.nearest(its_users, histories.weights))
            else:
                its_items = model.all_nodes(targets.type)[:num_items]  # a version has its carried nodes after these
                others.append(member_scores(model.scorer, its_users, its_items))
        return self._rank(users.type, histories, others, targets, users.indices, pairs)

    def score_pairs(self, queries: Nodes, targets: Nodes, pairs: Array) -> Any:
        arrays, by_history = self.arrays_for(queries.type, targets.type)
        return self.score_users(arrays, queries, targets, pairs) if by_history else self.score(queries, targets)

    def history(self, queries: Nodes, type: str) -> sparse.csr_array:
        arrays, by_history = self.arrays_for(queries.type, type)
        if not by_history:
            return sparse.csr_array((len(queries), 0))
        return self._histories(arrays).of(queries.indices).matrix(last=_USER_HALF_LIFE)

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        scores, (arrays, by_history) = super().score(queries, targets), self.arrays_for(queries.type, targets.type)
        if by_history or "related" in arrays or queries.added is not None:
            return scores
        return _content_behind(scores, arrays, queries.indices, targets.indices)

    def influence(self, owners: str, type: str, items: Array, targets: Array) -> Any:
        scores = super().influence(owners, type, items, targets)
        return _content_behind(scores, self.arrays_for(owners, type)[0], items, targets)

    @staticmethod
    def _histories(arrays: dict[str, Any]) -> Histories:
        """In a stored blend that has no relevance, every pair has all of it."""
        stored = {"history_relevance": np.broadcast_to(np.float32(1), len(arrays["history_ages"]))} | arrays
        return Histories(*(stored[f"history_{name}"] for name in Histories._fields))

    def _num_items(self, source: str, target: str) -> int:
        arrays, _ = self.arrays_for(source, target)
        return len(arrays["popularity"])

    def _read_task(self, source: str, target: str) -> tuple[Signals, Rankers]:
        arrays, _ = self.arrays_for(source, target)
        members = list(self._members)
        named = with_names(arrays, members)
        return Signals(named, members), Rankers.of(named)

    def _rank(
        self,
        source: str,
        histories: Histories,
        others: list[Any],
        targets: Nodes,
        users: Array | None = None,
        pairs: Array | None = None,
    ) -> Any:
        """Of the signals' candidates, or else of the `pairs`."""
        arrays, _ = self.arrays_for(source, targets.type)
        signals, rankers = self._signals_and_rankers(source, targets.type)
        allowed, among = np.zeros(histories.weights.shape[1], bool), targets.among
        allowed[: len(targets.by_index)] = targets.by_index

        def chances(rows: Array) -> sparse.csr_array:
            own = histories if len(rows) == histories.weights.shape[0] else histories.of(rows)
            numbers = None if users is None else users[rows]
            asked = None if pairs is None else keys_at(pairs, rows)
            candidates = signals.candidates(own, [each[rows] for each in others], allowed, self._depth, numbers, asked)
            values = with_newcomers(
                rankers.chances(candidates), candidates, own, allowed if among is None else among, arrays
            )
            indptr = np.searchsorted(candidates.users, np.arange(len(rows) + 1)).astype(np.int32)
            return sparse.csr_array((values, candidates.items.astype(np.int32), indptr), (len(rows), len(allowed)))

        return at_columns(stacked(in_threads(chances, histories.weights.shape[0])), targets.indices)


class NextItemScorer(BlendScorer):
    """A session's query holds its clicks where a vector would be."""

    max_clicks = MAX_CLICKS

    def __init__(self, stored: StoredModel, members: list[str], longest_list: int) -> None:
        super().__init__(stored, members, longest_list)
        self._ranking = cache(
            lambda name, type: Recommender(self._members[name], type).ranking(np.arange(self._num_items(type, type)))
        )

    def sessions(self, clicks: Array, items: Nodes) -> Nodes:
        statuses = np.where(clicks[:, -1] >= 0, Status.inferred, Status.cold)
        return Nodes(SESSION, np.arange(len(clicks)), statuses, clicks)

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        return self._score_sessions(queries, targets) if queries.type == SESSION else super().score(queries, targets)

    def score_pairs(self, queries: Nodes, targets: Nodes, pairs: Array) -> Any:
        return (
            self._score_sessions(queries, targets, pairs) if queries.type == SESSION else self.score(queries, targets)
        )

    def _score_sessions(self, queries: Nodes, targets: Nodes, pairs: Array | None = None) -> Any:
        others = [finite(self._ranking(name, targets.type)(queries.vectors)) for name in self._members]
        return self._rank(targets.type, self._session_histories(queries, targets.type), others, targets, pairs=pairs)

    def history(self, queries: Nodes, type: str) -> sparse.csr_array:
        if queries.type != SESSION:
            return sparse.csr_array((len(queries), 0))
        return self._session_histories(queries, type).matrix(last=_SESSION_HALF_LIFE)

    def influence(self, owners: str, type: str, items: Array, targets: Array) -> Any:
        return super().influence(type, type, items, targets)

    def _session_histories(self, sessions: Nodes, type: str) -> Histories:
        return session_histories(sessions.vectors, self._num_items(type, type))
