"""CSR shards: shard `s` holds the arcs that leave the rows with `row % num_shards == s`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.config.edges import Direction, directions
from graphmill.dataset.edges import Block, EdgeStatus
from graphmill.dataset.numbering import Numbering, placed_rows
from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Exchange, ExchangeStep
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.outputs import Adjacency, Csr, NodeType
from graphmill.store.parts import write_array
from graphmill.store.records import Record

ARCS_PER_SHARD = 4_000_000
_KINDS = ("arcs", "held_out", "pruned")  # by `EdgeStatus`, whose later values are all pruned


class _WrittenShard(Record):
    kind: str
    direction: Direction
    csr: Csr


def write_shards(
    exchange: Exchange, blocks: list[Block], numbering: Numbering, types: list[NodeType], num_shards: int
) -> list[list[Adjacency]]:
    """Return the adjacencies of each kind of edge: trained on, held out, and pruned."""
    space, shards = numbering.space, defaultdict(list)
    ways = [way for name, relation in space.relations.items() for way in directions(name, relation)]
    make_arcs = partial(_make_arcs, space, {block.task: block for block in blocks}, ways, num_shards)
    steps = [ExchangeStep(space.num_tasks, numbering.rows_to_blocks), ExchangeStep(space.num_tasks, make_arcs)]
    write = partial(_write, space, ways, {kind.name: (kind.first_row, kind.stop_row) for kind in types}, num_shards)
    starts = numbering.starts if blocks else []
    for written in exchange.run(starts, numbering.rows_to_homes, steps, num_shards, write, list[_WrittenShard]):
        for each in written:
            shards[each.kind, each.direction].append(each.csr)
    return [[Adjacency(direction=way, shards=shards[kind, way]) for way in ways] for kind in _KINDS]


def _make_arcs(
    space: Workspace, blocks: dict[int, Block], ways: list[Direction], num_shards: int, task: int, replies: Batches
) -> Iterator[tuple[pa.RecordBatch, Array]]:
    """Each edge as an arc both ways. A symmetric relation's one direction holds both, or one for a self-loop."""
    edges = blocks[task].load(space)
    rows, relations = placed_rows(replies, len(edges.nodes)), space.relations.values()
    src, dst, kinds = rows[edges.src], rows[edges.dst], np.minimum(edges.status, EdgeStatus.held_out + 1)
    # Without weights in the input they are counts, and mostly fit a byte.
    is_whole, heaviest = not any(each.is_weighted for each in relations), max(b.max_weight for b in blocks.values())
    weights = edges.weight.astype(np.min_scalar_type(int(heaviest)) if is_whole else np.float64)
    forward = np.flatnonzero([not way.backward for way in ways]).astype(np.int16)[edges.relation]
    symmetric, numbered = np.array([each.symmetric for each in relations])[edges.relation], (src >= 0) & (dst >= 0)
    for sources, targets, way, wanted in (
        (src, dst, forward, numbered),
        (dst, src, forward + ~symmetric, numbered & ~(symmetric & (src == dst))),
    ):
        arcs = {"group": way * len(_KINDS) + kinds, "src": sources, "dst": targets, "weight": weights}
        yield pa.record_batch(arcs).filter(wanted), sources[wanted] % num_shards


def _write(
    space: Workspace,
    ways: list[Direction],
    type_rows: dict[str, tuple[int, int]],
    num_shards: int,
    shard: int,
    arcs: pa.RecordBatch,
) -> list[_WrittenShard]:
    groups, written = arcs["group"].to_numpy(), []
    for group in np.flatnonzero(np.bincount(groups)):
        direction, kind, own = ways[group // len(_KINDS)], _KINDS[group % len(_KINDS)], arcs.filter(groups == group)
        src, dst, weights = (own[name].to_numpy() for name in ("src", "dst", "weight"))
        order = np.argsort(src.astype(np.int64) << 32 | dst)
        start, stop = type_rows[direction.src_type]
        rows = range(start + (shard - start) % num_shards, stop, num_shards)
        offsets = np.concatenate([[0], np.bincount((src - rows.start) // num_shards, minlength=len(rows)).cumsum()])
        way = "backward" if direction.backward else "forward"
        stem = f"{space.attempt}/{kind}/{direction.relation}/{way}/shard-{shard:05d}-{task_name()}"
        sorted_weights = None if (weights == 1).all() else weights[order].astype(np.float64)
        csr = Csr(
            first_row=rows.start,
            offsets=write_array(space.root, f"{stem}-offsets", offsets),
            neighbors=write_array(space.root, f"{stem}-neighbors", dst[order]),
            weights=None if sorted_weights is None else write_array(space.root, f"{stem}-weights", sorted_weights),
        )
        written.append(_WrittenShard(kind=kind, direction=direction, csr=csr))
    return written
