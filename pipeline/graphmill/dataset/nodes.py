"""The stored nodes as a Spark table, and their side features."""

from itertools import accumulate

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from graphmill.spark.jobs import Batches, consume, query, scan, scan_parts, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import TableWriter, read_table
from graphmill.store.records import Record
from graphmill.store.run import Run

ID_LIST = "type int, id string"
_PART_BYTES = 16 << 20
_FEATURE_ROWS = (
    "type int, id string, name string, dense boolean, text boolean, tokens array<string>, values array<float>"
)


class WrittenFeatures(Record):
    parts: list[Part]
    digest: int  # the sum of a hash of each row, which does not depend on their order


def read_nodes(session: SparkSession, root: Location, types: list[NodeType]) -> DataFrame:
    """Read the stored map back, so that every join sees the same rows whatever Spark recomputes."""
    parts = [(number, part) for number, kind in enumerate(types) for part in kind.parts]
    first_rows = accumulate((part.rows for _, part in parts), initial=0)

    def read(item: tuple[tuple[int, Part], int]) -> Batches:
        (number, part), first_row = item
        ids, rows = read_table(root, part, ["id"])["id"], np.arange(first_row, first_row + part.rows, dtype=np.int32)
        yield from pa.table({"type": np.full_like(rows, number), "id": ids, "row": rows}).to_batches(65536)

    return scan(session, list(zip(parts, first_rows, strict=False)), read, "type int, id string, row int")


def write_features(session: SparkSession, run: Run, types: list[NodeType], attempt: str) -> list[WrittenFeatures]:
    """Store side features by row instead of by ID."""
    root = run.dataset.folder
    features = scan_parts(session, run.validate.folder, run.validate.output.features, _FEATURE_ROWS)
    numbered = query(session, "number_features", {"features": features, "nodes": read_nodes(session, root, types)})

    def write(batches: Batches) -> list[WrittenFeatures]:
        writer, digest = TableWriter(root, f"{attempt}/features/part-{task_name()}", _PART_BYTES), 0
        for batch in batches:
            writer.add(batch.drop_columns("hash"))
            digest += int(batch["hash"].to_numpy().view(np.uint64).sum())
        return [WrittenFeatures(parts=writer.close(), digest=digest)]

    return consume(numbered, write, WrittenFeatures)
