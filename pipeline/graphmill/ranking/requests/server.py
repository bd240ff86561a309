"""One of a version's lists for given owners and histories, by the code that the export uses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks
from graphmill.errors import InputError
from graphmill.ranking.fresh import takes_histories, unknown_nodes, with_added
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.lists.search import by_boost
from graphmill.ranking.next_items import session_queries
from graphmill.ranking.requests.node_table import NodeTable
from graphmill.ranking.scorers import Nodes, Scorer, SessionScorer
from graphmill.ranking.stored import VersionModel
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, pair_keys, sorted_distinct, split_keys
from graphmill.runtime.hashing import scramble
from graphmill.runtime.sparse import from_keys, rows_of, rows_or_nothing
from graphmill.store.outputs import Status


class ListServer:
    """Owners are indices, with -1 for an unknown one. So are the items of their histories. Threads may share it.

    `arrays` are those of the list's `ListRules`, and with none it keeps no rules.
    """

    def __init__(
        self,
        model: VersionModel,
        scorer: Scorer,
        settings: TopK,
        arrays: Mapping[str, Any],
        table_of: Callable[[str], NodeTable],
    ) -> None:
        self._model, self._scorer, self._arrays, self._table_of = model, scorer, arrays, table_of
        self.settings, self.targets = settings, table_of(settings.to)
        self.by_session = bool(model.item_type) and settings.from_ != settings.to
        rules = Rules.of(arrays)
        if self.targets.ids.null_count:  # the arrays of a cleaned copy still have the deleted nodes
            is_there = self.targets.ids.is_valid().to_numpy(zero_copy_only=False)
            rules = replace(
                rules, allowed=is_there if rules.allowed is None else rules.allowed & is_there[: len(rules.allowed)]
            )
        self._maker = ListMaker(settings, rules, Source(scorer, self.targets.listable), arrays.get("popularity"))
        if self.targets.is_held:  # so that no request has to pick the allowed and the boosted ones
            allowed = map(self._maker.allowed, self.targets.listable())
            self._maker.source = Source(
                scorer, [share for part in allowed for share in by_boost(part, rules)].copy, are_allowed=True
            )
        self._new_items = NewItemSlots(self._maker, arrays["new_items"]) if "new_items" in arrays else None

    @property
    def admits_unknown(self) -> bool:
        """Whether an item of which the version knows nothing keeps the rules."""
        return not (self.settings.where or self.settings.same or self.settings.only)

    def lists(self, owners: Array, histories: Clicks, k: int, exclude_seen: bool = False) -> TopKResult:
        queries = self._queries(owners, histories, exclude_seen)
        lists, num_own = self._rank(queries, owners, max(min(k, len(self.targets)), 1))
        # As in the default list, no slot is kept for new items where nothing is known.
        if self._new_items and len(places := np.flatnonzero((owners >= 0) | queries.nodes.known)):
            seeds = np.where(owners >= 0, owners, _seeds_of(histories))
            for some, asking in self._by_grouping(queries, owners, places):
                filled, _ = self._new_items.fill(asking, lists.at(some), num_own[some], seeds[some])
                lists.scores[some], lists.indices[some] = filled.scores, filled.indices
        return lists

    def order(self, owner: int, history: Clicks, page: Array) -> TopKResult:
        """The items of a page, which are `can_list`, as one list."""
        queries, page = self._queries(owners := np.array([owner]), history, False), sorted_distinct(page)
        only = page if queries.only is None else np.intersect1d(page, queries.only)
        return self._rank(queries._replace(only=only), owners, max(len(page), 1))[0]

    def can_list(self, items: Array) -> Array:
        """Not an unknown item, nor one that is only carried from an earlier version."""
        can_list: Array = (items >= 0) & (self.targets.at(items).statuses != Status.carried)
        return can_list

    def _rank(self, queries: Queries, owners: Array, k: int) -> tuple[TopKResult, Array]:
        lists, num_own = TopKResult(len(owners), k), np.zeros(len(owners), np.int64)
        for places, some in self._by_grouping(queries, owners, np.arange(len(owners))):
            rank = self._maker.rank_without_groups if some.groups is None else self._maker.rank
            found, num_own[places] = rank(some, k)
            lists.scores[places], lists.indices[places] = found.scores, found.indices
        return lists, num_own

    def _by_grouping(self, queries: Queries, owners: Array, places: Array) -> Iterator[tuple[Array, Queries]]:
        """As in the default list, `same` does not apply where nothing is known of the owner."""
        is_grouped = np.zeros(len(places), bool)
        if queries.groups is not None:
            is_grouped = ((owners >= 0) | (np.diff(queries.groups.indptr) > 0))[places]
        if len(some := places[is_grouped]):
            yield some, queries.at(some)
        if len(some := places[~is_grouped]):
            yield some, queries.at(some)._replace(groups=None)

    def _queries(self, owners: Array, histories: Clicks, exclude_seen: bool) -> Queries:
        """A history counts as every relation of the list's `exclude` and `only`."""
        settings, histories = self.settings, histories.only(histories.items >= 0)
        seen = sorted_distinct(pair_keys(histories.sessions, histories.items))
        is_alike = settings.from_ == settings.to
        # Items that are like a cart's keep the rules of each of its items.
        heeded = np.append(pair_keys(np.arange(len(owners)), owners)[owners >= 0], seen if is_alike else seen[:0])
        banned = [self._of_owners("banned", heeded), heeded if is_alike else seen[:0]]
        if exclude_seen or settings.exclude:
            banned.append(seen)
        only = groups = None
        if settings.only:
            only = sorted_distinct(np.append(self._of_owners("only", heeded), seen[self.can_list(split_keys(seen)[1])]))
        if (of_owners := self._arrays.get("owner_groups")) is not None:
            groups = from_keys(self._of_owners("owner_groups", heeded), (len(owners), of_owners.shape[1]))
        return Queries(self._nodes(owners, histories), sorted_distinct(np.concatenate(banned)), only, groups)

    def _of_owners(self, name: str, owners: Array) -> Array:
        """From keys of a query's place and an owner, to those of the place and each entry of the owner's row."""
        if name not in self._arrays or not len(owners):
            return owners[:0]
        places, indices = split_keys(owners)
        rows = rows_or_nothing(self._arrays[name], indices)
        return sorted_distinct(pair_keys(places[rows_of(rows)], rows.indices))

    def _nodes(self, owners: Array, histories: Clicks) -> Nodes:
        model, settings = self._model, self.settings
        if self.by_session:
            assert isinstance(self._scorer, SessionScorer)
            return session_queries(self._scorer, model.all_nodes(settings.to), histories, settings).nodes
        if len(histories.items) and not takes_histories(self._scorer):
            raise InputError(
                f"{model.published.algorithm} cannot score a history that the run has not seen.\n"
                "Give only the user, or read the published list."
            )
        if (owners >= 0).any():
            nodes = self._table_of(settings.from_).at(owners)
        else:
            nodes = unknown_nodes(settings.from_, len(owners), model.published.dim)
        return with_added(self._scorer, nodes, histories, self.targets.at)


def _seeds_of(histories: Clicks) -> Array:
    """A number below 2^31 for each, so that different carts draw different new items."""
    sums = np.append(np.uint64(0), scramble(histories.items).cumsum())[histories.offsets]
    return (np.diff(sums) >> np.uint64(33)).astype(np.int64)
