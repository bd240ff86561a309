"""Node IDs as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array


def distinct_nodes(types: Array, ids: pa.Array) -> tuple[Array, pa.RecordBatch]:
    """Return where each entry stands among the distinct nodes, and those, with `type` and `id`.

    The IDs themselves are compared, so no two nodes can be confused through their hashes.
    """
    encoded, num_types = ids.dictionary_encode(), int(types.max(initial=0)) + 1
    keys = encoded.indices.to_numpy().astype(np.int64) * num_types + types
    occurs = np.zeros(len(encoded.dictionary) * num_types, bool)
    occurs[keys] = True
    codes, kinds = np.divmod(np.flatnonzero(occurs), num_types)
    nodes = pa.record_batch({"type": kinds.astype(types.dtype), "id": encoded.dictionary.take(codes)})
    return (occurs.cumsum(dtype=np.int32) - 1)[keys], nodes


def largest_id(ids: pa.Array) -> int | None:
    """None if one of the IDs is not a whole number."""
    texts = ids.cast(pa.large_string())
    if not pc.all(pc.ascii_is_decimal(texts)).as_py() or pc.max(pc.binary_length(texts)).as_py() > 38:
        return None
    return int(pc.max(ids.cast(pa.decimal128(38))).as_py())
