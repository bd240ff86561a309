"""Filling lists under their rules: from an index, from the model's exact scores, and then from the fallback."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphmill.config.topk import TopK
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.topk import Queries, TopKResult, search_exactly
from graphmill.runtime.arrays import Array, pair_keys, sorted_distinct

_DEPTH_FACTOR = 4  # how much deeper than k a search goes where a rule may turn its results down
_POPULAR_AT_FIRST, _MAX_POPULAR_AT_ONCE = 256, 1 << 16


class Source(NamedTuple):
    """Where entries come from."""

    scorer: Scorer
    targets: Callable[[], Iterable[Nodes]]
    search_index: Callable[[Queries, int], TopKResult] | None = None  # of the allowed targets


class _FixedScorer(NamedTuple):
    scores: Array

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        return np.tile(self.scores[targets.indices], (len(queries), 1))


class ListMaker:
    """Entries are taken best first, and one that would break a rule is passed over."""

    def __init__(self, settings: TopK, rules: Rules, source: Source | None, popularity: Array | None = None) -> None:
        self.settings, self.rules, self.source, self._popularity = settings, rules, source, popularity

    def rank(self, queries: Queries) -> tuple[TopKResult, Array]:
        """The lists, and how many entries of each are the model's own."""
        lists = TopKResult(len(queries.nodes), self.settings.k)
        if self.source:
            self._fill_from_model(lists, queries, self.source)
        num_own = lists.filled.sum(1)
        if self._popularity is not None:
            lowest = lists.scores.min(1, keepdims=True, where=lists.filled, initial=0)
            for source in self._popular_sources(self._popularity):
                self._fill(lists, queries, np.flatnonzero(~lists.full), source)
            is_fallback = np.arange(self.settings.k) >= num_own[:, None]
            lists.scores += np.where(is_fallback, lowest, 0)  # so that a list's scores never rise
        return lists, num_own

    def default_list(self) -> TopKResult:
        """For a node about which nothing is known, so `same` does not apply."""
        maker = ListMaker(self.settings, self.rules._replace(groups=None), None, self._popularity)
        anyone = Nodes.plain(self.settings.from_, np.zeros(1, int))
        lists, _ = maker.rank(Queries(anyone, banned=np.empty(0, np.int64)))
        return lists

    def _fill_from_model(self, lists: TopKResult, queries: Queries, source: Source) -> None:
        places = np.flatnonzero(queries.nodes.known)
        if source.search_index:
            found = source.search_index(queries.at(places), self._depth(filtered=bool(self.rules.groups)))
            self.take(lists, queries, places, found)
            places = places[~lists.full[places]]  # the index has not found enough, so these start again
            lists.scores[places], lists.indices[places] = -np.inf, -1
        self._fill(lists, queries, places, source)

    def _depth(self, filtered: bool = False) -> int:
        return self.settings.k * (_DEPTH_FACTOR if filtered or self.rules.caps else 1)

    def _popular_sources(self, popularity: Array) -> Iterator[Source]:
        """Ever more of the most popular, since most lists are full after the first. Scores lie between -1 and 0."""
        scorer = _FixedScorer(popularity / max(popularity.max(initial=0), 1e-30) - 1)
        order = np.argsort(-popularity, kind="stable")
        if self.rules.allowed is not None:
            order = order[self.rules.allowed[order]]
        start, stop = 0, _POPULAR_AT_FIRST + self.settings.k
        while start < len(order):
            targets = Nodes.plain(self.settings.to, np.sort(order[start:stop]))
            yield Source(scorer, partial(list, [targets]))
            start, stop = stop, min(8 * stop, stop + _MAX_POPULAR_AT_ONCE)

    def _fill(self, lists: TopKResult, queries: Queries, places: Array, source: Source) -> None:
        """Each search leaves out what the lists hold or may no longer take, so it adds an entry or is the last."""
        rules = self.rules
        while len(places):
            entries, asking = lists.indices[places], queries.at(places)
            rows, columns = np.nonzero(lists.filled[places])
            listed = pair_keys(rows, entries[rows, columns])
            asking = asking._replace(banned=sorted_distinct(np.append(asking.banned, listed)))
            targets = map(self.allowed, source.targets())
            barred = partial(self._capped, entries) if rules.caps and len(listed) else None
            found = search_exactly(
                source.scorer, asking, targets, self._depth(), rules.groups_of(asking.nodes.indices), barred
            )
            self.take(lists, queries, places, found)
            places = places[found.full & ~lists.full[places]]

    def allowed(self, targets: Nodes) -> Nodes:
        return targets if self.rules.allowed is None else targets[self.rules.allowed[targets.indices]]

    def _capped(self, entries: Array, places: Array, rows: Array, targets: Array) -> Array:
        """Whether each target has a value of which its list, `entries[places[row]]`, is full."""
        entries = entries[places]
        capped = np.zeros(np.broadcast_shapes(rows.shape, targets.shape), bool)
        for values, limit in self.rules.caps:
            # `counts` has a row for each list, and a column for each value that any of them holds.
            # Its first column stays 0, and stands for no value and for all other values.
            held = np.where(entries >= 0, values[entries], -1)
            distinct = np.union1d(held, [-1])
            counts = np.zeros((len(places), len(distinct)), np.int16)
            np.add.at(counts, (np.arange(len(places))[:, None], np.searchsorted(distinct, held)), held >= 0)
            columns = np.searchsorted(distinct, values[targets]).clip(max=len(distinct) - 1)
            columns[distinct[columns] != values[targets]] = 0
            capped |= (counts >= limit)[rows, columns]
        return capped

    def take(
        self, lists: TopKResult, queries: Queries, places: Array, found: TopKResult, most: Array | None = None
    ) -> None:
        """Append what was found to the lists at `places`: the best of every list, then the second best, and so on.

        `most` has the size at which each of them stops, if that is not k.
        """
        sizes, usable = lists.filled[places].sum(1), found.filled
        if self.rules.groups:
            source_groups, target_groups = self.rules.groups
            group = source_groups[queries.nodes.indices[places], None]
            usable &= (group >= 0) & (group == target_groups[found.indices])
        for column in np.flatnonzero(usable.any(0)):
            rows = np.flatnonzero(usable[:, column] & (sizes < (self.settings.k if most is None else most)))
            for values, limit in self.rules.caps:
                entries = lists.indices[places[rows]]
                value = values[found.indices[rows, column], None]
                shares_it = (entries >= 0) & (value >= 0) & (values[entries] == value)
                rows = rows[shares_it.sum(1) < limit]
            ends = places[rows], sizes[rows]
            lists.indices[ends] = found.indices[rows, column]
            lists.scores[ends] = found.scores[rows, column]
            sizes[rows] += 1
