"""Tables stored as partitions (`row % num_partitions`), and read back in any other arrangement."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray, TablePartition, Tables
from graphmill.store.parts import Rows, read_array, write_array

# The floats that are read at a time. As text they take three times as much, which is still under the limit on files.
CHUNK_BYTES = 32 << 20
_MAX_WRITERS = 8  # each holds two copies of a part


def rows_in(partition: int, num_partitions: int, start: int, stop: int) -> range:
    """The indices, within a partition, of those of the rows `start:stop` that it holds."""
    return range(-((partition - start) // num_partitions), -((partition - stop) // num_partitions))


def write_partition(
    root: Location,
    folder: str,
    table: str,
    partition: int,
    num_partitions: int,
    rows: Rows,
    tick: Callable[[], None],
    threads: int = 1,
) -> TablePartition:
    # A range of rows lies in every partition, so the more there are, the smaller their parts.
    stem, part_bytes = f"{folder}/{table}/{partition:04d}", CHUNK_BYTES // num_partitions
    with ThreadPoolExecutor(min(threads, _MAX_WRITERS)) as writers:
        stored = write_array(root, stem, rows, part_bytes, tick, map_parts=writers.map)
    return TablePartition(table=table, partition=partition, rows=stored)


def _partitions(tables: Tables, table: str) -> dict[int, StoredArray]:
    return {each.partition: each.rows for each in tables.partitions if each.table == table}


def read_rows(root: Location, tables: Tables, table: str, start: int, stop: int) -> Array:
    """Read the rows `start:stop` of a table, in order."""
    partitions, count = _partitions(tables, table), tables.num_partitions
    if count == 1:
        return read_array(root, partitions[0], start, stop)
    rows = np.empty((stop - start, *partitions[0].row_shape), partitions[0].dtype)
    for partition, stored in partitions.items():
        if indices := rows_in(partition, count, start, stop):
            rows[(partition - start) % count :: count] = read_array(root, stored, indices.start, indices.stop)
    return rows


def read_partitions(
    root: Location, tables: Tables, table: str, wanted: list[int], count: int
) -> Iterator[tuple[int, int, Array]]:
    """Read the `wanted` partitions of a table as if it had `count`. Yields (partition, first index, rows)."""
    stored = _partitions(tables, table)
    step = stored[0].parts[0].rows
    if count == tables.num_partitions:
        for partition in wanted:
            for start in range(0, stored[partition].rows, step):
                stop = min(start + step, stored[partition].rows)
                yield partition, start, read_array(root, stored[partition], start, stop)
        return
    num_rows, step = sum(each.rows for each in stored.values()), step * tables.num_partitions
    for start in range(0, num_rows, step):
        stripe = read_rows(root, tables, table, start, min(start + step, num_rows))
        for partition in wanted:
            index = rows_in(partition, count, start, num_rows).start
            yield partition, index, stripe[(partition - start) % count :: count]
