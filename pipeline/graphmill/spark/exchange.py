"""A chain of shuffles in which each row names the task that it goes to next.

The rows for one task travel as one serialized Arrow batch, so Spark moves a few large values and not many small ones.
A retry may fill its batches in another order. That is safe as long as a row's destination depends on the row alone.
Spark's `orderIndependentChecksum`, which 4.2 turns on, would take such batches for different data and may fail the job.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import SparkFiles
from pyspark.sql import SparkSession

from graphmill.runtime.arrays import Array
from graphmill.spark.jobs import Batches, Item, Result, consume, items_at, scan, spread_indices, transform
from graphmill.spark.partitioning import repartition_by_id

# Rows, and the task that each goes to.
Addressed = Iterable[tuple[pa.RecordBatch, Array]]

_SCHEMA = "task int, batch binary"
_BATCH_BYTES = 16 << 20
_SETTINGS = {
    # Spark would keep every shuffle's files until the driver next collects garbage. Before 4.1, it still does.
    "spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true",
    # Java copies a batch again each time that it outgrows its buffer. An older Spark limits batches only by rows.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(1 << 19),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "16",
}


class ExchangeStep(NamedTuple):
    """`work` gets a task's number and its rows, in batches of bounded size. A task with no rows is not called."""

    num_tasks: int
    work: Callable[[int, Batches], Addressed]


class Exchange:
    """Runs tasks on Spark's executors."""

    def __init__(self, session: SparkSession) -> None:
        self._session = session
        # Tells a task its executor's own folder, which is removed in the end.
        self.local_folder: Callable[[], str] = SparkFiles.getRootDirectory

    @property
    def num_cores(self) -> int:
        return self._session.sparkContext.defaultParallelism

    @property
    def conf(self) -> list[tuple[str, str]]:
        return self._session.sparkContext.getConf().getAll()

    def for_each(self, items: Sequence[Item], work: Callable[[Item], Result], kind: type[Result]) -> list[Result]:
        """Call `work` for each item on the executors, and collect the results in order."""
        if not items:
            return []
        indices = spread_indices(self._session, len(items))
        return consume(indices, lambda batches: map(work, items_at(items, batches)), kind)

    def call(self, work: Callable[[], Result], kind: type[Result]) -> Result:
        return self.for_each([None], lambda _: work(), kind)[0]

    def run(
        self,
        items: Sequence[Item],
        start: Callable[[Item], Addressed],
        steps: Sequence[ExchangeStep],
        num_outputs: int,
        end: Callable[[int, pa.RecordBatch], Result],
        kind: type[Result],
    ) -> list[Result]:
        """Send each item's rows through the steps. `end` gets all the rows of each last task that has any."""
        if not items:
            return []
        frame = scan(self._session, items, lambda item: pack(start(item)), _SCHEMA)
        for step in steps:
            frame = transform(repartition_by_id(frame, step.num_tasks, frame["task"]), partial(forward, step), _SCHEMA)
        with _configured(self._session, _SETTINGS):
            return consume(repartition_by_id(frame, num_outputs, frame["task"]), partial(deliver, end), kind)


@contextmanager
def _configured(session: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    before = {key: session.conf.get(key, None) for key in settings}
    for key, value in settings.items():
        session.conf.set(key, value)
    try:
        yield
    finally:
        for key, old in before.items():
            session.conf.unset(key) if old is None else session.conf.set(key, old)


def pack(outgoing: Addressed) -> Iterator[pa.RecordBatch]:
    for rows, destinations in outgoing:
        narrow = destinations.astype(np.min_scalar_type(destinations.max(initial=0)))  # so that NumPy sorts by radix
        ordered, counts = rows.take(np.argsort(narrow, kind="stable")), np.bincount(narrow)
        starts = counts.cumsum() - counts
        for task in np.flatnonzero(counts).tolist():
            yield _envelope(task, serialize(ordered.slice(starts[task], counts[task])))


def _envelope(task: int, payload: memoryview) -> pa.RecordBatch:
    """A batch of one row copies nothing, and is small enough for a buffer that Java has used before."""
    buffers = [None, pa.py_buffer(np.array([0, len(payload)], np.int32)), pa.py_buffer(payload)]
    return pa.record_batch(
        {"task": np.array([task], np.int32), "batch": pa.Array.from_buffers(pa.binary(), 1, buffers)}
    )


def forward(step: ExchangeStep, packed: Batches) -> Iterator[pa.RecordBatch]:
    for task, batches in _received(packed):
        yield from pack(step.work(task, batches))


def deliver(end: Callable[[int, pa.RecordBatch], Result], packed: Batches) -> list[Result]:
    return [end(task, pa.concat_batches(list(batches))) for task, batches in _received(packed)]


def serialize(rows: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return memoryview(sink.getvalue())


def _received(packed: Batches) -> list[tuple[int, Batches]]:
    """A partition's task and its rows, or nothing if it is empty."""
    filled = (batch for batch in packed if batch.num_rows)
    first = next(filled, None)
    return [] if first is None else [(first["task"][0].as_py(), _unpack(chain([first], filled)))]


def _unpack(packed: Batches) -> Iterator[pa.RecordBatch]:
    decoded, size = [], 0
    for payload in (each.as_py() for batch in packed for each in batch["batch"]):
        decoded.append(pa.ipc.open_stream(payload).read_next_batch())
        size += len(payload)
        if size >= _BATCH_BYTES:
            yield pa.concat_batches(decoded)
            decoded, size = [], 0
    if decoded:
        yield pa.concat_batches(decoded)
