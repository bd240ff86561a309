"""Taking nodes out of a version's tables, lists and indexes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import require_extra
from graphmill.runtime.arrays import Array
from graphmill.store.parts import indices_in


def without_rows(table: pa.Table, column: str, ids: pa.Array) -> pa.Table:
    if column not in table.column_names:
        return table
    return table.filter(indices_in(table[column], ids) < 0)


def without_entries(lists: pa.Table, ids: pa.Array) -> pa.Table:
    """A list gets shorter by the entries that go. An entry whose reason goes keeps its place, with no reason."""
    neighbors = lists["neighbors"].combine_chunks()
    stays = indices_in(neighbors.flatten(), ids) < 0
    lengths = np.bincount(pc.list_parent_indices(neighbors).to_numpy()[stays], minlength=len(lists))
    offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
    for name in (name for name in ("neighbors", "scores", "because", "rule") if name in lists.column_names):
        values = lists[name].combine_chunks().flatten().filter(stays)
        if name == "because":
            values = pc.if_else(indices_in(values, ids) < 0, values, None)
        column = pa.ListArray.from_arrays(offsets, values).cast(lists[name].type)
        lists = lists.set_column(lists.column_names.index(name), lists.field(name), column)
    return lists


def renumbered(indices: Array, removed: Array) -> Array:
    """The indices of the nodes that stay, once those in the sorted `removed` have gone."""
    closed: Array = indices - np.searchsorted(removed, indices)
    return closed


def index_without(data: bytes, removed: Array) -> bytes:
    """One file of a faiss index, whose labels are the nodes' indices."""
    require_extra("faiss", "faiss")
    import faiss

    index: Any = faiss.deserialize_index(np.frombuffer(data, np.uint8))
    index.remove_ids(removed)
    for cell in range(index.nlist):
        if size := index.invlists.list_size(cell):
            labels = faiss.rev_swig_ptr(index.invlists.get_ids(cell), size)
            labels[:] = renumbered(labels, removed)
    return bytes(faiss.serialize_index(index))
