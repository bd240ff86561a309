"""Lists under `max_lists`. They depend on each other, so one task makes them all, and the export only reads them.

It goes in rounds. Each list that is still short proposes its best targets among those with room left, and the
proposals are granted best first. The pins have their rounds before the model's, and the fallback has the last.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.ranking.lists.maker import ListMaker, finished
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array, places_in_runs
from graphmill.runtime.sparse import ranges, rows_of

# The owners' ascending numbers and their queries, a batch at a time.
Batches = Callable[[], Iterable[tuple[Array, Queries]]]
_Add = Callable[[ListMaker, TopKResult, Queries], None]

_ENTRY = np.dtype([("owner", np.int32), ("target", np.int32), ("score", np.float32)])
_ROUNDS = 8  # in each of which the lists propose twice as many
_MAX_PROPOSALS, _CELLS_AT_ONCE, _GRANTED_AT_ONCE = 20_000_000, 2_000_000, 50_000


def allocate(maker: ListMaker, batches: Batches, num_owners: int, num_targets: int) -> dict[str, Any]:
    """The arrays that `allocated_lists` reads."""
    allocation = _Allocation(maker, batches, num_owners, num_targets)
    if len(maker.rules.pins):
        allocation.fill(ListMaker.add_pins)
    allocation.fill(ListMaker.add_from_model)
    num_own = np.bincount(allocation.entries["owner"], minlength=num_owners).astype(np.int16)
    if maker.settings.fallback or maker.settings.only:
        allocation.fill(ListMaker.add_popular)
    entries = allocation.entries
    starts = np.searchsorted(entries["owner"], np.arange(num_owners + 1))
    lists = sparse.csr_array((entries["score"].copy(), entries["target"].copy(), starts), (num_owners, num_targets))
    return {"lists": lists, "num_own": num_own}


def allocated_lists(arrays: Mapping[str, Any], owners: Array, k: int) -> tuple[TopKResult, Array]:
    """As `ListMaker.rank` gives them."""
    rows, num_own, lists = (
        arrays["lists"][owners],
        arrays["num_own"][owners].astype(np.int64),
        TopKResult(len(owners), k),
    )
    cells = rows_of(rows), places_in_runs(rows_of(rows))
    lists.indices[cells], lists.scores[cells] = rows.indices, rows.data
    return finished(lists, num_own), num_own


class _Allocation:
    def __init__(self, maker: ListMaker, batches: Batches, num_owners: int, num_targets: int) -> None:
        assert maker.settings.max_lists
        self._maker, self._batches, self._k, self._max_lists = (
            maker,
            batches,
            maker.settings.k,
            maker.settings.max_lists,
        )
        self._wanted = np.full(num_owners, self._k)  # entries, by owner
        self._room = maker.rules.allows(np.arange(num_targets)) * self._max_lists
        self.entries = np.empty(0, _ENTRY)  # by owner, and then in the order in which they were granted

    def fill(self, add: _Add) -> None:
        for number in range(_ROUNDS):
            if not (self._room.any() and (num_short := int(np.count_nonzero(self._wanted)))):
                return
            progress.report(number / _ROUNDS, "sharing the entries out under max_lists")
            extra = min(self._k * 2**number, max(self._k, _MAX_PROPOSALS // num_short))
            if not len(granted := self._grant(self._proposals(add, self._k + extra))):
                return
            entries = np.concatenate([self.entries, granted])
            self.entries = entries[np.argsort(entries["owner"], kind="stable")]

    def _proposals(self, add: _Add, length: int) -> Array:
        """What would follow each short list's entries, if it could be this long."""
        maker = self._maker.with_rules(replace(self._maker.rules, allowed=self._room > 0))
        found, step = [np.empty(0, _ENTRY)], max(1, _CELLS_AT_ONCE // length)
        for owners, queries in self._batches():
            short, queries = np.flatnonzero(self._wanted[owners]), maker.rules.with_groups(queries)
            for places in (short[start : start + step] for start in range(0, len(short), step)):
                lists = self._lists_so_far(owners[places], length)
                was_filled = lists.filled
                add(maker, lists, queries.at(places))
                rows, columns = np.nonzero(lists.filled & ~was_filled)
                found.append(proposals := np.empty(len(rows), _ENTRY))
                proposals["owner"], proposals["target"] = owners[places][rows], lists.indices[rows, columns]
                proposals["score"] = lists.scores[rows, columns]
                if sum(map(len, found)) > 2 * _MAX_PROPOSALS:
                    found = [self._likeliest(np.concatenate(found))]
        return np.concatenate(found)

    def _lists_so_far(self, owners: Array, length: int) -> TopKResult:
        starts, stops = np.searchsorted(self.entries["owner"], [owners, owners + 1])
        entries, rows = self.entries[ranges(starts, stops)], np.arange(len(owners)).repeat(stops - starts)
        lists, cells = TopKResult(len(owners), length), (rows, places_in_runs(rows))
        lists.indices[cells], lists.scores[cells] = entries["target"], entries["score"]
        return lists

    def _likeliest(self, proposals: Array) -> Array:
        """Each target's best. The others are made again in a later round, if it still has room then."""
        order = np.lexsort((-proposals["score"], proposals["target"]))
        most = max(_MAX_PROPOSALS // np.count_nonzero(self._room), 1)
        kept: Array = proposals[np.sort(order[places_in_runs(proposals["target"][order]) < most])]
        return kept

    def _grant(self, proposals: Array) -> Array:
        """Best first. Of equal scores, the earlier owner's wins."""
        proposals, wanted, room = proposals[np.argsort(-proposals["score"], kind="stable")], self._wanted, self._room
        granted = []
        for start in range(0, len(proposals), _GRANTED_AT_ONCE):
            some = proposals[start : start + _GRANTED_AT_ONCE]
            places = np.flatnonzero((wanted[some["owner"]] > 0) & (room[some["target"]] > 0))
            for place, (owner, target, _) in zip(places.tolist(), some[places].tolist(), strict=True):
                if wanted[owner] and room[target]:
                    wanted[owner] -= 1
                    room[target] -= 1
                    granted.append(start + place)
        return proposals[np.array(granted, np.int64)]
