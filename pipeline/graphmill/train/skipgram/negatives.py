"""Where a partition's negatives come from: its own rows of the target's type, by frequency^0.75."""

from typing import NamedTuple

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.outputs import NodeType
from graphmill.store.tables import rows_in
from graphmill.walks.sampling import fill_alias

# With fewer rows than this, a type's negatives would mostly be true neighbours. It borrows from all types.
MIN_ROWS = 8


class Pool(NamedTuple):
    """A range of a partition's alias table, whose slot i stands for the row `first_row + i`."""

    start: int
    stop: int
    first_row: int


def pools_of(types: list[NodeType], partition: int, num_partitions: int) -> list[Pool]:
    """Each type's pool. The table has the types' own pools, and then one of all rows if some type borrows."""
    ranges = [rows_in(partition, num_partitions, kind.first_row, kind.stop_row) for kind in types]
    num_rows = ranges[-1].stop
    everything = Pool(num_rows, 2 * num_rows, 0)
    return [everything if 0 < len(rows) < MIN_ROWS else Pool(rows.start, rows.stop, rows.start) for rows in ranges]


def table_size(pools: list[Pool]) -> int:
    return max(pool.stop for pool in pools)


def alias_table(pools: list[Pool], frequencies: Array) -> Array:
    table = np.zeros((table_size(pools), 2), np.int32)
    for start, stop, first_row in set(pools):
        rows = np.arange(first_row, first_row + stop - start, dtype=np.int32)
        # A pool that no walk visits is never drawn from.
        if (weights := frequencies[rows] ** 0.75).any():
            fill_alias(weights, rows, table[start:stop])
    return table
