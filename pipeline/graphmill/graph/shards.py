"""CSR shards: shard `s` holds the arcs that leave the rows with `row % num_shards == s`."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from graphmill.config.edges import Direction
from graphmill.spark.jobs import Batches, consume, task_name
from graphmill.spark.partitioning import repartition_by_id
from graphmill.store.location import Location
from graphmill.store.outputs import Adjacency, Csr, NodeType
from graphmill.store.parts import write_array
from graphmill.store.records import Record

ARCS_PER_SHARD = 4_000_000
_KINDS = ("arcs", "held_out", "pruned")  # as number_arcs.sql numbers them

# Each direction, under the relation's number and `backward`, with the type that it leaves.
Directions = dict[tuple[int, bool], tuple[Direction, NodeType]]


class _WrittenShard(Record):
    kind: str
    direction: Direction
    csr: Csr


def write_shards(
    arcs: DataFrame, root: Location, attempt: str, directions: Directions, num_shards: int
) -> list[list[Adjacency]]:
    """Return the adjacencies of each kind of edge: trained on, held out, and pruned."""
    partitioned = repartition_by_id(arcs, num_shards, arcs["src"])
    write = partial(_write, root=root, attempt=attempt, directions=directions, num_shards=num_shards)
    shards = defaultdict(list)
    for each in consume(partitioned, write, _WrittenShard):
        shards[each.kind, each.direction].append(each.csr)
    return [[Adjacency(direction=way, shards=shards[kind, way]) for way, _ in directions.values()] for kind in _KINDS]


def _write(
    batches: Batches, root: Location, attempt: str, directions: Directions, num_shards: int
) -> Iterator[_WrittenShard]:
    if not (collected := list(batches)):
        return
    shard = pa.Table.from_batches(collected)
    for key in shard.group_by(["kind", "relation", "backward"]).aggregate([]).to_pylist():
        direction, kind = directions[key["relation"], key["backward"]]
        arcs = shard.filter(reduce(operator.and_, (pc.field(name) == value for name, value in key.items())))
        src, dst, weights = (arcs[name].to_numpy() for name in ("src", "dst", "weight"))
        order = np.argsort(src.astype(np.int64) << 32 | dst)
        first_row = kind.first_row + (int(src[0]) - kind.first_row) % num_shards
        num_rows = len(range(first_row, kind.stop_row, num_shards))
        degrees = np.bincount((src - first_row) // num_shards, minlength=num_rows)
        way = "backward" if direction.backward else "forward"
        stem = f"{attempt}/{_KINDS[key['kind']]}/{direction.relation}/{way}/shard-{task_name()}"
        csr = Csr(
            first_row=first_row,
            offsets=write_array(root, f"{stem}-offsets", np.concatenate([[0], degrees.cumsum()])),
            neighbors=write_array(root, f"{stem}-neighbors", dst[order]),
            weights=None if (weights == 1).all() else write_array(root, f"{stem}-weights", weights[order]),
        )
        yield _WrittenShard(kind=_KINDS[key["kind"]], direction=direction, csr=csr)
