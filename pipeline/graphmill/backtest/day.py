"""One list of one version against one later log, beside the shop's lists and the baselines."""

import datetime as dt
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphmill.backtest.against import ShopLists
from graphmill.backtest.histories import default_baseline, history_of
from graphmill.backtest.list_files import Wanted
from graphmill.backtest.logs import canonical
from graphmill.backtest.segments import segment_masks
from graphmill.backtest.subjects import Subject
from graphmill.backtest.version import Version
from graphmill.config.edges import Relation
from graphmill.dataset.worth import best_of_pairs
from graphmill.errors import InputError, printable
from graphmill.ranking.measures import ListMeasures, measure_lists
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.store.parts import indices_in

MODEL, AGAINST = "model", "against"
SHARED = "shared"  # as a segment: the users for whom the shop has a list


class Measured(NamedTuple):
    """A segment's owners, and for each contender the measures of their lists."""

    owners: pa.Array
    measures: dict[str, ListMeasures]


class DayScore(NamedTuple):
    date: dt.date  # on whose next day the lists were scored
    k: int
    segments: dict[str, Measured]
    coverage: dict[str, float]
    counts: Counter[str]  # of owners and entries, for the notes
    reading: str  # of the shop's lists


class LaterDay:
    """What a list's owners took later, as pairs of an owner's place in the later log and an item's number.

    Items have the version's numbers, and those that it lacks come after the others.
    """

    def __init__(self, version: Version, subject: Subject, pairs: pa.Table) -> None:
        self._version, self._subject, self._history = version, subject, history_of(version.dataset, subject)
        worth = _worth_of(pairs, version, subject)
        pairs, worth = pairs.filter(worth > 0), worth[worth > 0]
        ends = ("dst", "src") if subject.backward else ("src", "dst")
        owners, taken = (pairs[end].combine_chunks() for end in ends)
        self._owners, self._taken = owners.unique(), taken.unique()
        self._num_items = version.dataset.counts[subject.settings.to]
        # An unknown owner borrows the query of owner 0, and its results are never used.
        self._indices = self._history.indices(self._owners)
        asked, self._query_of = np.unique(self._indices.clip(0), return_inverse=True)
        self._queries = self._history.queries(asked)
        keys = np.unique(events := pair_keys(indices_in(owners, self._owners), self._numbers(taken)))
        keys = keys[~self._is_banned(*split_keys(keys))]
        (self._places, self._items), self._worth = split_keys(keys), best_of_pairs(keys, events, worth)

    @property
    def has_truth(self) -> bool:
        """Whether `exclude` has left any pair, and the log has anything in common with the version."""
        return bool(((self._items < self._num_items) | (self._indices[self._places] >= 0)).any())

    @property
    def wanted(self) -> Wanted:
        source, (_, kind) = self._version.config.inputs[self._subject.relation], self._subject.types
        src, dst = (source.src, source.dst) if isinstance(source, Relation) else (source.user, source.item)

        def is_entry(ids: pa.Array) -> Array:
            return self._numbers(canonical(ids, kind in self._version.integer_types)) >= 0

        return Wanted(self._subject.types, (dst, src) if self._subject.backward else (src, dst), is_entry)

    def score(self, date: dt.date, k: int, shop: ShopLists | None) -> DayScore:
        """Every list is cut to `k` entries."""
        scored, served = np.unique(self._places), self._version.lists(self._subject, self._owners)
        lists = {MODEL: self._as_matrix(served, k)}
        masks = segment_masks(self._history, self._indices[self._places], self._items)
        counts = Counter(
            owners=len(scored),
            unknown=int((self._indices[scored] < 0).sum()),
            unserved=int((_lengths(served)[scored] == 0).sum()),
        )
        if shop:
            self._require_common_ids(shop)
            theirs = shop.of(self._owners)
            lists[AGAINST], masks[SHARED] = self._as_matrix(theirs, k), _lengths(theirs)[self._places] > 0
            counts.update(self._count_flaws(_lengths(theirs)[scored], lists[AGAINST][scored], scored))
            counts["repeated"] = shop.repeats
        lists |= {name: each[:, :k] for name, each in self._baselines().items()}
        segments = {name: self._measure(lists, mask) for name, mask in masks.items()}
        coverage = {
            name: float(np.isin(np.arange(self._num_items), each[scored]).mean()) for name, each in lists.items()
        }
        return DayScore(date, k, segments, coverage, counts, shop.reading if shop else "")

    def _numbers(self, items: pa.Array) -> Array:
        """-1 for an item that neither the version nor the later log has."""
        known, later = self._version.dataset.indices(self._subject.settings.to, items), indices_in(items, self._taken)
        return np.where((known < 0) & (later >= 0), self._num_items + later, known)

    def _is_banned(self, places: Array, items: Array) -> Array:
        is_banned: Array = np.isin(pair_keys(self._query_of[places], items), self._queries.banned)
        return is_banned & (self._indices[places] >= 0)

    def _as_matrix(self, lists: pa.Array, k: int) -> Array:
        matrix = np.full((len(lists), k), -1)
        matrix[np.arange(k) < _lengths(lists)[:, None]] = self._numbers(pc.list_slice(lists, 0, k).flatten())
        return matrix

    def _baselines(self) -> dict[str, Array]:
        if not (rules := self._version.rules(self._subject.settings)):
            return {}
        if not (lists := self._history.baselines(rules, self._queries)):
            return {}
        default = default_baseline(self._version.dataset, self._subject, rules)
        is_known = self._indices[:, None] >= 0
        return {name: np.where(is_known, each[self._query_of], default) for name, each in lists.items()}

    def _measure(self, lists: dict[str, Array], chosen: Array) -> Measured:
        places, rows = np.unique(self._places[chosen], return_inverse=True)
        shape = len(places), self._num_items + len(self._taken)
        truth = sparse.csr_array((self._worth[chosen], (rows, self._items[chosen])), shape)
        measures = {name: measure_lists(each[places], truth) for name, each in lists.items()}
        return Measured(self._owners.take(places), measures)

    def _count_flaws(self, lengths: Array, entries: Array, places: Array) -> dict[str, int]:
        """What keeps the shop's lists for the owners at `places` from scoring."""
        k = entries.shape[1]
        is_filled = np.arange(k) < lengths[:, None]
        flags = {
            "unlisted": lengths == 0,
            "short": (lengths > 0) & (lengths < k),
            "long": lengths > k,
            "entries": is_filled,
            "foreign": is_filled & (entries < 0),
            "banned": self._is_banned(places[:, None], entries),
        }
        return {name: int(each.sum()) for name, each in flags.items()}

    def _require_common_ids(self, shop: ShopLists) -> None:
        """Or the shop would lose only because its IDs are spelt in another way."""
        owners, entries = shop.owners.drop_null(), shop.entries.flatten().unique()
        is_owner = (self._history.indices(owners) >= 0) | (indices_in(owners, self._owners) >= 0)
        src, dst = self._subject.types
        for role, kind, theirs, matches, ours in (
            ("owners", src, owners, is_owner, self._owners),
            ("entries", dst, entries, self._numbers(entries) >= 0, self._taken),
        ):
            if len(theirs) and not matches.any():
                raise InputError(
                    f"--against: none of the {role} in {shop.path} is among the log's IDs of the type {kind}. "
                    f"It has {_examples(theirs)}, and the log has {_examples(ours)}.\n"
                    f"{self._subject.key} needs rows of {src} and then {dst}, spelt as in the log. "
                    "To compare with another list, name it with --list."
                )


def _worth_of(pairs: pa.Table, version: Version, subject: Subject) -> Array:
    """What a hit on each row is worth."""
    relation = version.config.edges.get(subject.relation)
    if not (subject.target and relation and relation.event_weights):
        return np.ones(len(pairs))
    kinds = indices_in(pairs["event"], pa.array(sorted(relation.event_weights)))
    worth: Array = np.array(subject.target.worth_by_kind(subject.relation, relation))[kinds]
    return worth


def _lengths(lists: pa.Array) -> Array:
    lengths: Array = pc.list_value_length(lists).fill_null(0).to_numpy()
    return lengths


def _examples(ids: pa.Array) -> str:
    return ", ".join(f'"{printable(each[:60])}"' for each in ids[:3].to_pylist())
