"""The numbered events in shards, and each view's CSR. Shard `s` has the sources with `row % num_shards == s`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Direction, directions
from graphmill.dataset.blocks import Block, EdgeStatus
from graphmill.dataset.numbering import Numbering, placed_rows
from graphmill.dataset.periods import Periods
from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array, stable_order
from graphmill.spark.exchange import Exchange, ExchangeStep
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.outputs import Adjacency, Csr, EventShard, NodeType, StoredArray
from graphmill.store.parts import write_array
from graphmill.store.records import Record
from graphmill.store.splits import ALL_VIEWS, VIEW_BITS, Split, View

EVENTS_PER_SHARD = 2_000_000  # each comes twice: from its source, and from its target

ArcKind = Literal["learnt", "held_out", "pruned", "seen", "disliked"]


class _Arcs(Record):
    view: View
    kind: ArcKind
    direction: Direction
    csr: Csr


class Shards(Record):
    events: list[EventShard] = []
    arcs: list[_Arcs] = []

    def adjacencies(self, space: Workspace, view: View, kind: ArcKind) -> list[Adjacency]:
        own = [each for each in self.arcs if (each.view, each.kind) == (view, kind)]
        return [
            Adjacency(direction=way, shards=[each.csr for each in own if each.direction == way])
            for way in _directions(space)
        ]


def _directions(space: Workspace) -> list[Direction]:
    return [way for name, relation in space.relations.items() for way in directions(name, relation)]


def write_shards(
    exchange: Exchange, blocks: list[Block], periods: Periods, numbering: Numbering, types: list[NodeType], count: int
) -> Shards:
    space = numbering.space
    deal = partial(_deal_events, space, {block.task: block for block in blocks}, periods, count)
    steps = [ExchangeStep(space.num_tasks, numbering.rows_to_blocks), ExchangeStep(space.num_tasks, deal)]
    rows = {kind.name: range(kind.first_row, kind.stop_row) for kind in types}
    first_cold = {kind.name: kind.first_row + numbering.num_with_edges(kind.name) for kind in types}
    writer = _Writer(space, rows, first_cold, count)
    written = exchange.run(numbering.starts if blocks else [], numbering.rows_to_owners, steps, count, writer, Shards)
    return Shards(
        events=[each for shard in written for each in shard.events],
        arcs=[each for shard in written for each in shard.arcs],
    )


def _deal_events(
    space: Workspace, blocks: dict[int, Block], periods: Periods, num_shards: int, task: int, replies: Batches
) -> Iterator[tuple[pa.RecordBatch, Array]]:
    """Send each event to the shards of both its ends. A symmetric relation's one direction holds both."""
    edges, events = blocks[task].load(space), space.load(blocks[task].events)
    edge_of, splits = events["edge"].to_numpy(), periods.splits(edges, events)
    # The inner view's bit is set even if no model needs it, so that adding one changes no event.
    views = edges.is_kept * np.uint8(VIEW_BITS["gated"] | VIEW_BITS["inner"])
    if final := blocks[task].statuses.get("final"):
        views[final.load(space) == EdgeStatus.kept] |= VIEW_BITS["final"]
    views = views[edge_of]
    views[splits == Split.latest] &= ~np.uint8(VIEW_BITS["inner"])
    values = {"split": splits, "views": views} | {name: events[name] for name in space.value_columns}

    rows, ways = placed_rows(replies, len(edges.nodes)), _directions(space)
    src, dst, relations = rows[edges.src][edge_of], rows[edges.dst][edge_of], edges.relation[edge_of]
    forward = np.flatnonzero([not way.backward for way in ways]).astype(np.min_scalar_type(len(ways)))[relations]
    symmetric = np.array([each.symmetric for each in space.relations.values()])[relations]
    numbered = (src >= 0) & (dst >= 0)
    for sources, targets, way, wanted in (
        (src, dst, forward, numbered),
        (dst, src, forward + ~symmetric, numbered & ~(symmetric & (src == dst))),
    ):
        addressed = pa.record_batch({"way": way, "src": sources, "dst": targets, **values})
        yield _only(addressed, wanted), sources[wanted] % num_shards


def _only(events: pa.RecordBatch, wanted: Array) -> pa.RecordBatch:
    return events if wanted.all() else events.filter(wanted)


def _in_order(events: pa.RecordBatch, values: list[str], num_shards: int) -> pa.RecordBatch:
    """By source and target. A pair's events go by their `values`, so that nothing depends on how they arrived."""
    src, dst = events["src"].to_numpy(), events["dst"].to_numpy()
    keys = (src // num_shards).astype(np.int64) * (int(dst.max()) + 1) + dst  # few bits are quicker to sort
    order = stable_order(keys)
    if values:
        is_repeat = np.diff(keys[order]) == 0
        tied = np.append(is_repeat, False) | np.append(False, is_repeat)
        columns = [keys, *(events[name].to_numpy() for name in values)]
        order[tied] = order[tied][np.lexsort([each[order[tied]] for each in reversed(columns)])]
    return events.take(order)


@dataclass(frozen=True)
class _Writer:
    space: Workspace
    rows: dict[str, range]  # by type
    first_cold: dict[str, int]  # by type: the first row that has no edge in the gated view
    num_shards: int

    def __call__(self, shard: int, received: pa.RecordBatch) -> Shards:
        written, ways = Shards(), received["way"].to_numpy()
        for number, way in enumerate(_directions(self.space)):
            if not len(events := _only(received, ways == number)):
                continue
            events, rows = _in_order(events, self.space.value_columns, self.num_shards), self.rows[way.src_type]
            sources = rows[(shard - rows.start) % self.num_shards :: self.num_shards]
            name = f"{way.relation}/{'backward' if way.backward else 'forward'}/shard-{shard:05d}-{task_name()}"
            if not way.backward:
                written.events.append(self._write_events(f"events/{name}", way, sources, events))
            written.arcs.extend(self._write_views(name, way, sources, events))
        return written

    def _write_events(self, stem: str, way: Direction, sources: range, events: pa.RecordBatch) -> EventShard:
        def column(name: str, usual: int) -> StoredArray | None:
            return (
                self._write(f"{stem}-{name}", events[name].to_numpy(), usual) if name in events.schema.names else None
            )

        return EventShard(
            **self._write_ends(stem, sources, events["src"].to_numpy(), events["dst"].to_numpy()),
            direction=way,
            weights=column("weight", 1),
            times=column("time", 0),
            kinds=column("kind", 0),
            splits=column("split", Split.earlier),
            views=column("views", ALL_VIEWS),
        )

    def _write_views(self, name: str, way: Direction, sources: range, events: pa.RecordBatch) -> Iterator[_Arcs]:
        src, dst, splits, views = (events[column].to_numpy() for column in ("src", "dst", "split", "views"))
        events = events.select([name for name in ("src", "dst", "weight") if name in events.schema.names])
        weights = events["weight"].to_numpy() if "weight" in events.schema.names else np.ones(1)
        for view in self.space.views:
            learnt = views & VIEW_BITS[view] > 0
            chosen: dict[ArcKind, Array] = {"learnt": learnt}
            if view == "gated":  # an edge is no fair test if the limits on degree have left an end with no others
                are_known = (src < self.first_cold[way.src_type]) & (dst < self.first_cold[way.dst_type])
                chosen["held_out"] = (splits == Split.held_out) & are_known
                chosen["seen"], chosen["disliked"] = weights == 0, weights < 0  # which all views share
            if view != "inner":  # which makes no lists
                chosen["pruned"] = ~learnt & ~chosen.get("held_out", np.False_) & (weights > 0)
            for kind in (kind for kind in chosen if chosen[kind].any()):
                csr = self._write_arcs(f"{view}/{kind}/{name}", sources, _only(events, chosen[kind]))
                yield _Arcs(view=view, kind=kind, direction=way, csr=csr)

    def _write_arcs(self, stem: str, sources: range, events: pa.RecordBatch) -> Csr:
        """One arc for each pair, with the sum of its events' weights."""
        src, dst = events["src"].to_numpy(), events["dst"].to_numpy()
        firsts = np.flatnonzero(np.append(True, (src[1:] != src[:-1]) | (dst[1:] != dst[:-1])))
        if "weight" in events.schema.names:
            weights = np.add.reduceat(events["weight"].to_numpy(), firsts)
        else:
            weights = np.diff(firsts, append=len(src)).astype(np.float64)
        ends = self._write_ends(stem, sources, src[firsts], dst[firsts])
        return Csr(**ends, weights=self._write(f"{stem}-weights", weights, usual=1))

    def _write_ends(self, stem: str, sources: range, src: Array, dst: Array) -> dict[str, Any]:
        """The fields that every `Csr` has."""
        counts = np.bincount((src - sources.start) // sources.step, minlength=len(sources))
        return {
            "first_row": sources.start,
            "offsets": self._write(f"{stem}-offsets", np.append(0, counts.cumsum())),
            "neighbors": self._write(f"{stem}-neighbors", dst),
        }

    def _write(self, stem: str, values: Array, usual: int | None = None) -> StoredArray | None:
        """Nothing is written if every value is the `usual` one."""
        if usual is not None and (values == usual).all():
            return None
        return write_array(self.space.root, f"{self.space.attempt}/{stem}", values)
