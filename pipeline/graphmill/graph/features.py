"""Side features, by row instead of ID."""

from functools import partial

from pyspark.sql import DataFrame, SparkSession

from graphmill.spark.jobs import Batches, consume, query, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter

FEATURE_ROWS = "type int, id string, name string, dense boolean, tokens array<string>, values array<float>"


def write_features(
    session: SparkSession, features: DataFrame, nodes: DataFrame, root: Location, attempt: str
) -> list[Part]:
    numbered = query(session, "number_features", {"features": features, "nodes": nodes})
    return consume(numbered, partial(_write, root=root, attempt=attempt), Part)


def _write(batches: Batches, root: Location, attempt: str) -> list[Part]:
    writer = TableWriter(root, f"{attempt}/features/part-{task_name()}", 16 << 20)
    for batch in batches:
        writer.add(batch)
    return writer.close()
