"""Rows that go from task to task, each by its own address, through a chain of shuffles.

The rows for one task travel as a parcel of Arrow bytes, so Spark moves a few large values and not many small ones.
A retry may fill its parcels in another order. That is safe as long as a row's address depends on the row alone.
Spark's `orderIndependentChecksum`, which 4.2 turns on, would take such parcels for different data and may fail the job.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from graphmill.spark.jobs import Batches, Item, Result, consume, for_each, scan, transform
from graphmill.spark.partitioning import repartition_by_id
from graphmill.store.parts import Array

# Rows, and the task that each goes to.
Addressed = Iterable[tuple[pa.RecordBatch, Array]]

_SCHEMA = "task int, parcel binary"
_BATCH_BYTES = 16 << 20
_SETTINGS = {
    # Spark would keep every shuffle's files until the driver next collects garbage. Before 4.1, it still does.
    "spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true",
    # A parcel can be large, and an older Spark limits a batch only by its rows.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "16",
}


class Hop(NamedTuple):
    """`work` gets a task's number and its rows, in batches of bounded size. A task with no rows is not called."""

    num_tasks: int
    work: Callable[[int, Batches], Addressed]


class Relay:
    def __init__(self, session: SparkSession) -> None:
        self._session = session

    @property
    def num_cores(self) -> int:
        return self._session.sparkContext.defaultParallelism

    def call(self, work: Callable[[], Result], kind: type[Result]) -> Result:
        """Call `work` on an executor."""
        return for_each(self._session, [None], lambda _: work(), kind)[0]

    def run(
        self,
        items: Sequence[Item],
        start: Callable[[Item], Addressed],
        hops: Sequence[Hop],
        num_ends: int,
        end: Callable[[int, pa.RecordBatch], Result],
        kind: type[Result],
    ) -> list[Result]:
        """Send each item's rows through the hops. `end` gets all the rows of each last task that has any."""
        frame = scan(self._session, items, lambda item: pack(start(item)), _SCHEMA)
        for hop in hops:
            frame = transform(repartition_by_id(frame, hop.num_tasks, frame["task"]), partial(forward, hop), _SCHEMA)
        with _configured(self._session, _SETTINGS):
            return consume(repartition_by_id(frame, num_ends, frame["task"]), partial(deliver, end), kind)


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


def pack(addressed: Addressed) -> Iterator[pa.RecordBatch]:
    for rows, addresses in addressed:
        order = np.argsort(addresses, kind="stable")
        tasks, starts, counts = np.unique(addresses[order], return_index=True, return_counts=True)
        ordered = rows.take(order)
        parcels = [_parcel(ordered.slice(start, count)) for start, count in zip(starts, counts, strict=True)]
        yield pa.record_batch({"task": pa.array(tasks, pa.int32()), "parcel": pa.array(parcels, pa.binary())})


def forward(hop: Hop, parcels: Batches) -> Iterator[pa.RecordBatch]:
    for task, batches in _received(parcels):
        yield from pack(hop.work(task, batches))


def deliver(end: Callable[[int, pa.RecordBatch], Result], parcels: Batches) -> list[Result]:
    return [end(task, pa.concat_batches(list(batches))) for task, batches in _received(parcels)]


def _parcel(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return bytes(sink.getvalue().to_pybytes())


def _received(parcels: Batches) -> list[tuple[int, Batches]]:
    """A partition's task and its rows, or nothing if it is empty."""
    filled = (batch for batch in parcels if batch.num_rows)
    first = next(filled, None)
    return [] if first is None else [(first["task"][0].as_py(), _unpack(chain([first], filled)))]


def _unpack(parcels: Batches) -> Iterator[pa.RecordBatch]:
    opened, size = [], 0
    for parcel in (each.as_py() for batch in parcels for each in batch["parcel"]):
        opened.append(pa.ipc.open_stream(parcel).read_next_batch())
        size += len(parcel)
        if size >= _BATCH_BYTES:
            yield pa.concat_batches(opened)
            opened, size = [], 0
    if opened:
        yield pa.concat_batches(opened)
