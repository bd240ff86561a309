"""CSR shards: shard `s` holds the arcs that leave the rows with `row % num_shards == s`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from graphmill.config.edges import Direction
from graphmill.spark.jobs import Batches, consume, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Adjacency, Csr, NodeType
from graphmill.store.parts import write_array
from graphmill.store.records import Record

ARCS_PER_SHARD = 4_000_000

# Each direction, under the relation's number and `backward`, with the type that it leaves.
Directions = dict[tuple[int, bool], tuple[Direction, NodeType]]


class _Written(Record):
    direction: Direction
    csr: Csr


def write_shards(
    arcs: DataFrame, root: Location, attempt: str, directions: Directions, num_shards: int
) -> list[Adjacency]:
    dealt = arcs.repartitionById(num_shards, arcs["src"] % num_shards)
    write = partial(_write, root=root, attempt=attempt, directions=directions, num_shards=num_shards)
    written = consume(dealt, write, _Written)
    return [
        Adjacency(direction=direction, shards=[each.csr for each in written if each.direction == direction])
        for direction, _ in directions.values()
    ]


def _write(
    batches: Batches, root: Location, attempt: str, directions: Directions, num_shards: int
) -> Iterator[_Written]:
    if not (collected := list(batches)):
        return
    shard = pa.Table.from_batches(collected)
    for (relation, backward), (direction, kind) in directions.items():
        arcs = shard.filter((pc.field("relation") == relation) & (pc.field("backward") == backward))
        if not arcs.num_rows:
            continue
        src, dst, weights = (arcs[name].to_numpy() for name in ("src", "dst", "weight"))
        order = np.argsort(src.astype(np.int64) << 32 | dst)
        first_row = kind.first_row + (int(src[0]) - kind.first_row) % num_shards
        num_rows = len(range(first_row, kind.stop_row, num_shards))
        degrees = np.bincount((src - first_row) // num_shards, minlength=num_rows)
        way = "backward" if backward else "forward"
        stem = f"{attempt}/arcs/{direction.relation}/{way}/shard-{task_name()}"
        csr = Csr(
            first_row=first_row,
            offsets=write_array(root, f"{stem}-offsets", np.concatenate([[0], degrees.cumsum()])),
            neighbors=write_array(root, f"{stem}-neighbors", dst[order]),
            weights=None if (weights == 1).all() else write_array(root, f"{stem}-weights", weights[order]),
        )
        yield _Written(direction=direction, csr=csr)
