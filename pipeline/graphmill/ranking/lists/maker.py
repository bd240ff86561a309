"""Filling lists under their rules: from an index, from the model's exact scores, and then from the fallback."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphmill.config.topk import TopK
from graphmill.dataset.sources import log_behind
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.topk import Queries, TopKResult, search_exactly
from graphmill.runtime.arrays import Array
from graphmill.store.run import Run

POPULAR_HALF_LIFE = 0.05
_DEPTH_FACTOR = 4  # how much deeper than k a search goes where a rule may turn its results down
_POPULAR_AT_FIRST = 256


def recent_popularity(run: Run, settings: TopK, by_session: bool) -> Array:
    return log_behind(run, settings.from_, settings.to, by_session).popularity(POPULAR_HALF_LIFE)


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
        self.settings, self._rules, self._source, self._popularity = settings, rules, source, popularity

    def rank(self, queries: Queries) -> tuple[TopKResult, Array]:
        """The lists, and how many entries of each are the model's own."""
        lists, known = TopKResult(len(queries.nodes), self.settings.k), np.flatnonzero(queries.nodes.known)
        if self._source and self._source.search_index:
            self._take(
                lists,
                queries,
                known,
                self._source.search_index(queries.at(known), self._depth(bool(self._rules.groups))),
            )
            known = known[~lists.filled[known, -1]]  # the index has not found enough, so these start again
            lists.scores[known], lists.indices[known] = -np.inf, -1
        if self._source:
            self._fill(lists, queries, known, self._source)
        own = lists.filled.sum(1)
        if self._popularity is not None:
            lowest = lists.scores.min(1, keepdims=True, where=lists.filled, initial=0)
            for source in self._popular_sources(self._popularity):
                self._fill(lists, queries, np.flatnonzero(~lists.filled[:, -1]), source)
            lists.scores += np.where(np.arange(self.settings.k) >= own[:, None], lowest, 0)
        return lists, own

    def default_list(self) -> TopKResult:
        """For a node about which nothing is known, so `same` does not apply."""
        maker = ListMaker(self.settings, self._rules._replace(groups=None), None, self._popularity)
        return maker.rank(Queries(Nodes.plain(self.settings.from_, np.zeros(1, int)), np.empty(0, np.int64)))[0]

    def _depth(self, filtered: bool = False) -> int:
        return self.settings.k * (_DEPTH_FACTOR if filtered or self._rules.caps else 1)

    def _popular_sources(self, popularity: Array) -> Iterator[Source]:
        """Ever more of the most popular, since most lists are full after the first. Scores lie between -1 and 0."""
        scorer = _FixedScorer(popularity / max(popularity.max(initial=0), 1e-30) - 1)
        order = np.argsort(-popularity, kind="stable")
        order = order if self._rules.allowed is None else order[self._rules.allowed[order]]
        start, stop = 0, _POPULAR_AT_FIRST + self.settings.k
        while start < len(order):
            yield Source(scorer, partial(list, [Nodes.plain(self.settings.to, np.sort(order[start:stop]))]))
            start, stop = stop, min(8 * stop, stop + (1 << 16))

    def _fill(self, lists: TopKResult, queries: Queries, places: Array, source: Source) -> None:
        """Each search leaves out what the lists hold or may no longer take, so it adds an entry or is the last."""
        rules = self._rules
        while len(places):
            some, (rows, columns) = queries.at(places), np.nonzero(lists.filled[places])
            some = some._replace(banned=np.union1d(some.banned, rows << 32 | lists.indices[places[rows], columns]))
            allowed = rules.allowed
            targets = (part if allowed is None else part[allowed[part.indices]] for part in source.targets())
            groups = rules.groups and (rules.groups[0][some.nodes.indices], rules.groups[1])
            barred = partial(self._capped, lists.indices[places]) if rules.caps and len(rows) else None
            found = search_exactly(source.scorer, some, targets, self._depth(), groups, barred)
            self._take(lists, queries, places, found)
            places = places[found.filled[:, -1] & ~lists.filled[places, -1]]

    def _capped(self, entries: Array, places: Array, rows: Array, targets: Array) -> Array:
        """Whether each target has a value of which its list is full."""
        capped = np.zeros(np.broadcast_shapes(rows.shape, targets.shape), bool)
        for values, limit in self._rules.caps:
            held = np.where(entries[places] >= 0, values[entries[places]], -1)
            distinct, numbers = np.unique(np.append(held, -1), return_inverse=True)
            counts = np.zeros((len(places), len(distinct)), np.int16)
            np.add.at(counts, (np.arange(len(places))[:, None], numbers[:-1].reshape(held.shape)), held >= 0)
            columns = np.searchsorted(distinct, values[targets]).clip(max=len(distinct) - 1)
            capped |= (counts >= limit)[rows, np.where(distinct[columns] == values[targets], columns, 0)]
        return capped

    def _take(self, lists: TopKResult, queries: Queries, places: Array, found: TopKResult) -> None:
        rules, sizes, k = self._rules, lists.filled[places].sum(1), self.settings.k
        usable = found.filled
        if rules.groups:
            own = rules.groups[0][queries.nodes.indices[places], None]
            usable &= (own >= 0) & (own == rules.groups[1][found.indices])
        for column in np.flatnonzero(usable.any(0)):
            rows = np.flatnonzero(usable[:, column] & (sizes < k))
            for values, limit in rules.caps:
                entries, value = lists.indices[places[rows]], values[found.indices[rows, column], None]
                rows = rows[((entries >= 0) & (value >= 0) & (values[entries] == value)).sum(1) < limit]
            cells = places[rows], sizes[rows]
            lists.indices[cells], lists.scores[cells] = found.indices[rows, column], found.scores[rows, column]
            sizes[rows] += 1
