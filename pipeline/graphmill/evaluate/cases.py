"""Test cases: what some users took, among the edges that are held out or that are new since a version."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.config.edges import Direction
from graphmill.config.target import Target
from graphmill.dataset.edge_source import event_worth
from graphmill.dataset.view import Dataset, Events
from graphmill.dataset.worth import best_of_pairs
from graphmill.evaluate.holdout import has_edges
from graphmill.evaluate.quality import MAX_USERS, sample_truth
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import from_keys, keys_of, rows_of, with_data
from graphmill.store.csr import arcs_from
from graphmill.store.outputs import Adjacency

_USERS_READ = 20 * MAX_USERS  # most have no edge that is held out or new
_EDGES_READ = 5_000_000


class Cases(NamedTuple):
    users: Array  # ascending
    owners: Array  # whose lists are asked: the users' own, or for similar items those of one item that each has
    truth: sparse.csr_array  # a row for each user, with what each answer is worth


class CaseFinder:
    """Among the edges of `way`, whose sources it calls users. Pairs are keys of a user's and a target's index."""

    def __init__(self, dataset: Dataset, way: Direction) -> None:
        self._dataset, self._way, self._random = dataset, way, np.random.default_rng(dataset.seed)
        self._users = self.some_users(_USERS_READ)

    def some_users(self, most: int) -> Array:
        """Fewer if they would have too many edges."""
        count, shards = self._dataset.counts[self._way.src_type], self._dataset.graph.shards_of(self._way)
        most = min(most, 1 + count * _EDGES_READ // max(sum(shard.neighbors.rows for shard in shards), 1))
        return np.sort(self._random.choice(count, min(count, most), replace=False))

    def learnt(self, users: Array) -> Array:
        return self._pairs(users, self._dataset.graph.adjacencies)

    def held_out(self) -> Array:
        return self._pairs(self._users, self._dataset.graph.held_out)

    def new_since(self, earlier: Dataset, repeats: bool, excluded: Collection[str] = ()) -> Array:
        """The pairs that `earlier` lacks. With `repeats` also those taken since, unless it has them `excluded`."""
        graph = self._dataset.graph
        pairs = self._pairs(self._users, graph.adjacencies, graph.held_out)
        pairs = pairs[~self.are_in(earlier, pairs, trained_on=False)]
        if not repeats:
            return pairs
        events = self._events_of(self._dataset, self._users)
        again = np.unique(pair_keys(events.sources, events.targets)[events.times > self._last_time(earlier)])
        if excluded:
            again = again[~self.are_in(earlier, again, trained_on=False, relations=excluded)]
        return np.union1d(pairs, again)

    def held_out_cases(self, pairs: Array, owner_type: str, target: Target) -> Cases:
        """The `cases` among some held-out pairs, with the answers that are worth something to the target."""
        if not target.title(self._dataset.config.edges):
            return self.cases(pairs, owner_type)
        return self._cases_by_worth(pairs, owner_type, target, self._held_out_events())

    def cases_since(self, earlier: Dataset, pairs: Array, owner_type: str, target: Target) -> Cases:
        """Likewise among pairs from `new_since`. What a user did before does not count."""
        if not target.title(self._dataset.config.edges):
            return self.cases(pairs, owner_type)
        events = Events.joined([self._events_of(self._dataset, self._users), self._held_out_events()])
        keys = pair_keys(events.sources, events.targets)
        is_new = np.isin(keys, pairs[~self.are_in(earlier, pairs, trained_on=False)])
        events = events.only(is_new | (events.times > self._last_time(earlier)))
        return self._cases_by_worth(pairs, owner_type, target, events)

    def are_in(self, other: Dataset, pairs: Array, trained_on: bool = True, relations: Collection[str] = ()) -> Array:
        ends, (users, targets) = self._way[2:], split_keys(pairs)
        ids = self._dataset.ids(ends[0], users), self._dataset.ids(ends[1], targets)
        return has_edges(other, ends, *ids, trained_on, relations)

    def cases(self, pairs: Array, owner_type: str) -> Cases:
        users, truth = sample_truth(pairs, self._dataset.counts[self._way.dst_type], self._dataset.seed)
        if owner_type == self._way.src_type:
            return Cases(users, users, truth)
        # The owner is drawn from the user's other items. A user who has none gives up one of the answers.
        answers, (its_users, others) = keys_of(truth), split_keys(self.learnt(users))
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

    def _cases_by_worth(self, pairs: Array, owner_type: str, target: Target, events: Events) -> Cases:
        of_events = event_worth(self._dataset, target, self._way.relation, events)
        worth = best_of_pairs(pairs, pair_keys(events.sources, events.targets), of_events)
        users, owners, truth = self.cases(pairs[worth > 0], owner_type)
        places = np.searchsorted(pairs, pair_keys(users[rows_of(truth)], truth.indices))
        return Cases(users, owners, with_data(truth, worth[places]))

    def _held_out_events(self) -> Events:
        return self._dataset.held_out_events(self._way, self._mask(self._dataset, self._users))

    def _events_of(self, dataset: Dataset, users: Array) -> Events:
        relation, _, user_type, target_type = self._way
        return dataset.events(user_type, target_type, [relation], self._mask(dataset, users))

    def _mask(self, dataset: Dataset, users: Array) -> Array:
        is_wanted = np.zeros(dataset.counts[self._way.src_type], bool)
        is_wanted[users[users >= 0]] = True
        return is_wanted

    def _last_time(self, earlier: Dataset) -> int:
        """Of the users' events there. If it has none, no time is later."""
        kind = self._way.src_type
        times = self._events_of(earlier, earlier.indices(kind, self._dataset.ids(kind, self._users))).times
        return int(times.max() if len(times) else np.iinfo(np.int64).max)
