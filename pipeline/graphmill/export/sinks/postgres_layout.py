"""The tables and indexes behind each view of the Postgres sink, and their rows."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from graphmill.errors import InputError
from graphmill.export.sinks.contents import Table
from graphmill.export.sinks.delivery import Delivery, key_columns
from graphmill.store.parts import as_matrix
from graphmill.store.records import fingerprint

TABLE_PATTERN = "^_[0-9a-f]{8}_[0-9]+$"
_NAME_BYTES = 63
_INDEXED_DIM = 2000  # pgvector's limit for HNSW


@dataclass(frozen=True)
class Layout:
    view: str
    columns: dict[str, str]
    indexes: tuple[str, ...] = ()
    num_tables: int = 1  # the view is their union, and all but one are empty

    @property
    def tables(self) -> list[str]:
        """They keep their names, and so stay in place, for as long as the layout is the same."""
        return [f"_{fingerprint(self.view, self.columns, self.indexes)[:8]}_{each}" for each in range(self.num_tables)]

    def indexes_of(self, table: str) -> dict[str, str]:
        return {f"{table}_index_{number}": each for number, each in enumerate(self.indexes)}


# Postgres can add columns to a view that others build on, but only at its end, and it cannot remove any.
CURRENT = Layout(
    "current",
    {"version": "text", "signature": "text", "views": "text[]", "tables": "text[]", "rows": "bigint", "owner": "text"},
)


def view_name(table: Table) -> str:
    return f"{table.model}_{table.name}{'' if table.kind == 'list' else f'_{table.kind}'}"


def require_usable(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1 or len(name) > _NAME_BYTES:
            why = (
                "would be the name of two views" if count > 1 else f"is longer than Postgres's {_NAME_BYTES} characters"
            )
            raise InputError(f'"{name}" {why}. Rename the pipeline, the model or the list.')


def layout_of(delivery: Delivery, table: Table) -> Layout:
    schema, view = delivery.schema(table), view_name(table)
    keys = {name: _id_type(schema.field(name).type) for name in key_columns(schema)}
    # A B-tree refuses text of over 2,700 bytes. A hash index is the quickest that does not, but it is slow on values
    # that repeat, as each half of a session's key can.
    methods = {"bigint": "btree", "text": "hash" if len(keys) == 1 else "spgist"}
    indexes = tuple(f'{methods[kind]} ("{name}")' for name, kind in keys.items())
    if table.kind != "vectors":
        ids = f"{_id_type(schema.field('neighbors').type.value_type)}[]"
        return Layout(view, keys | {"neighbors": ids, "scores": "real[]", "because": ids}, indexes)
    dim = schema.field("vector").type.list_size
    columns = keys | {"vector": f"vector({dim})"}
    if dim > _INDEXED_DIM:
        return Layout(view, columns, indexes)
    operators = {"cosine": "vector_cosine_ops", "dot": "vector_ip_ops"}[delivery.models[table.model].metric]
    # An HNSW search takes a fixed number of candidates, visible or not. With two versions in one index it would
    # return half as many rows, so versions take turns in two tables.
    return Layout(view, columns, (*indexes, f"hnsw (vector {operators})"), num_tables=2)


def rows_of(batches: Iterable[pa.RecordBatch], layout: Layout) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(_values(batch, column) for column in layout.columns), strict=True)


def _id_type(kind: pa.DataType) -> str:
    return "bigint" if pa.types.is_integer(kind) else "text"


def _values(batch: pa.RecordBatch, column: str) -> list[Any]:
    if column == "vector":  # in pgvector's binary form
        vectors = as_matrix(pa.chunked_array([batch[column]])).astype(">f4")
        return [struct.pack(">hh", len(each), 0) + each.tobytes() for each in vectors]
    return list(batch[column].to_pylist()) if column in batch.schema.names else [None] * len(batch)
