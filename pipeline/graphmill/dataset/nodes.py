"""The stored nodes as a Spark table."""

from itertools import accumulate

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from graphmill.spark.jobs import Batches, scan
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import read_table

ID_LIST = "type int, id string"


def read_nodes(session: SparkSession, root: Location, types: list[NodeType]) -> DataFrame:
    """Read the stored map back, so that every join sees the same rows whatever Spark recomputes."""
    parts = [(number, part) for number, kind in enumerate(types) for part in kind.parts]
    first_rows = accumulate((part.rows for _, part in parts), initial=0)

    def read(item: tuple[tuple[int, Part], int]) -> Batches:
        (number, part), first_row = item
        ids, rows = read_table(root, part, ["id"])["id"], np.arange(first_row, first_row + part.rows, dtype=np.int32)
        yield from pa.table({"type": np.full_like(rows, number), "id": ids, "row": rows}).to_batches(65536)

    return scan(session, list(zip(parts, first_rows, strict=False)), read, "type int, id string, row int")
