"""Partial walks, stored a few steps at a time.

A segment is one Spark job that ends in files. So lineage stays short, a lost executor costs at most one segment, and
a walker carries only that segment's rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import as_lists, read_array, write_array


def walkers(indices: Array, rows: Array, **more: pa.Array) -> pa.RecordBatch:
    """A walker is its index in the stored order, and the latest rows of its walk."""
    return pa.record_batch({"index": indices, "rows": as_lists(rows.astype(np.int32, copy=False)), **more})


def indices_and_rows(batch: pa.RecordBatch) -> tuple[Array, Array]:
    return batch["index"].to_numpy(), batch["rows"].flatten().to_numpy().reshape(len(batch), -1)


@dataclass(frozen=True)
class Segments:
    folder: Location
    count: int  # of walks
    per_part: int

    @property
    def parts(self) -> list[range]:
        return [range(start, min(start + self.per_part, self.count)) for start in range(0, self.count, self.per_part)]

    def part_tasks(self, indices: Array) -> Array:
        return indices // self.per_part

    def run(
        self,
        exchange: Exchange,
        name: str,
        start: Callable[[range], Addressed],
        steps: Sequence[ExchangeStep],
        width: int,
    ) -> StoredArray:
        """Store the last `width` rows of each walker, by index. The last step must address `part_tasks`."""

        def store(part: int, batch: pa.RecordBatch) -> StoredArray:
            indices, rows = indices_and_rows(batch)
            order, first = np.argsort(indices), part * self.per_part
            if not np.array_equal(indices[order], np.arange(first, min(first + self.per_part, self.count))):
                raise RuntimeError(f"Spark's shuffles lost or repeated walkers of part {part}.")
            # Every attempt writes the same bytes, and whole, so they can share a name.
            return write_array(self.folder, f"{name}/{part:06d}", rows[order, -width:])

        parts = self.parts
        return StoredArray.joined(exchange.run(parts, start, steps, len(parts), store, StoredArray))

    def read(self, segments: Sequence[StoredArray], indices: range) -> Array:
        return np.hstack([read_array(self.folder, segment, indices.start, indices.stop) for segment in segments])
