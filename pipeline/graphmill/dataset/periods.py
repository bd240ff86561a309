"""The latest period of the training events, and the one before it. Recommenders choose their settings on these.

All the timed relations between two node types share their periods. Otherwise a purchase could be set aside while the
click just before it was not.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.dataset.blocks import Block, Edges, EdgeStatus
from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import scramble
from graphmill.spark.exchange import Exchange
from graphmill.store.splits import LATEST_SHARE, Split

_SAMPLE = 200_000  # events between two types, from which the driver finds where a period starts
_MAX_SHARE = 0.6  # equal times can make a period larger than was asked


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
        samples = exchange.for_each(blocks, partial(_sample_times, space, wanted), list[list[int]])
        for place, group in enumerate(groups.values()):
            found = _find_starts(np.array([time for sample in samples for time in sample[place]], np.int64))
            for number in group:
                starts[number] = found
    return Periods(starts)


def _sample_times(space: Workspace, wanted: list[tuple[list[int], int]], block: Block) -> list[list[int]]:
    """For each group of relations, the times of one in so many of the events that the gated view learns from."""
    edges, events = block.load(space), space.load(block.events)
    edge_of, times = events["edge"].to_numpy(), events["time"].to_numpy()
    draws = scramble(edges.pair_hashes[edge_of] ^ times.view(np.uint64))
    samples = []
    for relations, every in wanted:
        is_own = (edges.is_kept & np.isin(edges.relation, relations))[edge_of]
        samples.append(times[is_own & (draws % np.uint64(every) == 0)].tolist())
    return samples


def _find_starts(times: Array) -> Starts:
    latest = _start_of_newest(times)
    return Starts() if latest is None else Starts(latest, _start_of_newest(times[times < latest]))


def _start_of_newest(times: Array) -> int | None:
    if len(times):
        cut = int(np.quantile(times, 1 - LATEST_SHARE, method="higher"))
        for start in (cut, cut + 1):
            if 0 < np.mean(times >= start) <= _MAX_SHARE:
                return start
    return None
