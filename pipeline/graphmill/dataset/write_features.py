"""Storing side features by row instead of by ID. A node and its features meet in the task that owns the node."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh64_intdigest

from graphmill.dataset.workspace import Workspace
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, scramble
from graphmill.spark.exchange import Addressed, Exchange
from graphmill.spark.jobs import task_name
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part
from graphmill.store.parts import TableWriter, indices_in, read_table
from graphmill.store.records import Record

_PART_BYTES, _BATCH_ROWS = 16 << 20, 4096
_SEED = 42  # as in Spark's xxhash64, by which stored versions know their tokens
# What travels. A node has only the first three columns, and a feature has no row yet.
_SENT = pa.schema(
    {
        "type": pa.int32(),
        "id": pa.large_string(),
        "row": pa.int32(),
        "name": pa.int64(),
        "dense": pa.bool_(),
        "text": pa.bool_(),
        "tokens": pa.list_(pa.int64()),
        "values": pa.list_(pa.float32()),
    }
)


class WrittenFeatures(Record):
    parts: list[Part]
    digest: int  # the sum of a hash of each row, which does not depend on their order


class _NodePart(NamedTuple):
    type: int
    first_row: int
    part: Part


def write_features(
    exchange: Exchange, space: Workspace, source: Location, features: Sequence[Part], types: list[NodeType]
) -> list[WrittenFeatures]:
    if not features:
        return []
    nodes = [
        _NodePart(number, first_row, part)
        for number, kind in enumerate(types)
        for first_row, part in zip(
            accumulate((part.rows for part in kind.parts), initial=kind.first_row), kind.parts, strict=False
        )
    ]
    items: list[Part | _NodePart] = [*features, *nodes]
    return exchange.run(
        items, partial(_send, space, source), [], space.num_tasks, partial(_write, space), WrittenFeatures
    )


def _send(space: Workspace, source: Location, item: Part | _NodePart) -> Addressed:
    if isinstance(item, _NodePart):
        ids = read_table(space.root, item.part, ["id"])["id"]
        table = pa.table({"type": np.full(len(ids), item.type), "id": ids, "row": item.first_row + np.arange(len(ids))})
    else:
        table = _hashed(read_table(source, item))
    columns = [table[each.name] if each.name in table.column_names else pa.nulls(len(table)) for each in _SENT]
    for batch in pa.table(columns, _SENT.names).cast(_SENT).to_batches():
        yield batch, space.tasks_for(hash_nodes(batch["type"].to_numpy(), batch["id"]))


def _hashed(features: pa.Table) -> pa.Table:
    """A token's hash stays the same from day to day, so a warm start finds its vector again."""
    by_name = []
    for name in features["name"].unique().to_pylist():
        rows, name_hash = features.filter(pc.field("name") == name), xxh64_intdigest(name.encode(), _SEED)
        lists = rows["tokens"].combine_chunks()
        tokens = lists.flatten().dictionary_encode()
        hashes = [xxh64_intdigest(token.encode(), name_hash) for token in tokens.dictionary.to_pylist()]
        hashed = pa.ListArray.from_arrays(lists.offsets, _signed(hashes)[tokens.indices.to_numpy()])
        rows = rows.drop_columns(["name", "tokens"]).append_column("tokens", hashed)
        by_name.append(rows.append_column("name", [_signed([name_hash]).repeat(len(rows))]))
    return pa.concat_tables(by_name)


def _signed(hashes: list[int]) -> Array:
    return np.array(hashes, np.uint64).view(np.int64)


def _write(space: Workspace, task: int, received: pa.RecordBatch) -> WrittenFeatures:
    writer, digest = TableWriter(space.root, f"{space.attempt}/features/part-{task:05d}-{task_name()}", _PART_BYTES), 0
    for kind in received["type"].unique():
        of_type = received.filter(pc.field("type") == kind)
        nodes, features = of_type.filter(pc.field("row").is_valid()), of_type.filter(pc.field("row").is_null())
        places = indices_in(features["id"], nodes["id"])
        rows = nodes["row"].take(places[places >= 0])
        numbered = features.filter(places >= 0).drop_columns(["type", "id", "row"]).add_column(0, "row", rows)
        for start in range(0, len(numbered), _BATCH_ROWS):
            writer.add(batch := numbered.slice(start, _BATCH_ROWS))
            digest += _digest(batch)
    return WrittenFeatures(parts=writer.close(), digest=digest)


def _digest(features: pa.RecordBatch) -> int:
    """Each token and each value is hashed with its node, its column and its place in the cell."""
    cells = scramble(
        scramble(features["row"].to_numpy().astype(np.int64)) + features["name"].to_numpy().view(np.uint64)
    )
    total = 0
    for lists, bits in ((features["tokens"], np.uint64), (features["values"], np.uint32)):
        lengths = pc.list_value_length(lists).to_numpy()
        places = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        slots = scramble(cells.repeat(lengths) + places.astype(np.uint64))
        total += int(scramble(slots + lists.flatten().to_numpy().view(bits)).sum())
    return total
