"""The arcs that leave some rows, read from the stored shards without loading them whole."""

import numpy as np

from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.store.location import Location
from graphmill.store.outputs import Csr
from graphmill.store.parts import read_array
from graphmill.store.tables import rows_in


def read_arcs(root: Location, csr: Csr, num_shards: int, start: int = 0, stop: int = 2**31) -> tuple[Array, Array]:
    """The source and target rows of the shard's arcs that leave the rows `start:stop`.

    Only the range is read, so the files are checked against their checksums only if it covers the whole shard.
    """
    indices = rows_in(0, num_shards, start - csr.first_row, stop - csr.first_row)
    first, last = (min(max(index, 0), csr.offsets.rows - 1) for index in (indices.start, indices.stop))
    is_whole = first == 0 and last + 1 == csr.offsets.rows
    offsets = read_array(root, csr.offsets, first, last + 1, verify=is_whole)
    sources = np.repeat(csr.first_row + num_shards * np.arange(first, last), np.diff(offsets))
    return sources, read_array(root, csr.neighbors, int(offsets[0]), int(offsets[-1]), verify=is_whole)


def arcs_from(root: Location, shards: list[Csr], num_shards: int, rows: Array) -> tuple[Array, Array]:
    """The arcs that leave the sorted, distinct `rows`: their source's index in `rows`, ascending, and their target."""
    keys = [np.empty(0, np.int64)]
    for csr in shards if len(rows) else ():
        sources, targets = read_arcs(root, csr, num_shards, int(rows[0]), int(rows[-1]) + 1)
        indices = np.searchsorted(rows, sources)
        keys.append(pair_keys(indices, targets)[rows[indices] == sources])
    return split_keys(np.sort(np.concatenate(keys)))
