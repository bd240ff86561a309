"""The best targets of each query among those that `only` and `same` leave it, with their boosts.

Where a query is left few targets, just those pairs are scored. Each larger group, and each boosted share of the
targets, has a search of its own, so that a model which proposes candidates does so among them.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.pairs import search_pairs
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.topk import Queries, TopKResult, search_exactly
from graphmill.runtime.arrays import Array, is_among, pair_keys, sorted_distinct, split_keys
from graphmill.runtime.sparse import entries_of, rows_of

SMALL_GROUP = 128  # targets
_QUERIES_AT_ONCE = 8192  # whose pairs are listed


def search(scorer: Scorer, queries: Queries, targets: Iterable[Nodes], k: int, rules: Rules) -> TopKResult:
    """`targets` are allowed, and each part has ascending indices."""
    if queries.only is None and queries.groups is None and rules.boosts is None:
        return search_exactly(scorer, queries, targets, k)
    best, everyone = TopKResult(len(queries.nodes), k), np.arange(len(queries.nodes))
    for part in (share for whole in filter(len, targets) for share in by_boost(whole, rules)):
        for places, found in _searches(scorer, queries, everyone, part, k, rules):
            best.merge(places, rules.boosted(found.scores, part.indices[0]), found.indices)
    return best


def by_boost(targets: Nodes, rules: Rules) -> Iterable[Nodes]:
    """The shares of the targets that have one factor each."""
    factors = None if rules.boosts is None else rules.boosts[targets.indices]
    if factors is None or (factors == factors[:1]).all():
        return [targets]
    return filter(len, (targets.share(factors == each) for each in rules.factors))


def _searches(
    scorer: Scorer, queries: Queries, everyone: Array, targets: Nodes, k: int, rules: Rules
) -> Iterator[tuple[Array, TopKResult]]:
    """Each gives the places of some queries, and what it has found for them."""
    if queries.only is None and queries.groups is None:
        yield everyone, search_exactly(scorer, queries, [targets], k)
        return
    for start in range(0, len(everyone), _QUERIES_AT_ONCE):
        some = queries.at(places := everyone[start : start + _QUERIES_AT_ONCE])
        if len(pairs := _few_pairs(some, rules)):
            yield places, search_pairs(scorer, some, targets, pairs, k)
    for places, members in _large_groups(queries, rules) if queries.only is None else ():
        if len(members := members[is_among(members, targets.indices)]):
            share = targets.share(np.searchsorted(targets.indices, members))
            yield places, search_exactly(scorer, queries.at(places), [share], k)


def _few_pairs(queries: Queries, rules: Rules) -> Array:
    """Those of `only`, or else those of the small groups."""
    if queries.only is not None:
        pairs: Array = queries.only[rules.permits(queries, *split_keys(queries.only))]
        return pairs
    assert queries.groups is not None
    is_small = _sizes(rules, queries.groups.indices) <= SMALL_GROUP
    entries, targets = entries_of(rules.members, queries.groups.indices[is_small])
    return sorted_distinct(pair_keys(rows_of(queries.groups)[is_small][entries], targets))


def _large_groups(queries: Queries, rules: Rules) -> Iterator[tuple[Array, Array]]:
    """The places of each one's queries, and the indices of its targets."""
    assert queries.groups is not None
    is_large = _sizes(rules, queries.groups.indices) > SMALL_GROUP
    groups, places = split_keys(np.sort(pair_keys(queries.groups.indices, rows_of(queries.groups))[is_large]))
    starts, members = np.flatnonzero(np.diff(groups, prepend=-1)), rules.members
    for group, its_places in zip(groups[starts].tolist(), np.split(places, starts)[1:], strict=True):
        yield its_places, members.indices[members.indptr[group] : members.indptr[group + 1]]


def _sizes(rules: Rules, groups: Array) -> Array:
    sizes: Array = rules.members.indptr[groups + 1] - rules.members.indptr[groups]
    return sizes
