"""The map from (type, ID) to row."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from graphmill.errors import InputError
from graphmill.spark.jobs import Batches, consume, scan, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import TableWriter, read_table
from graphmill.store.records import Record

MAX_NODES = 2**31 - 1
_PART_BYTES = 16 << 20


class _Written(Record):
    type: int
    parts: list[Part]
    max_id: int | None


def write_nodes(
    ordered: DataFrame, root: Location, attempt: str, names: list[str], integer_types: list[str]
) -> tuple[list[NodeType], list[int | None]]:
    """Store range-sorted nodes, and return each type with its largest ID.

    A node's row is its place in its file plus the rows of the files before, so no task sees all nodes.
    """
    written = consume(ordered, partial(_write, root=root, attempt=attempt, names=names), _Written)
    types, max_ids, first_row = [], [], 0
    for number, name in enumerate(names):
        own = [each for each in written if each.type == number]
        parts = [part for each in own for part in each.parts]
        count = sum(part.rows for part in parts)
        types.append(NodeType(name=name, first_row=first_row, count=count, integer=name in integer_types, parts=parts))
        largest = [each.max_id for each in own if each.max_id is not None]
        max_ids.append(max(largest) if own and len(largest) == len(own) else None)
        first_row += count
    if first_row > MAX_NODES:
        raise InputError(f"The graph has {first_row:,} nodes, and the limit is {MAX_NODES:,}. Shorten the window.")
    return types, max_ids


def _write(batches: Batches, root: Location, attempt: str, names: list[str]) -> Iterator[_Written]:
    writers: dict[int, TableWriter] = {}
    max_ids: dict[int, int | None] = {}
    for batch in batches:
        for number in batch["type"].unique().to_pylist():
            if number not in writers:
                stem = f"{attempt}/nodes/{names[number]}/part-{task_name()}"
                writers[number], max_ids[number] = TableWriter(root, stem, _PART_BYTES), 0
            nodes = batch.filter(pc.equal(batch["type"], number)).select(["id", "degree"])
            writers[number].add(nodes)
            max_ids[number] = _largest(nodes["id"], max_ids[number])
    for number, writer in writers.items():
        yield _Written(type=number, parts=writer.close(), max_id=max_ids[number])


def _largest(ids: pa.Array, so_far: int | None) -> int | None:
    """The largest ID, or None once one of them is not a whole number."""
    if so_far is None or not pc.all(pc.ascii_is_decimal(ids)).as_py() or pc.max(pc.binary_length(ids)).as_py() > 38:
        return None
    return max(so_far, int(pc.max(ids.cast(pa.decimal128(38))).as_py()))


def read_nodes(session: SparkSession, root: Location, types: list[NodeType]) -> DataFrame:
    """Read the stored map back, so that every join sees the same rows whatever Spark recomputes."""
    parts = []
    for number, kind in enumerate(types):
        row = kind.first_row
        for part in kind.parts:
            parts.append((number, row, part))
            row += part.rows

    def read(item: tuple[int, int, Part]) -> Batches:
        number, first_row, part = item
        rows = np.arange(first_row, first_row + part.rows, dtype=np.int32)
        columns = {
            "type": np.full_like(rows, number),
            "id": read_table(root, part, ["id"])["id"],
            "row": rows,
        }
        batches: Batches = pa.table(columns).to_batches(65536)
        return batches

    return scan(session, parts, read, "type int, id string, row int")
