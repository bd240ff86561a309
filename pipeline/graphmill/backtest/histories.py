"""What a version knew of a list's owners and items, and the baselines that follow from that."""

from typing import Protocol

import numpy as np
import pyarrow as pa

from graphmill.backtest.subjects import Subject
from graphmill.config.sessions import SESSIONS
from graphmill.config.target import Target
from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks
from graphmill.dataset.sources import LogSpec
from graphmill.dataset.view import Dataset
from graphmill.evaluate.quality import baseline_lists
from graphmill.ranking.baselines import fit_baselines, log_of_baselines, recent_popularity
from graphmill.ranking.lists.maker import ListMaker
from graphmill.ranking.lists.queries import make_queries, without_dislikes
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import from_keys, keys_of
from graphmill.spark.workers import on_threads
from graphmill.store.parts import indices_in
from graphmill.store.splits import Split


class History(Protocol):
    owner_counts: Array  # how many items each owner has had
    item_counts: Array  # how many owners, or sessions, each item has had

    def indices(self, owners: pa.Array) -> Array:
        """The number of the owner with each ID, or -1."""

    def queries(self, owners: Array) -> Queries:
        """For these ascending numbers, with what the list's `exclude` forbids them."""

    def baselines(self, rules: Rules, queries: Queries) -> dict[str, Array]: ...


def history_of(dataset: Dataset, subject: Subject) -> History:
    if subject.relation == SESSIONS:
        return _LatestSessions(dataset, subject.settings)
    return _Edges(dataset, subject.settings, subject.target)


def default_baseline(dataset: Dataset, subject: Subject, rules: Rules) -> Array:
    """What both baselines give an owner of whom they know nothing."""
    settings, by_session = subject.settings, subject.relation == SESSIONS
    spec = LogSpec.behind(dataset.config, settings.from_, settings.to, by_session, subject.target)
    with on_threads() as workers:
        popularity = recent_popularity(spec.read(dataset, workers))
    return ListMaker(settings, rules, None, popularity).default_list().indices


class _Edges:
    def __init__(self, dataset: Dataset, settings: TopK, target: Target | None) -> None:
        self._dataset, self._settings, self._target = dataset, settings, target
        edges = dataset.edges(settings.from_, settings.to)
        self.owner_counts: Array = np.diff(edges.indptr)
        self.item_counts: Array = np.bincount(edges.indices, minlength=edges.shape[1])

    def indices(self, owners: pa.Array) -> Array:
        return self._dataset.indices(self._settings.from_, owners)

    def queries(self, owners: Array) -> Queries:
        return make_queries(self._dataset, self._settings, Nodes.plain(self._settings.from_, owners))

    def baselines(self, rules: Rules, queries: Queries) -> dict[str, Array]:
        if not (spec := log_of_baselines(self._dataset.config, self._settings, self._target)):
            return {}
        with on_threads() as workers:
            arrays = fit_baselines(spec.read(self._dataset, workers), spec.users == (self._settings.from_,))
            return baseline_lists(self._settings, rules, queries, arrays)


class _LatestSessions:
    """A user's next-item list is made from their latest session, which is the only one that names the user."""

    def __init__(self, dataset: Dataset, settings: TopK) -> None:
        self._dataset, self._settings = dataset, settings
        sessions = pa.concat_tables(dataset.sessions([split for split in Split if split != Split.test_file]))
        latest = sessions.filter(sessions["user"].is_valid())
        self._users, clicks = latest["user"], Clicks.of(latest["items"])
        shape = max(len(latest), 1), dataset.counts[settings.to]
        self._latest = from_keys(np.unique(pair_keys(clicks.sessions, clicks.items)), shape)
        with on_threads() as workers:
            log = LogSpec((), settings.to).read(dataset, workers)
            self._baselines = fit_baselines(log, by_history=False) | {"history": self._latest}
            self.item_counts: Array = log.total(
                lambda shard: np.bincount(shard.histories.weights.indices, minlength=shape[1])
            )
        self.owner_counts: Array = np.diff(self._latest.indptr)

    def indices(self, owners: pa.Array) -> Array:
        return indices_in(owners, self._users)

    def queries(self, owners: Array) -> Queries:
        own = self._latest[owners]
        seen, settings = np.sort(keys_of(own)), self._settings
        banned, only = seen if settings.exclude else seen[:0], seen if settings.only else None
        queries = Queries(Nodes.plain(settings.from_, owners), banned, only)
        if not len(self._users):
            return queries
        return without_dislikes(self._dataset, self._settings, queries, self._users.take(owners).combine_chunks())

    def baselines(self, rules: Rules, queries: Queries) -> dict[str, Array]:
        return baseline_lists(self._settings, rules, queries, self._baselines)
