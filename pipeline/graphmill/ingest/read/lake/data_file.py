"""A table's data file, read with the table's columns and without the rows that the table has deleted."""

import base64
import re
import string
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.errors import InputError
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.lake.columns import conform, fill, locate, unpack
from graphmill.ingest.read.lake.layouts import UUID
from graphmill.ingest.read.table import Rows, Span
from graphmill.ingest.read.typed import TypedTable, list_columns, outer_name
from graphmill.store.inputs import DeleteFile, DeletionVector, LakeEntry

_MAGIC = bytes.fromhex("d1d33964")
# As pyiceberg, Spark and Flink name a table's data files, and as Trino and Athena do.
_ICEBERG_NAME = re.compile(rf"(\d{{5}}-\d+|\d{{8}}_\d{{6}}_\d{{5}}_\w{{5}})-{UUID}[^/]*\.parquet$")
# Python has z85decode only from 3.13. Base85 differs from it in the alphabet alone.
_Z85_TO_BASE85 = str.maketrans(
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
)


@dataclass(frozen=True)
class LakeTable(TypedTable):
    """Lines are the file's own row numbers, so deleted rows leave gaps."""

    entry: LakeEntry
    stored: TypedTable
    stored_positions: tuple[int | None, ...]  # of each top-level column in `stored`

    @classmethod
    def open(cls, url: str, entry: LakeEntry) -> "LakeTable":
        with _explaining_missing_file():
            stored = TypedTable.sniff(url, entry.format)
            fields = _stored_schema(stored)
        columns = unpack(entry.columns)
        names, types = zip(*list_columns(columns), strict=True)
        return cls(url, entry.format, names, types, entry, stored, locate(columns, list(fields)))

    def count(self, span: Span) -> int:
        with _explaining_missing_file():
            return self.stored.count(span)

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]:
        paths = [self._path(position) for position in positions]
        stored_positions = sorted({at for top, _ in paths if (at := self.stored_positions[top]) is not None})
        with _explaining_missing_file():
            deleted = deleted_rows(self.url, self.entry)
            # Not `lines_before`, which a caller that only samples leaves at 0.
            first = self.stored.count(Span(0, span.start)) if len(deleted) and span.start else 0
            for rows in self.stored.read(span, stored_positions, lines_before):
                size, stored = len(rows.line), dict(zip(stored_positions, rows.cells, strict=True))
                arrays = [rows.line, rows.problem, *(self._cells(*path, stored, size) for path in paths)]
                low, high = np.searchsorted(deleted, [first, first + size])
                if high > low:
                    keep = np.ones(size, bool)
                    keep[deleted[low:high] - first] = False
                    arrays = [array.filter(keep) for array in arrays]
                yield Rows(arrays[0], arrays[2:], arrays[1], text=None)
                first += size

    def _path(self, position: int) -> tuple[int, list[str]]:
        """The top-level column, and for the field of a struct, the rest of its dotted name."""
        name = self.names[position]
        outer = outer_name(name, self.names[: len(self.stored_positions)])
        return self.names.index(outer), name.split(".")[1:] if outer != name else []

    def _cells(self, top: int, rest: list[str], stored: dict[int, pa.Array], size: int) -> pa.Array:
        field, at = unpack(self.entry.columns).field(top), self.stored_positions[top]
        try:
            if at is None:
                cells = fill(field, size, dict(self.entry.constants).get(field.name))
            else:
                cells = conform(stored[at], field)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f'{self.url}: the column "{field.name}" cannot be read as the table\'s type, {field.type} ({error}).\n'
                "Rewrite the file with the table's own engine."
            ) from error
        return pc.struct_field(cells, rest) if rest else cells


def written_by_iceberg(table: TypedTable) -> bool:
    """Whether the file shows that it is an Iceberg table's. Field IDs alone do not, as other writers have them too."""
    schema = _stored_schema(table)
    notes = {key for each in (schema, *schema) for key in each.metadata or ()}
    if b"PARQUET:field_id" in notes and _ICEBERG_NAME.search(table.url):
        return True
    return not notes.isdisjoint([b"iceberg.schema", b"iceberg.id"])  # from Java, in Parquet and in ORC


def _stored_schema(table: TypedTable) -> pa.Schema:
    """With the footer's own notes, which Arrow leaves out where it finds a schema of its own among them."""
    from pyarrow import orc, parquet

    with open_content(table.url) as file:
        if table.format == "orc":
            return orc.ORCFile(file).schema
        footer = parquet.ParquetFile(file)
        return footer.schema_arrow.with_metadata(footer.metadata.metadata or {})


@contextmanager
def _explaining_missing_file() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not isinstance(error.__cause__, FileNotFoundError):
            raise
        raise InputError(
            f"{str(error).splitlines()[0]}\nThe table's snapshot needs it. If the table was vacuumed, or its snapshots "
            "expired, after this run was planned, start a new run. Otherwise restore the file."
        ) from error


def z85_decode(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))


def deleted_rows(url: str, entry: LakeEntry) -> np.ndarray:
    """Their positions in the file at `url`, from 0 and in order."""
    positions = [chunk for file in entry.delete_files for chunk in _read_positions(file)]
    positions += [_read_vector(url, entry.vector)] if entry.vector else []
    return np.unique(np.concatenate([np.empty(0, np.int64), *positions]))


def _read_positions(file: DeleteFile) -> list[np.ndarray]:
    table = TypedTable.sniff(file.url, file.format)
    batches = (rows.cells for rows in table.read(Span(), [table.names.index("file_path"), table.names.index("pos")], 0))
    return [positions.filter(pc.equal(paths, file.target)).to_numpy() for paths, positions in batches]


def _read_vector(url: str, vector: DeletionVector) -> np.ndarray:
    """Delta and Iceberg store one alike. Their libraries would expand all of a table's at once, on the driver."""
    from pyroaring import BitMap64

    if vector.inline:
        data, valid = z85_decode(vector.inline), True
    else:
        with open_content(vector.url) as file:
            file.seek(vector.offset)
            blob = file.read(vector.size)
        data, valid = blob[4:-4], zlib.crc32(blob[4:-4]) == int.from_bytes(blob[-4:], "big")
    bitmap = BitMap64.deserialize(data[4:]) if valid and data.startswith(_MAGIC) else None
    if bitmap is None or len(bitmap) != vector.rows:
        raise InputError(
            f"{vector.url or url}: a deletion vector is damaged, so the deleted rows are not known.\n"
            "Restore the file, or restore the table to an earlier version."
        )
    return np.array(bitmap.to_array(), np.int64)
