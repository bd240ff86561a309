"""Delta and Iceberg tables, with the row-level deletes that their Python libraries read and cannot write."""

import base64
import json
import string
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg import manifest
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestContent, ManifestFile
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyroaring import BitMap64

from graphmill.config.files import FileOptions
from graphmill.ingest.read import Lister, plan_splits, read_split

_BASE85_TO_Z85 = bytes.maketrans(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~").encode(),
    (string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#").encode(),
)


def clicks(users, day="2026-03-05", **more):
    users = users.split() if isinstance(users, str) else users
    columns = {"user": users, "item": ["i"] * len(users), "dt": [day] * len(users)}
    return pa.table(columns | {name: [value] * len(users) for name, value in more.items()})


def read_files(files, *columns, split_bytes=1 << 30, **options):
    """The rows as a run reads them, in order: tuples, or the values of a single column."""
    roles = {f"role{at}": name for at, name in enumerate(columns or ["user"])}
    splits = [split for file in files for split in plan_splits(file, FileOptions(**options), roles, split_bytes).splits]
    rows = [row for split in splits for batch in read_split(split) for row in batch.select(list(roles)).to_pylist()]
    return sorted((tuple(row.values()) if len(roles) > 1 else row["role0"] for row in rows), key=str)


def read(path, *columns, **options):
    return read_files(Lister().find(str(path)).files, *columns, **options)


def delta_actions(table, kind):
    commits = sorted((table / "_delta_log").glob("*.json"))
    return [action[kind] for file in commits for action in map(json.loads, file.open()) if kind in action]


def delta_commit(table, *actions):
    version = DeltaTable(table).version() + 1
    (table / f"_delta_log/{version:020d}.json").write_text("\n".join(map(json.dumps, actions)))


def _vector(positions):
    data = struct.pack("<i", 1681511377) + BitMap64(positions).serialize()
    return struct.pack(">i", len(data)) + data + struct.pack(">I", zlib.crc32(data))


def delta_delete(table, positions, prefix="", **descriptor):
    """Give the file that was added last a deletion vector, and return the vector's file."""
    name, blob, add = uuid.uuid4(), _vector(positions), delta_actions(table, "add")[-1]
    file = table / prefix / f"deletion_vector_{name}.bin"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(b"\x01" + _vector([0, 1]) + blob)
    vector = {
        "storageType": "u",
        "pathOrInlineDv": prefix + base64.b85encode(name.bytes).translate(_BASE85_TO_Z85).decode(),
        "offset": 1 + len(_vector([0, 1])),
        "sizeInBytes": len(blob) - 8,
        "cardinality": len(positions),
    }
    delta_commit(table, {"remove": add}, {"add": add | {"deletionVector": vector | descriptor}})
    return file


class HintingCatalog(SqlCatalog):
    """Keeps version-hint.text up to date, so that its tables can be read by their folders."""

    def create_table(self, *arguments, **settings):
        return self._hint(super().create_table(*arguments, **settings))

    def commit_table(self, *arguments):
        return self._hint(super().commit_table(*arguments))

    def _hint(self, commit):
        folder, _, name = commit.metadata_location.rpartition("/")
        with self._load_file_io(location=folder).new_output(f"{folder}/version-hint.text").create(True) as hint:
            hint.write(name.encode())
        return commit


def iceberg_table(location, schema, partition=None, **settings):
    """`partition` is a column, a transform and the key's name. The catalog is in memory, so nothing else sees it."""
    catalog = HintingCatalog("lake", uri="sqlite:///:memory:", **settings.pop("storage", {}))
    catalog.create_namespace("db")
    table = catalog.create_table("db.table", schema, location=str(location), **settings)
    if partition:
        with table.update_spec() as spec:
            spec.add_field(*partition)
    return table


def iceberg_delete(table, kind, target, positions=()):
    """Commit a delete file for the data file `target`. `kind` is "positions", "vector" or "equality"."""
    file = Path(target.file_path).with_name(f"deletes-{uuid.uuid4()}")
    fields = {"content": DataFileContent.POSITION_DELETES, "file_format": FileFormat.PARQUET}
    if kind == "positions":
        rows = [("another file", 0), *((target.file_path, position) for position in positions)]
        pq.write_table(pa.Table.from_pylist([{"file_path": path, "pos": pos} for path, pos in rows]), file)
    elif kind == "equality":
        pq.write_table(pa.table({"user": ["gone"]}), file)
        fields |= {"content": DataFileContent.EQUALITY_DELETES, "equality_ids": [1]}
    else:
        blob = _vector(positions)
        entry = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, "offset": 4}
        entry |= {"length": len(blob), "properties": {"referenced-data-file": target.file_path}}
        footer = json.dumps({"blobs": [entry]}).encode()
        file.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
        fields |= {"file_format": FileFormat.PUFFIN, "referenced_data_file": target.file_path}
        fields |= {"content_offset": 4, "content_size_in_bytes": len(blob)}
    fields |= {"file_path": str(file), "file_size_in_bytes": file.stat().st_size, "record_count": len(positions) or 1}
    version = 3 if kind == "vector" else 2
    _commit_deletes(table, manifest.DataFile.from_args(version, partition=target.partition, **fields), version)
    return file


def _commit_deletes(table, file, version):
    parent, sequence = table.current_snapshot(), table.metadata.next_sequence_number()
    snapshot_id, stem = table.metadata.new_snapshot_id(), f"{table.location()}/metadata/{uuid.uuid4()}"
    file_type = manifest.data_file_with_partition(table.spec().partition_type(table.schema()), version)
    schema = manifest.manifest_entry_schema_with_data_file(version, file_type)
    with AvroOutputFile(table.io.new_output(f"{stem}-m0.avro"), schema, "manifest_entry") as output:
        output.write_block([manifest.ManifestEntry.from_args(version, status=1, data_file=file)])
    counts = {f"{state}_{unit}_count": 0 for state in ("existing", "deleted") for unit in ("files", "rows")}
    added = ManifestFile.from_args(
        manifest_path=f"{stem}-m0.avro",
        manifest_length=Path(f"{stem}-m0.avro").stat().st_size,
        partition_spec_id=table.spec().spec_id,
        content=ManifestContent.DELETES,
        sequence_number=sequence,
        min_sequence_number=sequence,
        added_snapshot_id=snapshot_id,
        added_files_count=1,
        added_rows_count=file.record_count,
        **counts,
    )
    listed = table.io.new_output(f"{stem}.avro")
    with manifest.write_manifest_list(2, listed, snapshot_id, parent.snapshot_id, sequence, "deflate") as writer:
        writer.add_manifests([added, *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listed.location,
        summary=Summary(Operation.DELETE),
    )
    head = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    table._do_commit((AddSnapshotUpdate(snapshot=snapshot), head), ())


def iceberg_files(table):
    return sorted((task.file for task in table.scan().plan_files()), key=lambda file: file.file_path)
