"""Parquet and ORC, whose columns have types and whose rows come in groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.errors import InputError
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.table import Rows, Span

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
        types = (pa.timestamp("us", "UTC") if field.name in instants else _plain(field.type) for field in schema)
        return cls(url, format, tuple(schema.names), tuple(types))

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
        if repeated := [name for name in wanted if self.names.count(name) > 1]:
            raise InputError(f'{self.url}: several columns are called "{repeated[0]}".\nRename all but one.')
        first = lines_before + 1
        for batch in self._batches(span, wanted):
            cells = [batch[self.names[position]].cast(self.types[position]) for position in positions]
            line = pa.array(np.arange(first, first + len(batch)))
            yield Rows(line, cells, pa.nulls(len(batch), pa.string()), text=None)
            first += len(batch)

    def _batches(self, span: Span, names: list[str]) -> Iterator[pa.RecordBatch]:
        with _open(self.url, self.format) as file:
            for group in range(self._num_groups(file))[span.start : span.stop]:
                if self.format == "parquet":
                    yield from file.iter_batches(BATCH_ROWS, [group], names, use_threads=False)
                else:
                    stripe = file.read_stripe(group, names)
                    yield from (stripe.slice(row, BATCH_ROWS) for row in range(0, len(stripe), BATCH_ROWS))

    def _num_groups(self, file: Any) -> int:
        return int(file.num_row_groups if self.format == "parquet" else file.nstripes)


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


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
