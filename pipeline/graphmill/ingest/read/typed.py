"""Parquet and ORC, whose columns have types and whose rows come in groups."""

import uuid
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.table import Rows, Span, limit_columns

BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class TypedTable:
    url: str
    format: str
    names: tuple[str, ...]
    types: tuple[pa.DataType, ...]

    @classmethod
    def sniff(cls, url: str, format: str) -> "TypedTable":
        with _open(url, format) as file:
            schema = file.schema_arrow if format == "parquet" else file.schema
            # Spark writes instants as INT96, which Arrow takes for local times.
            leaves = file.schema if format == "parquet" else []
            instants = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
        limit_columns(url, len(schema))
        columns = list_columns(schema)
        types = (pa.timestamp("us", "UTC") if name in instants else kind for name, kind in columns)
        return cls(url, format, tuple(name for name, _ in columns), tuple(types))

    def spans(self, size: int, split_bytes: int) -> list[Span]:
        with _open(self.url, self.format) as file:
            num_groups = self._num_groups(file)
        step = max(1, num_groups * split_bytes // max(size, 1))
        return [Span(start, min(start + step, num_groups)) for start in range(0, num_groups, step)]

    def count(self, span: Span) -> int:
        with _open(self.url, self.format) as file:
            groups = range(self._num_groups(file))[span.start : span.stop]
            if self.format == "parquet":
                return sum(file.metadata.row_group(group).num_rows for group in groups)
            return sum(file.read_stripe(group, [self.names[0]]).num_rows for group in groups)

    def facts(self) -> dict[str, object]:
        return {"format": self.format, "types": [str(kind) for kind in self.types]}

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        wanted = list(dict.fromkeys(self.names[position] for position in positions)) or list(self.names[:1])
        counts = Counter(self.names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise InputError(f'{self.url}: several columns are called "{repeated[0]}".\nRename all but one.')
        first = lines_before + 1
        for batch in self._batches(span, wanted):
            cells = [take_column(batch, self.names[position], self.types[position]) for position in positions]
            line = pa.array(np.arange(first, first + len(batch)))
            yield Rows(line, cells, pa.nulls(len(batch), pa.string()), text=None)
            first += len(batch)

    def _batches(self, span: Span, names: list[str]) -> Iterator[pa.RecordBatch]:
        with _open(self.url, self.format) as file:
            stored = set((file.schema_arrow if self.format == "parquet" else file.schema).names)
            names = list(dict.fromkeys(outer_name(name, stored) for name in names))
            for group in range(self._num_groups(file))[span.start : span.stop]:
                if self.format == "parquet":
                    yield from file.iter_batches(BATCH_ROWS, [group], names, use_threads=False)
                else:
                    stripe = file.read_stripe(group, names)
                    yield from (stripe.slice(row, BATCH_ROWS) for row in range(0, len(stripe), BATCH_ROWS))

    def _num_groups(self, file: Any) -> int:
        return int(file.num_row_groups if self.format == "parquet" else file.nstripes)


def list_columns(schema: pa.Schema) -> list[tuple[str, pa.DataType]]:
    """The columns as they are read, and after them the fields of structs, under names such as `user.id`."""
    columns = [(field.name, _plain(field.type)) for field in schema]
    taken = set(schema.names)
    for name, kind in columns:  # which grows, to reach the structs within structs
        for field in kind if pa.types.is_struct(kind) else ():
            if f"{name}.{field.name}" not in taken and "." not in field.name and name.partition(".")[0] in taken:
                columns.append((f"{name}.{field.name}", _plain(field.type)))
    return columns


def outer_name(name: str, stored: Container[str]) -> str:
    """The stored column that holds one of `list_columns`."""
    return name if name in stored else name.partition(".")[0]


def take_column(batch: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array:
    """The cells of one of `list_columns`."""
    if batch.schema.get_field_index(name) >= 0:
        cells = batch[name]
    else:
        outer, *path = name.split(".")
        cells = pc.struct_field(batch[outer], path)
    if cells.type == pa.uuid():
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells.storage.to_pylist()], pa.string())
    return (cells.storage if isinstance(cells, pa.ExtensionArray) else cells).cast(kind)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without its encoding."""
    if kind in (pa.uuid(), pa.string_view()):
        return pa.string()
    if kind == pa.binary_view():
        return pa.binary()
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    return _plain(kind.value_type) if pa.types.is_dictionary(kind) else kind


@contextmanager
def _open(url: str, format: str) -> Iterator[Any]:
    from pyarrow import orc, parquet

    with open_content(url) as file:
        try:
            if format == "parquet":
                yield parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", buffer_size=1 << 20)
            else:
                yield orc.ORCFile(file)
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            # Arrow's own faults are bare OSErrors. Those of the storage have a number or a subclass.
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise
            raise InputError(
                f"{url}: cannot be read as {format}, so it may be truncated or damaged ({error}).\n"
                "Copy or export the file again, or correct format."
            ) from error
