"""Filling lists under their rules: with the pins, from an index, from the model's scores, and from the fallback."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from graphmill.config.topk import TopK
from graphmill.ranking.lists.rules import Caps, Rules
from graphmill.ranking.lists.search import search
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, sorted_distinct, split_keys
from graphmill.runtime.sparse import entries_of

_DEPTH_FACTOR = 4  # how much deeper than k a search goes where a rule may turn its results down
_POPULAR_AT_FIRST, _MAX_POPULAR_AT_ONCE = 256, 1 << 16
_MAX_POPULAR = 10_000  # that are tried under caps, whose combinations of values may be endless
# Beside an index, so many targets are scored exactly: of each boost, and of each combination of capped values.
_MAX_BOOSTED, _MAX_ALIKE = 10_000, 1000
_PINNED = np.finfo(np.float32).max  # a pin's score until its list is finished


class Source(NamedTuple):
    """Where entries come from."""

    scorer: Scorer
    targets: Callable[[], Iterable[Nodes]]
    search_index: Callable[[Queries, int], TopKResult] | None = None  # of the allowed targets
    are_allowed: bool = False  # whether all its targets are


class _PopularityScorer(NamedTuple):
    """Its scores lie between -1 and 0."""

    shares: Array | None  # of the highest popularity

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        shares = np.zeros(len(targets)) if self.shares is None else self.shares[targets.indices]
        return np.tile(shares - 1, (len(queries), 1))


class ListMaker:
    """Entries are taken best first, and one that would break a rule is passed over."""

    def __init__(self, settings: TopK, rules: Rules, source: Source | None, popularity: Array | None = None) -> None:
        self.settings, self.rules, self.source, self._popularity = settings, rules, source, popularity
        self._most_popular = cache(self._find_most_popular)

    def with_rules(self, rules: Rules) -> "ListMaker":
        return self if rules is self.rules else ListMaker(self.settings, rules, self.source, self._popularity)

    def rank(self, queries: Queries, k: int | None = None) -> tuple[TopKResult, Array]:
        """The lists, and how many entries of each come before the fallback's."""
        return self._rank(self.rules.with_groups(queries), k or self.settings.k)

    def rank_without_groups(self, queries: Queries, k: int | None = None) -> tuple[TopKResult, Array]:
        """For owners about whom nothing is known, so `same` does not apply."""
        return self._rank(queries._replace(groups=None), k or self.settings.k)

    def default_list(self) -> TopKResult:
        """It is empty under `only`, and under `max_lists`, since any number of owners get it."""
        if self.settings.only or self.settings.max_lists:
            return TopKResult(1, self.settings.k)
        anyone = Nodes.plain(self.settings.from_, np.zeros(1, int))
        maker = ListMaker(self.settings, self.rules, None, self._popularity)
        return maker.rank_without_groups(Queries(anyone, banned=np.empty(0, np.int64)))[0]

    def _rank(self, queries: Queries, k: int) -> tuple[TopKResult, Array]:
        lists = TopKResult(len(queries.nodes), k)
        self.add_pins(lists, queries)
        self.add_from_model(lists, queries)
        num_own = lists.filled.sum(1)
        self.add_popular(lists, queries)
        return finished(lists, num_own), num_own

    def add_pins(self, lists: TopKResult, queries: Queries) -> None:
        if count := len(self.rules.pins):
            pins, places = TopKResult(len(queries.nodes), count), np.arange(len(queries.nodes))
            pins.scores[:], pins.indices[:] = _PINNED, self.rules.pins
            self.take(lists, places, self.permitted(_besides(lists, queries), pins))

    def add_from_model(self, lists: TopKResult, queries: Queries) -> None:
        if not (source := self.source):
            return
        places = np.flatnonzero(queries.nodes.known)
        if source.search_index and queries.only is None:
            asking = _besides(lists, queries).at(places)
            self.take(lists, places, self._search_index(source, asking, lists.indices.shape[1]))
            if self.rules.caps or (self.settings.max_lists and self.rules.allowed is not None):
                source = source._replace(targets=partial(self._first_of_the_alike, source))
        self._fill(lists, queries, places, source, self.rules)

    def add_popular(self, lists: TopKResult, queries: Queries) -> None:
        """Under `only`, what the model cannot score is listed even with no fallback."""
        if not len(places := self._short(lists, np.arange(len(queries.nodes)))):
            return
        scorer, rules = _PopularityScorer(self._shares), self._rules_of_fallback
        if queries.only is not None:
            targets = Nodes.plain(self.settings.to, sorted_distinct(split_keys(queries.only)[1]))
            self._fill(lists, queries, places, Source(scorer, partial(list, [targets])), rules)
        elif self._popularity is not None:
            # Of targets that the rules take alike, a list needs no more than it has entries and bans.
            needed = 2 ** np.ceil(np.log2(lists.indices.shape[1] + queries.num_banned()[places])).astype(np.int64)
            for count in np.unique(needed).tolist():
                some = places[needed == count]
                for targets in self._growing_parts(self._most_popular(count)):
                    if not len(some := self._short(lists, some)):
                        break
                    self._fill(lists, queries, some, Source(scorer, partial(list, [targets])), rules)

    def allowed(self, targets: Nodes) -> Nodes:
        return targets if self.rules.allowed is None else targets[self.rules.allowed[targets.indices]]

    def permitted(self, queries: Queries, found: TopKResult) -> TopKResult:
        """What was found with no regard to the rules, with gaps where they forbid an entry."""
        rows, columns = np.nonzero(found.filled)
        is_forbidden = ~self.rules.permits(queries, rows, found.indices[rows, columns])
        found.scores[rows[is_forbidden], columns[is_forbidden]] = -np.inf
        return found

    def take(self, lists: TopKResult, places: Array, found: TopKResult, most: Array | None = None) -> None:
        """Append what was found to the lists at `places`, as far as the caps allow.

        `most` has the size at which each of them stops, if that is not their full length.
        """
        sizes = lists.filled[places].sum(1)
        room = (lists.indices.shape[1] if most is None else most) - sizes
        is_taken = _within_caps(self.rules.caps, lists.at(places), found, room) if self.rules.caps else found.filled
        taken_so_far = is_taken.cumsum(1)
        rows, columns = np.nonzero(is_taken & (taken_so_far <= room[:, None]))
        ends = places[rows], sizes[rows] + taken_so_far[rows, columns] - 1
        lists.indices[ends], lists.scores[ends] = found.indices[rows, columns], found.scores[rows, columns]

    def _fill(self, lists: TopKResult, queries: Queries, places: Array, source: Source, rules: Rules) -> None:
        """Each search leaves out what the lists hold or may no longer take, so it adds an entry or is the last."""
        depth = lists.indices.shape[1] * (_DEPTH_FACTOR if rules.caps else 1)
        while len(places := self._short(lists, places)):
            so_far = lists.at(places)
            asking = _besides(so_far, queries.at(places))
            if rules.caps and so_far.filled.any():
                asking = asking._replace(barred=(rules.caps.full_values(so_far), rules.caps.values))
            targets = source.targets() if source.are_allowed else map(self.allowed, source.targets())
            found = search(source.scorer, asking, targets, depth, rules)
            self.take(lists, places, found)
            places = places[found.full]

    def _short(self, lists: TopKResult, places: Array) -> Array:
        """Those whose lists could take more."""
        length = lists.indices.shape[1]
        most = min(length, self.rules.caps.most) if self.rules.caps else length
        short: Array = places[lists.filled[places].sum(1) < most]
        return short

    def _search_index(self, source: Source, queries: Queries, k: int) -> TopKResult:
        """Only the entries that are surely above all that the index has left out."""
        assert source.search_index
        rules = self.rules
        is_filtered = rules.caps or rules.boosts is not None or queries.groups is not None
        nearest = source.search_index(queries, depth := k * (_DEPTH_FACTOR if is_filtered else 1))
        lowest, found = nearest.scores[:, -1:].copy(), TopKResult(len(queries.nodes), depth)
        if rules.boosts is not None and 0 < np.count_nonzero(is_raised := rules.boosts > 1) <= _MAX_BOOSTED:
            raised = (self.allowed(part[is_raised[part.indices]]) for part in source.targets())
            found = search(source.scorer, queries, raised, depth, rules)
        nearest = self.permitted(queries, nearest)
        found.merge(np.arange(len(lowest)), rules.boosted(nearest.scores, nearest.indices), nearest.indices)
        found.scores[found.scores < lowest] = -np.inf
        return found

    def _first_of_the_alike(self, source: Source) -> Iterator[Nodes]:
        """The busiest targets of each combination of values, for the lists whose nearest are all capped or taken."""
        return (part[self._is_among_first[part.indices]] for part in source.targets())

    @cached_property
    def _is_among_first(self) -> Array:
        allowed, caps = self.rules.allowed, self.rules.caps
        is_first = np.zeros(caps.values.shape[0], bool) if caps else np.zeros_like(allowed)
        targets = np.flatnonzero(self.rules.allows(np.arange(len(is_first))))
        is_first[targets] = self.rules.ranks_among_alike(targets) < _MAX_ALIKE
        return is_first

    @cached_property
    def _rules_of_fallback(self) -> Rules:
        """The boosts are in its shares already."""
        return self.rules.unsteered()

    @cached_property
    def _shares(self) -> Array | None:
        if self._popularity is None:
            return None
        boosted = self._popularity if self.rules.boosts is None else self._popularity * self.rules.boosts
        shares: Array = boosted / max(boosted.max(initial=0), 1e-30)
        return shares

    @cached_property
    def _by_popularity(self) -> tuple[Array, Array]:
        """The allowed targets, and how many before each the rules take alike."""
        assert self._shares is not None
        order = np.argsort(-self._shares, kind="stable")
        order = order[self.rules.allows(order)]
        return order, self.rules.ranks_among_alike(order)

    def _find_most_popular(self, of_each_kind: int) -> Array:
        order, ranks = self._by_popularity
        targets: Array = order[ranks < of_each_kind]
        return targets[:_MAX_POPULAR] if self.rules.caps and self.rules.target_groups is None else targets

    def _growing_parts(self, order: Array) -> Iterator[Nodes]:
        """Most lists are full after the first."""
        start, stop = 0, _POPULAR_AT_FIRST + self.settings.k
        while start < len(order):
            yield Nodes.plain(self.settings.to, np.sort(order[start:stop]))
            start, stop = stop, min(8 * stop, stop + _MAX_POPULAR_AT_ONCE)


def finished(lists: TopKResult, num_own: Array) -> TopKResult:
    """With scores that never rise. The fallback's lie below the model's, and a pin has that of the entry after it."""
    is_own = np.arange(lists.indices.shape[1]) < num_own[:, None]
    order = np.argsort(np.where(is_own, -lists.scores, np.inf), axis=1, kind="stable")  # a later search may find higher
    lists.indices, scores = (np.take_along_axis(each, order, 1) for each in (lists.indices, lists.scores))
    scores = np.where(is_own, scores, scores + scores.min(1, keepdims=True, where=is_own, initial=0))
    is_pinned = scores == _PINNED
    highest = scores.max(1, keepdims=True, where=~is_pinned, initial=-np.inf)
    lists.scores = np.where(is_pinned, np.where(highest > -np.inf, highest, 0), scores)
    return lists


def _besides(lists: TopKResult, queries: Queries) -> Queries:
    """With what their lists hold banned too."""
    listed = lists.keys()
    return queries._replace(banned=sorted_distinct(np.append(queries.banned, listed))) if len(listed) else queries


def _within_caps(caps: Caps, lists: TopKResult, found: TopKResult, room: Array) -> Array:
    """Which of the found entries the lists take, if each goes through its own in order until it has no `room`."""
    # Each pair of a list and a value gets a counter, which starts at the entries that the list has with that value.
    num_lists, (columns, rows) = len(room), np.nonzero(found.filled.T)
    held_rows, held_targets = split_keys(lists.keys())
    entries, values = entries_of(caps.values, np.append(found.indices[rows, columns], held_targets))
    pairs, counters = np.unique(
        np.append(rows, held_rows)[entries] + num_lists * values.astype(np.int64), return_inverse=True
    )
    num_found = np.searchsorted(entries, len(rows))
    left = caps.limits[pairs // max(num_lists, 1)] - np.bincount(counters[num_found:], minlength=len(pairs))

    is_taken = found.filled & (found.filled.cumsum(1) <= room[:, None])
    if (np.bincount(counters[:num_found], is_taken[rows, columns][entries[:num_found]], len(pairs)) <= left).all():
        return is_taken  # as no cap is reached

    room = room.copy()
    rows, bounds = (
        rows[entries[:num_found]],
        np.searchsorted(columns[entries[:num_found]], np.arange(is_taken.shape[1] + 1)),
    )
    for column, is_found in enumerate(found.filled.T):
        if not (room > 0).any():
            is_taken[:, column:] = False
            break
        its_rows, its_counters = (
            rows[bounds[column] : bounds[column + 1]],
            counters[bounds[column] : bounds[column + 1]],
        )
        takes = is_found & (room > 0)
        takes[its_rows[left[its_counters] <= 0]] = False
        left[its_counters[takes[its_rows]]] -= 1
        is_taken[:, column] = takes
        room -= takes
    return is_taken
