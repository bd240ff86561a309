"""The map from (type, ID) to row, and the nodes' side features."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from graphmill.errors import InputError
from graphmill.spark.jobs import Batches, consume, query, scan, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import TableWriter, read_table
from graphmill.store.records import Record

MAX_NODES = 2**31 - 1
_PART_BYTES = 16 << 20
FEATURE_ROWS = "type int, id string, name string, dense boolean, tokens array<string>, values array<float>"


class _WrittenNodes(Record):
    type: int
    parts: list[Part]
    max_id: int | None


def write_nodes(
    ordered: DataFrame, root: Location, attempt: str, names: list[str], integer_types: list[str]
) -> tuple[list[NodeType], list[int | None]]:
    """Store range-sorted nodes, and return each type with its largest ID.

    A node's row is its index in its file plus the rows of the files before, so no task sees all nodes.
    """
    written = consume(ordered, partial(_write, root=root, attempt=attempt, names=names), _WrittenNodes)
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


def _write(batches: Batches, root: Location, attempt: str, names: list[str]) -> Iterator[_WrittenNodes]:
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
        yield _WrittenNodes(type=number, parts=writer.close(), max_id=max_ids[number])


def _largest(ids: pa.Array, current: int | None) -> int | None:
    """The largest ID, or None once one of them is not a whole number."""
    if current is None or not pc.all(pc.ascii_is_decimal(ids)).as_py() or pc.max(pc.binary_length(ids)).as_py() > 38:
        return None
    return max(current, int(pc.max(ids.cast(pa.decimal128(38))).as_py()))


def read_nodes(session: SparkSession, root: Location, types: list[NodeType]) -> DataFrame:
    """Read the stored map back, so that every join sees the same rows whatever Spark recomputes."""
    parts = [(number, part) for number, kind in enumerate(types) for part in kind.parts]
    first_rows = accumulate((part.rows for _, part in parts), initial=0)

    def read(item: tuple[tuple[int, Part], int]) -> Batches:
        (number, part), first_row = item
        ids, rows = read_table(root, part, ["id"])["id"], np.arange(first_row, first_row + part.rows, dtype=np.int32)
        yield from pa.table({"type": np.full_like(rows, number), "id": ids, "row": rows}).to_batches(65536)

    return scan(session, list(zip(parts, first_rows, strict=False)), read, "type int, id string, row int")


def write_features(
    session: SparkSession, features: DataFrame, nodes: DataFrame, root: Location, attempt: str
) -> list[Part]:
    """Store side features by row instead of by ID."""

    def write(batches: Batches) -> list[Part]:
        writer = TableWriter(root, f"{attempt}/features/part-{task_name()}", _PART_BYTES)
        for batch in batches:
            writer.add(batch)
        return writer.close()

    return consume(query(session, "number_features", {"features": features, "nodes": nodes}), write, Part)
