"""Walks in the making, stored a few steps at a time.

A leg is one Spark job that ends in files. So lineage stays short, a lost executor costs at most one leg, and a walker
carries only the leg's rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphmill.kernels.sampling import Array
from graphmill.spark.relay import Addressed, Hop, Relay
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import as_lists, read_array, write_array


def walkers(places: Array, rows: Array, **more: pa.Array) -> pa.RecordBatch:
    """A walker is its place in the stored order, and the latest rows of its walk."""
    return pa.record_batch({"place": places, "rows": as_lists(rows.astype(np.int32, copy=False)), **more})


def places_and_rows(batch: pa.RecordBatch) -> tuple[Array, Array]:
    return batch["place"].to_numpy(), batch["rows"].flatten().to_numpy().reshape(len(batch), -1)


@dataclass(frozen=True)
class Legs:
    folder: Location
    count: int  # of walks
    per_part: int

    @property
    def parts(self) -> list[range]:
        return [range(start, min(start + self.per_part, self.count)) for start in range(0, self.count, self.per_part)]

    def to_parts(self, places: Array) -> Array:
        return places // self.per_part

    def travel(
        self, relay: Relay, name: str, start: Callable[[range], Addressed], hops: Sequence[Hop], width: int
    ) -> StoredArray:
        """Store the last `width` rows of each walker, in order of place. The last hop must send them `to_parts`."""

        def store(part: int, batch: pa.RecordBatch) -> StoredArray:
            places, rows = places_and_rows(batch)
            order, first = np.argsort(places), part * self.per_part
            if not np.array_equal(places[order], np.arange(first, min(first + self.per_part, self.count))):
                raise RuntimeError(f"Spark's shuffles lost or repeated walkers of part {part}.")
            # Every attempt writes the same bytes, and whole, so they can share a name.
            return write_array(self.folder, f"{name}/{part:06d}", rows[order, -width:])

        parts = self.parts
        return StoredArray.joined(relay.run(parts, start, hops, len(parts), store, StoredArray))

    def read(self, legs: Sequence[StoredArray], places: range) -> Array:
        return np.hstack([read_array(self.folder, leg, places.start, places.stop) for leg in legs])
