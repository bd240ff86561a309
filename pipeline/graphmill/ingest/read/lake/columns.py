"""A table's columns, and how to find them in a data file that was written under an earlier schema."""

import base64
import json
import uuid
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache

import pyarrow as pa

from graphmill.ingest.read.table import matching

_FIELD_IDS = (b"PARQUET:field_id", b"iceberg.id")  # the second is ORC's


def column(
    name: str,
    kind: pa.DataType,
    stored_as: Sequence[str],
    field_id: int | None = None,
    default: str | None = None,
    is_uuid: bool = False,
) -> pa.Field:
    """A column that files know by `field_id`, or where they or it have no ID, by one of the names `stored_as`."""
    notes = {"names": json.dumps(list(stored_as)), "id": field_id, "default": default, "uuid": is_uuid or None}
    return pa.field(name, kind, metadata={key: str(value) for key, value in notes.items() if value is not None})


def pack(columns: Iterable[pa.Field]) -> str:
    """A plan repeats the columns for each file, so they are compressed."""
    return base64.b64encode(zlib.compress(pa.schema(columns).serialize())).decode()


@lru_cache(maxsize=32)
def unpack(packed: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(zlib.decompress(base64.b64decode(packed))))


def locate(columns: Iterable[pa.Field], stored: Sequence[pa.Field]) -> tuple[int | None, ...]:
    """The position of each column among a file's. One that was added after the file was written has none."""
    names = [field.name for field in stored]
    ids = {
        field.metadata[key]: position
        for position, field in enumerate(stored)
        for key in _FIELD_IDS
        if key in (field.metadata or {})
    }

    def position(notes: dict[bytes, bytes]) -> int | None:
        if ids and b"id" in notes:
            return ids.get(notes[b"id"])
        return next((found for name in json.loads(notes[b"names"]) for found in matching(name, names)), None)

    return tuple(position(field.metadata) for field in columns)


def conform(cells: pa.Array, field: pa.Field) -> pa.Array:
    """Give a file's cells the column's present type, and the fields of a struct their present names."""
    if pa.types.is_struct(field.type):
        children, stored_positions = cells.flatten(), locate(field.type, list(cells.type))
        arrays = [
            fill(child, len(cells)) if at is None else conform(children[at], child)
            for child, at in zip(field.type, stored_positions, strict=True)
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(field.type), mask=cells.is_null())
    if pa.types.is_nested(field.type):
        return cells
    if b"uuid" in field.metadata and not pa.types.is_string(cells.type):
        return pa.array([raw and str(uuid.UUID(bytes=raw)) for raw in cells.cast(pa.binary()).to_pylist()], pa.string())
    return cells.cast(field.type, safe=not pa.types.is_timestamp(field.type))  # files may have nanoseconds


def fill(field: pa.Field, size: int, constant: str | None = None) -> pa.Array:
    """The cells of a column that the file lacks: its partition value, or else its default."""
    text = field.metadata.get(b"default") if constant is None else constant
    if text is None:
        return pa.nulls(size, field.type)
    return pa.repeat(pa.scalar(text, pa.string()).cast(field.type), size)
