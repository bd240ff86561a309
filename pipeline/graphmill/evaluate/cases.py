"""Test cases: what some users took, among the edges that are held out or that are new since a version."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.config.edges import Direction
from graphmill.dataset.view import Dataset, Events
from graphmill.evaluate.holdout import has_edges
from graphmill.evaluate.quality import MAX_USERS, sample_truth
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import from_keys, rows_of
from graphmill.store.csr import arcs_from
from graphmill.store.outputs import Adjacency

_USERS_READ = 20 * MAX_USERS  # most have no edge that is held out or new


class Cases(NamedTuple):
    users: Array  # ascending
    owners: Array  # whose lists are asked: the users' own, or for similar items those of one item that each has
    truth: sparse.csr_array  # a row for each user


class CaseFinder:
    """Among the edges of `way`, whose sources it calls users. Pairs are keys of a user's and a target's index."""

    def __init__(self, dataset: Dataset, way: Direction) -> None:
        self._dataset, self._way, self._random = dataset, way, np.random.default_rng(dataset.seed)
        self._users = self.some_users(_USERS_READ)

    def some_users(self, most: int) -> Array:
        count = self._dataset.counts[self._way.src_type]
        return np.sort(self._random.choice(count, min(count, most), replace=False))

    def learnt(self, users: Array) -> Array:
        return self._pairs(users, self._dataset.graph.adjacencies)

    def held_out(self) -> Array:
        return self._pairs(self._users, self._dataset.graph.held_out)

    def new_since(self, earlier: Dataset, repeats: bool) -> Array:
        """The pairs that `earlier` lacks, and with `repeats` those that have been taken again since."""
        graph = self._dataset.graph
        pairs = self._pairs(self._users, graph.adjacencies, graph.held_out)
        pairs = pairs[~self.are_in(earlier, pairs, trained_on=False)]
        return np.union1d(pairs, self._taken_after(earlier)) if repeats else pairs

    def are_in(self, other: Dataset, pairs: Array, trained_on: bool = True) -> Array:
        ends, (users, targets) = self._way[2:], split_keys(pairs)
        ids = self._dataset.ids(ends[0], users), self._dataset.ids(ends[1], targets)
        return has_edges(other, ends, *ids, trained_on)

    def cases(self, pairs: Array, owner_type: str) -> Cases:
        users, truth = sample_truth(pairs, self._dataset.counts[self._way.dst_type], self._dataset.seed)
        if owner_type == self._way.src_type:
            return Cases(users, users, truth)
        # The owner is drawn from the user's other items. A user who has none gives up one of the answers.
        answers, (its_users, others) = pair_keys(rows_of(truth), truth.indices), split_keys(self.learnt(users))
        pool = np.union1d(answers, pair_keys(np.searchsorted(users, its_users), others))
        places, _ = split_keys(pool)
        order = np.lexsort((self._random.random(len(pool)), np.isin(pool, answers), places))
        drawn = pool[order[np.searchsorted(places, np.arange(len(users)))]]
        truth = from_keys(np.setdiff1d(answers, drawn), truth.shape)
        left = np.flatnonzero(np.diff(truth.indptr))
        return Cases(users[left], split_keys(drawn)[1][left], truth[left])

    def _pairs(self, users: Array, *kinds: list[Adjacency]) -> Array:
        graph = self._dataset.graph
        src, dst = map(graph.type_named, self._way[2:])
        shards = graph.shards_of(self._way, *kinds)
        places, targets = arcs_from(self._dataset.root, shards, graph.num_shards, src.first_row + users)
        return np.unique(pair_keys(users[places], targets - dst.first_row))

    def _taken_after(self, earlier: Dataset) -> Array:
        relation, _, user_type, target_type = self._way

        def events_of(dataset: Dataset, users: Array) -> Events:
            is_wanted = np.zeros(dataset.counts[user_type], bool)
            is_wanted[users[users >= 0]] = True
            return dataset.events(user_type, target_type, [relation], is_wanted)

        before = events_of(earlier, earlier.indices(user_type, self._dataset.ids(user_type, self._users)))
        if not len(before.times):
            return np.empty(0, np.int64)
        events = events_of(self._dataset, self._users)
        events = events.only(events.times > before.times.max())
        return pair_keys(events.sources, events.targets)
