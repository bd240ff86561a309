"""The latest period of the training events, and the one before it. Recommenders choose their settings on these.

All the timed relations between two node types share their periods. Otherwise a purchase could be set aside while the
click just before it was not. A period is a share of the votes and not of the rows, so no bot or sale can fill it.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.dataset.blocks import Block, Edges, EdgeStatus
from graphmill.dataset.votes import count_votes
from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import scramble
from graphmill.spark.exchange import Exchange
from graphmill.store.splits import LATEST_SHARE, Split

_SAMPLE = 200_000  # events between two types, from which the driver finds where a period starts
_MAX_SHARE = 0.6  # equal times can make a period larger than was asked

_Event = tuple[int, int, int]  # the hashes of its user and its item, and its time


class Starts(NamedTuple):
    """The first time of each period. Where times cannot tell, it is None, and the period is a random share of pairs."""

    latest: int | None = None
    second_latest: int | None = None


@dataclass(frozen=True)
class Periods:
    starts: list[Starts]  # by relation

    def splits(self, edges: Edges, events: pa.RecordBatch) -> Array:
        """The `Split` of each of a block's events. `edges` is the gated view."""
        edge_of = events["edge"].to_numpy()
        splits: Array = _random_splits(edges)[edge_of]
        for relation, (latest, second_latest) in enumerate(self.starts):
            if latest is not None:
                is_own, times = (edges.relation == relation)[edge_of], events["time"].to_numpy()
                is_second = splits == Split.latest if second_latest is None else times >= second_latest
                splits[is_own] = Split.earlier
                splits[is_own & is_second] = Split.second_latest
                splits[is_own & (times >= latest)] = Split.latest
        splits[(edges.status == EdgeStatus.held_out)[edge_of]] = Split.held_out
        return splits


def _random_splits(edges: Edges) -> Array:
    """For each edge. It goes by the pair, or an edge's other direction would give it away."""
    by_draw = np.full(1 << 16, Split.earlier, np.int8)
    by_draw[: round(len(by_draw) * LATEST_SHARE * (2 - LATEST_SHARE))] = Split.second_latest
    by_draw[: round(len(by_draw) * LATEST_SHARE)] = Split.latest
    draws = edges.pair_hashes >> np.uint64(48)  # the lowest bits have chosen the block
    splits: Array = by_draw[draws.astype(np.uint16)]
    splits[edges.src == edges.dst] = Split.earlier
    return splits


def find_periods(exchange: Exchange, space: Workspace, blocks: list[Block], num_rows: list[int]) -> Periods:
    """`num_rows` has each relation's number of events."""
    groups: dict[frozenset[str], list[int]] = {}
    for number, relation in enumerate(space.relations.values()):
        if relation.is_timed and relation.learn:
            groups.setdefault(frozenset((relation.src_type, relation.dst_type)), []).append(number)
    starts = [Starts()] * len(space.relations)
    if groups:
        wanted = [(group, 1 + sum(num_rows[each] for each in group) // _SAMPLE) for group in groups.values()]
        samples = exchange.for_each(blocks, partial(_sample_events, space, wanted), list[list[_Event]])
        for place, group in enumerate(groups.values()):
            found = _find_starts([event for sample in samples for event in sample[place]])
            for number in group:
                starts[number] = found
    return Periods(starts)


def _sample_events(space: Workspace, wanted: list[tuple[list[int], int]], block: Block) -> list[list[_Event]]:
    """For each group of relations, one in so many of the events that the gated view learns from."""
    edges, events = block.load(space), space.load(block.events)
    edge_of, times = events["edge"].to_numpy(), events["time"].to_numpy()
    draws = scramble(edges.pair_hashes[edge_of] ^ times.view(np.uint64))
    hashes = edges.nodes["hash"].to_numpy().view(np.int64)
    source_types = np.array([relation.src_type for relation in space.relations.values()])
    samples = []
    for relations, every in wanted:
        is_own = (edges.is_kept & np.isin(edges.relation, relations))[edge_of]
        is_chosen = is_own & (draws % np.uint64(every) == 0)
        chosen = edge_of[is_chosen]
        # The users are the sources of the group's first relation. Another may point the other way.
        is_forward = (source_types == source_types[relations[0]])[edges.relation[chosen]]
        ends = hashes[edges.src[chosen]], hashes[edges.dst[chosen]]
        users, items = np.where(is_forward, ends, ends[::-1]).tolist()
        samples.append(list(zip(users, items, times[is_chosen].tolist(), strict=True)))
    return samples


def _find_starts(events: list[_Event]) -> Starts:
    users, items, times = np.array(events, np.int64).reshape(-1, 3).T
    votes = count_votes(np.unique(users, return_inverse=True)[1], np.unique(items, return_inverse=True)[1], times)
    latest = start_of_newest(times, votes)
    if latest is None:
        return Starts()
    return Starts(latest, start_of_newest(times[times < latest], votes[times < latest]))


def start_of_newest(times: Array, votes: Array) -> int | None:
    """The time from which the events have `LATEST_SHARE` of the votes, if there is one that leaves enough before it."""
    if len(times):
        order = np.argsort(times)[::-1]
        newer_votes = votes[order].cumsum(dtype=np.float64)
        cut = int(times[order[np.searchsorted(newer_votes, round(LATEST_SHARE * newer_votes[-1], 6))]])
        for start in (cut, cut + 1):
            if 0 < np.average(times >= start, weights=votes) <= _MAX_SHARE:
                return start
    return None
