"""An Iceberg table's current snapshot."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import pyarrow as pa
from pyiceberg import manifest
from pyiceberg.avro.file import AvroFile
from pyiceberg.conversions import from_bytes
from pyiceberg.exceptions import ValidationError
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.partitioning import PartitionField
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform, TimeTransform, VoidTransform
from pyiceberg.types import DateType, NestedField, StringType, StructType, UnknownType, UUIDType

from graphmill.errors import InputError, printable
from graphmill.ingest.read.lake.columns import column, pack
from graphmill.ingest.read.lake.iceberg_catalog import catalog_metadata
from graphmill.ingest.read.lake.iceberg_metadata import current_metadata, newest_metadata, read_metadata, table_root
from graphmill.ingest.read.lake.iceberg_storage import ManifestStorage
from graphmill.ingest.read.lake.layouts import METADATA_FILE
from graphmill.ingest.read.lake.snapshot import USE_SQL, Bounds, DataFile, Snapshot, outside_url
from graphmill.ingest.read.listing import WILDCARD
from graphmill.store.drivers import CATALOG_URL
from graphmill.store.inputs import DeleteFile, DeletionVector, LakeEntry
from graphmill.store.location import Location

_REWRITE = f"\nRewrite the table's files with rewrite_data_files, or {USE_SQL}."
_VECTOR_FIELDS = ("referenced_data_file", "content_offset", "content_size_in_bytes", "record_count", "file_path")
# How Parquet stores a variant, which reaches us as the unknown type.
_VARIANT = pa.struct([column(name, pa.binary(), [name]) for name in ("metadata", "value")])


def load(table: str) -> Snapshot | None:
    """`table` is a name in a catalog, a metadata file or a folder. None if the catalog has no such table."""
    try:
        found = locate(table)
        return _Planner(table, *found).snapshot() if found else None
    except (ValidationError, ValueError, EOFError, zlib.error) as error:
        message = printable(" ".join(str(error).split())[:300])
        raise InputError(
            f"{table}: is an Iceberg table whose metadata cannot be read: {message}\n"
            f"Restore it if it is damaged. Otherwise upgrade pyiceberg, or {USE_SQL}."
        ) from error
    except InputError as error:
        if table.startswith(CATALOG_URL) and isinstance(error.__cause__, FileNotFoundError | PermissionError):
            raise InputError(
                f"{table}: {error} graphmill opens a table's files as it opens any other, with settings such as "
                "AWS_ENDPOINT_URL and AWS_ACCESS_KEY_ID, and not with those of the catalog."
            ) from error
        raise


def locate(table: str) -> tuple[str, TableMetadata] | None:
    """The table's folder, and its current metadata."""
    if table.startswith(CATALOG_URL):
        listed = catalog_metadata(table)
        return (outside_url("", listed.location.rstrip("/")), listed) if listed else None
    place = Location(table)
    if not METADATA_FILE.fullmatch(place.name):
        return table, current_metadata(place / "metadata")
    metadata = newest_metadata(place.parent, place.name) if WILDCARD.search(place.name) else read_metadata(place)
    return table_root(place.parent, metadata), metadata


class _Planner:
    def __init__(self, name: str, root: str, metadata: TableMetadata) -> None:
        self._name, self._root, self._metadata = name, root, metadata
        self._io = ManifestStorage(root, metadata.location)
        self._schema, self._specs = metadata.schema(), metadata.specs()
        self._types: dict[int, Any] = {
            field_id: schema.find_type(field_id)
            for schema in (*metadata.schemas, self._schema)
            for field_id in schema.field_ids
        }
        self._keys = {
            field.name: field
            for spec in (*metadata.partition_specs, metadata.spec())
            for field in spec.fields
            if not isinstance(field.transform, VoidTransform)
        }
        mapping = metadata.name_mapping()
        self._columns = pack(_columns(self._schema.as_struct(), mapping.root if mapping else []))
        self._positions, self._vectors = DeleteFileIndex(), dict[str, DeletionVector]()
        self._equalities: dict[object, int] = defaultdict(int)  # by partition: the sequence number of the latest

    def snapshot(self) -> Snapshot:
        current = self._metadata.current_snapshot()
        manifests = list(manifest.read_manifest_list(self._io.new_input(current.manifest_list))) if current else []
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._index_vectors, manifests))
            entries = list(chain.from_iterable(pool.map(lambda each: each.fetch_manifest_entry(self._io), manifests)))
        for entry in entries:
            self._index_deletes(entry)
        files = [self._data_file(entry) for entry in entries if entry.data_file.content == DataFileContent.DATA]
        title = f"the Iceberg table {self._name}" + (f" at snapshot {current.snapshot_id}" if current else "")
        return Snapshot(self._root, title, list(self._keys), files, data_folder="data")

    def _index_vectors(self, file: ManifestFile) -> None:
        """pyiceberg reads manifests as version 2, without the fields that give a vector's data file and offset."""
        if file.content != ManifestContent.DELETES:
            return
        names = [field.name for field in manifest.DATA_FILE_TYPE[3].fields]
        with AvroFile[Any](self._io.new_input(file.manifest_path), manifest.MANIFEST_ENTRY_SCHEMAS[3]) as entries:
            for entry in entries:
                fields = dict(zip(names, entry[4], strict=True))
                if entry[0] != manifest.ManifestEntryStatus.DELETED and fields["file_format"].upper() == "PUFFIN":
                    target, offset, size, rows, path = (fields[name] for name in _VECTOR_FIELDS)
                    self._vectors[target] = DeletionVector(rows=rows, url=self._io.url(path), offset=offset, size=size)

    def _index_deletes(self, entry: ManifestEntry) -> None:
        file = entry.data_file
        if file.content == DataFileContent.EQUALITY_DELETES:
            scope = None if self._specs[file.spec_id].is_unpartitioned() else (file.spec_id, file.partition)
            self._equalities[scope] = max(self._equalities[scope], entry.sequence_number or 0)
        elif file.content == DataFileContent.POSITION_DELETES and file.file_format != FileFormat.PUFFIN:
            self._positions.add_delete_file(entry, file.partition)

    def _data_file(self, entry: ManifestEntry) -> DataFile:
        file, sequence = entry.data_file, entry.sequence_number or 0
        deletes = sorted(self._positions.for_data_file(sequence, file, file.partition), key=lambda each: each.file_path)
        fields = self._specs[file.spec_id].fields
        values = {(field.source_id, str(field.transform)): file.partition[at] for at, field in enumerate(fields)}
        unsupported = ""
        if sequence < max(self._equalities[None], self._equalities[file.spec_id, file.partition]):
            unsupported = "has equality deletes, which graphmill cannot apply." + _REWRITE
        elif any(each.file_format == FileFormat.AVRO for each in (file, *deletes)):
            unsupported = "is Avro or has deletes in Avro, and graphmill reads Parquet and ORC." + _REWRITE
        elif file.key_metadata:
            unsupported = f"is encrypted.\nCopy the table without encryption, or {USE_SQL}."
        lake = LakeEntry(
            format=file.file_format.name.lower(),
            columns=self._columns,
            constants=tuple(
                (field.name, _text(IdentityTransform(), field.field_type, values[field.field_id, "identity"]))
                for field in self._schema.fields
                if (field.field_id, "identity") in values
            ),
            vector=self._vectors.get(file.file_path),
            delete_files=tuple(
                DeleteFile(
                    url=self._io.url(each.file_path), format=each.file_format.name.lower(), target=file.file_path
                )
                for each in deletes
            ),
        )
        partition = tuple(
            _text(key.transform, self._types[key.source_id], values[key.source_id, str(key.transform)])
            if (key.source_id, str(key.transform)) in values
            else self._bounded(file, key)
            for key in self._keys.values()
        )
        return DataFile(
            self._io.url(file.file_path), file.file_size_in_bytes, file.record_count, partition, lake, unsupported
        )

    def _bounded(self, file: manifest.DataFile, key: PartitionField) -> str | Bounds:
        """What the file's statistics say of a key that it was not partitioned by."""
        kind, transform = self._types[key.source_id], key.transform
        ordered_as_text = isinstance(transform, TimeTransform) or (
            isinstance(transform, IdentityTransform) and isinstance(kind, DateType | StringType)
        )
        bounds = [
            each[key.source_id] for each in (file.lower_bounds, file.upper_bounds) if key.source_id in (each or {})
        ]
        if not ordered_as_text or len(bounds) < 2:
            return Bounds()
        low, high = (_text(transform, kind, transform.transform(kind)(from_bytes(kind, bound))) for bound in bounds)
        return (
            low if low and low == high and (file.null_value_counts or {}).get(key.source_id) == 0 else Bounds(low, high)
        )


def _text(transform: Any, kind: Any, value: Any) -> str | None:
    return None if value is None else str(transform.to_human_string(kind, value))


def _columns(struct: StructType, mapping: list[MappedField]) -> Iterator[pa.Field]:
    """`mapping` has the names for files that were added to the table as they were, without field IDs."""
    for field in struct.fields:
        mapped = [each for each in mapping if each.field_id == field.field_id]
        names = [name for each in mapped for name in each.names] if mapping else [field.name]
        kind = _arrow_type(field, [child for each in mapped for child in each.fields])
        default = _text(IdentityTransform(), field.field_type, field.initial_default)
        yield column(field.name, kind, names, field.field_id, default, isinstance(field.field_type, UUIDType))


def _arrow_type(field: NestedField, mapping: list[MappedField]) -> pa.DataType:
    if isinstance(field.field_type, StructType):
        return pa.struct(_columns(field.field_type, mapping))
    if isinstance(field.field_type, UnknownType):
        return _VARIANT
    if isinstance(field.field_type, UUIDType | StringType):
        return pa.string()
    return schema_to_pyarrow(field.field_type, include_field_ids=False)
