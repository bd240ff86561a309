"""Node IDs as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array, first_equals, number_groups, pair_keys
from graphmill.runtime.hashing import hash_nodes


def distinct_nodes(types: Array, ids: pa.Array) -> tuple[Array, pa.RecordBatch]:
    """Return where each entry stands among the distinct nodes, and those, with `type`, `id` and `hash`.

    Entries are grouped by as much of their hash as `stable_order` sorts in one pass. The IDs themselves are then
    compared, and the strays that only share those bits with their group's first are grouped again, exactly.
    """
    hashes = hash_nodes(types, ids)
    first_of = first_equals(hashes >> np.uint64(len(ids).bit_length()))
    repeats = np.flatnonzero(first_of != np.arange(len(ids), dtype=np.int32))
    other_id = pc.not_equal(ids.take(repeats), ids.take(first_of[repeats])).to_numpy(zero_copy_only=False)
    strays = repeats[other_id | (types[repeats] != types[first_of[repeats]])]
    codes = ids.take(strays).dictionary_encode().indices.to_numpy()
    first_of[strays] = strays[first_equals(pair_keys(types[strays], codes))]
    node_of, firsts = number_groups(first_of)
    return node_of, pa.record_batch({"type": types[firsts], "id": ids.take(firsts), "hash": hashes[firsts]})


def largest_id(ids: pa.Array) -> int | None:
    """None if one of the IDs is not a whole number."""
    texts = ids.cast(pa.large_string())
    if not pc.all(pc.ascii_is_decimal(texts)).as_py() or pc.max(pc.binary_length(texts)).as_py() > 38:
        return None
    return int(pc.max(ids.cast(pa.decimal128(38))).as_py())
