"""Building blocks of the Spark jobs.

Files are read and written by pyarrow and fsspec on the executors. So every URL works without a connector
jar, and only manifests come back to the driver.
"""

import json
import logging
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import TypeAdapter
from pyspark import StorageLevel, TaskContext
from pyspark.errors import PythonException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.functions import from_json, lit

from graphmill.errors import GraphmillError, InputError
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import read_table

Item = TypeVar("Item")
Result = TypeVar("Result")
Batches = Iterable[pa.RecordBatch]

_HERE = Path(__file__).parent
# A wheel carries the statements inside the package. In a checkout they are at the top.
_SQL = _HERE / "sql" if (_HERE / "sql").is_dir() else _HERE.parents[2] / "sql"
_MARKED_ERROR = re.compile(r"graphmill fault: (\[.*\])$", re.MULTILINE)

# pyspark would print each failed query as JSON, besides raising it.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    logging.getLogger(_name).disabled = True


def query(session: SparkSession, name: str, views: dict[str, DataFrame], **parameters: Any) -> DataFrame:
    """Run `sql/<name>.sql`. Values go in as bound parameters, never as text."""
    statement = (_SQL / f"{name}.sql").read_text()
    for view, frame in views.items():
        # A fresh name each time, since Spark drops a frame from its cache when a view of it is replaced.
        fresh = f"{view}_{uuid.uuid4().hex}"
        frame.createTempView(fresh)
        statement = re.sub(rf"(?<!')\b{view}\b", fresh, statement)
    for key in [key for key, value in parameters.items() if isinstance(value, list)]:
        # Spark 3.5 binds no array, so each entry is a parameter of its own.
        entries = {f"{key}_{place}": entry for place, entry in enumerate(parameters.pop(key))}
        statement = re.sub(rf":{key}\b", f"array({', '.join(f':{entry}' for entry in entries)})", statement)
        parameters |= entries
    return session.sql(statement, args=parameters)


def persist_to_disk(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    cleanup.callback(frame.persist(StorageLevel.DISK_ONLY).unpersist)
    return frame


def scan(session: SparkSession, items: Sequence[Item], read: Callable[[Item], Batches], schema: str) -> DataFrame:
    """Make a frame of the batches that `read` gives for each item."""
    if not items:
        # Unlike an empty scan, the optimiser can see that this is empty, and drops the joins on it.
        return session.range(1).select(from_json(lit("{}"), schema).alias("row")).select("row.*").limit(0)
    indices = spread_indices(session, len(items))
    return transform(indices, lambda batches: chain.from_iterable(map(read, items_at(items, batches))), schema)


def scan_parts(session: SparkSession, root: Location, parts: Sequence[Part], schema: str) -> DataFrame:
    """Make a frame of a stored table."""
    return scan(session, parts, lambda part: read_table(root, part).to_batches(65536), schema)


def spread_indices(session: SparkSession, count: int) -> DataFrame:
    return session.range(0, count, 1, min(count, 4 * session.sparkContext.defaultParallelism))


def items_at(items: Sequence[Item], indices: Batches) -> Iterator[Item]:
    return (items[index] for batch in indices for index in batch.column(0).to_pylist())


def transform(frame: DataFrame, work: Callable[[Batches], Batches], schema: str) -> DataFrame:
    """Make a frame of the batches that `work` gives for each partition."""

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        try:
            yield from work(batches)
        except GraphmillError as error:
            # Only the text of an exception crosses the JVM, so mark ours for `collect` to find again.
            raise RuntimeError(f"graphmill fault: {json.dumps([error.exit_code, str(error)])}") from None

    return frame.mapInArrow(task, schema)


def consume(frame: DataFrame, work: Callable[[Batches], Iterable[Result]], kind: type[Result]) -> list[Result]:
    """Give each partition to `work`, and collect the small results in partition order."""

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        results = [TypeAdapter(kind).dump_json(result).decode() for result in work(batches)]
        yield pa.record_batch({"result": pa.array(results, pa.string())})

    adapter = TypeAdapter(kind)
    return [adapter.validate_json(row.result) for row in collect(transform(frame, task, "result string"))]


def collect(frame: DataFrame) -> list[Row]:
    """Bring a small frame to the driver. An error of ours in any of its tasks is raised as it was there."""
    try:
        return frame.collect()
    except PythonException as error:
        if not (found := _MARKED_ERROR.search(str(error))):
            raise
        exit_code, message = json.loads(found[1])
        raise (InputError if exit_code == InputError.exit_code else GraphmillError)(message) from None


def task_name() -> str:
    """A name of this task attempt's own, so that a retry never writes to another attempt's file."""
    context = TaskContext.get()
    return f"{context.partitionId():05d}-{context.taskAttemptId()}" if context else uuid.uuid4().hex[:8]
