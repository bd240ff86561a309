"""A Delta table's current snapshot."""

import json
import re
import shutil
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyarrow import parquet

from graphmill.errors import InputError, printable
from graphmill.ingest.read.content import open_content
from graphmill.ingest.read.lake.columns import column, pack
from graphmill.ingest.read.lake.data_file import z85_decode
from graphmill.ingest.read.lake.snapshot import USE_SQL, DataFile, Snapshot, outside_url
from graphmill.store.inputs import DeletionVector, LakeEntry
from graphmill.store.location import Location

_READER_VERSION = 3
_READER_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_READER_FEATURES |= {"vacuumProtocolCheck", "variantShredding", "variantType"}
_UNSEARCHABLE = ("typeWidening", "variantShredding")
_LOG_FILE = re.compile(r"(\d{20})\.(?:json|(checkpoint)\.(?:\d{10}\.(\d{10})\.|[\da-f-]{36}\.)?(?:parquet|json))")
_ABSOLUTE = re.compile(r"/|[a-z][a-z\d+.-]*:/")


def load(root: str) -> Snapshot | None:
    """None before the table's first commit."""
    # deltalake's own storage clients would need credentials, deadlines and drivers apart from fsspec's.
    with TemporaryDirectory(prefix="graphmill-") as copy:
        try:
            if not _copy_log(Location(root) / "_delta_log", Path(copy, "_delta_log")):
                return None
            return _snapshot(root, DeltaTable(copy))
        except (DeltaError, pa.ArrowInvalid, json.JSONDecodeError) as error:
            message = printable(str(error).splitlines()[0].replace(f"file://{copy}", root).replace(copy, root))
            raise InputError(
                f"{root}: is a Delta table whose log cannot be read: {message}\n"
                f"Restore the log if it is damaged. Otherwise upgrade deltalake, or {USE_SQL}."
            ) from error


def _copy_log(log: Location, copy: Path) -> bool:
    """Copy the newest whole checkpoint and the commits since. Return whether there are any."""
    # The hint is read first, so that it cannot be ahead of the listing.
    checkpointed = _last_checkpoint(log)
    files = [match for child in log.children() if (match := _LOG_FILE.fullmatch(child.name))]
    if checkpointed > max((int(file[1]) for file in files), default=-1):
        raise DeltaError(f"_last_checkpoint names version {checkpointed}, and the log ends before it")
    parts = Counter((file[1], int(file[3] or 1)) for file in files if file[2])
    start = max((version for (version, needed), found in parts.items() if found >= needed), default="")
    files = [file for file in files if file[1] >= start]
    (copy / "_sidecars").mkdir(parents=True)

    def fetch(name: str) -> None:
        with open_content((log / name).url) as source, (copy / name).open("wb") as target:
            shutil.copyfileobj(source, target, 8 << 20)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fetch, [file[0] for file in files]))
        sidecars = {name for file in files if file[2] and file[1] == start for name in _sidecars(copy / file[0])}
        list(pool.map(fetch, [f"_sidecars/{name}" for name in sidecars]))
    # deltalake would take such a file for a commit that changed nothing.
    for name in (file[0] for file in files if file[1] > start and not (copy / file[0]).stat().st_size):
        raise DeltaError(f"the commit {name} is empty")
    return bool(files)


def _last_checkpoint(log: Location) -> int:
    """The version that the log has reached for certain, or -1. Writers may leave the hint out, or half written."""
    try:
        return int(json.loads((log / "_last_checkpoint").read())["version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return -1


def _sidecars(checkpoint: Path) -> list[str]:
    if checkpoint.suffix == ".json":
        actions = [json.loads(line) for line in checkpoint.read_bytes().splitlines()]
    else:
        with parquet.ParquetFile(checkpoint) as file:
            actions = file.read(["sidecar"]).drop_null().to_pylist() if "sidecar" in file.schema_arrow.names else []
    return [unquote(action["sidecar"]["path"]).rpartition("/")[2] for action in actions if "sidecar" in action]


def _snapshot(root: str, table: DeltaTable) -> Snapshot:
    protocol, metadata = table.protocol(), table.metadata()
    needs = [name for name in protocol.reader_features or () if name.removesuffix("-preview") not in _READER_FEATURES]
    needs += [f"version {protocol.min_reader_version}"] * (protocol.min_reader_version > _READER_VERSION)
    if needs:
        raise InputError(
            f"{root}: is a Delta table whose readers need {printable(', '.join(sorted(needs)))}, which graphmill does "
            f"not have.\nDrop that feature from the table, or {USE_SQL}."
        )
    keys, mapping = metadata.partition_columns, metadata.configuration.get("delta.columnMapping.mode", "none")
    columns = pack(
        column(field.name, field.type, stored_as=[]) if field.name in keys else _column(field, mapping)
        for field in pa.schema(table.schema().to_arrow())
    )
    actions = pa.table(table.get_add_actions())
    # deltalake lists vectors only where the protocol declares them. Its search for others refuses some features.
    can_search = not any(name.startswith(_UNSEARCHABLE) for name in protocol.reader_features or ())
    if "deletion_vector" not in actions.column_names and can_search and pa.table(table.deletion_vectors()).num_rows:
        raise DeltaError("it has deletion vectors, and its protocol does not declare them")
    values = [actions["partition"].combine_chunks().field(key).cast(pa.string()).to_pylist() for key in keys]
    wanted = {"path", "size_bytes", "modification_time", "deletion_vector"} & set(actions.column_names)
    files = []
    for action, *partition in zip(actions.select(wanted).to_pylist(), *values, strict=True):
        constants, vector = tuple(zip(keys, partition, strict=True)), _vector(root, action.get("deletion_vector"))
        entry = LakeEntry(format="parquet", columns=columns, constants=constants, vector=vector)
        url = _url(root, action["path"])
        files.append(DataFile(url, action["size_bytes"], action["modification_time"], tuple(partition), entry))
    return Snapshot(root, f"the Delta table {root} at version {table.version()}", keys, files)


def _column(field: pa.Field, mapping: str) -> pa.Field:
    notes = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_column(child, mapping) for child in kind])
    stored_as = field.name if mapping == "none" else notes["delta.columnMapping.physicalName"]
    return column(field.name, kind, [stored_as], int(notes["delta.columnMapping.id"]) if mapping == "id" else None)


def _url(root: str, path: str) -> str:
    return outside_url(root, unquote(path)) if _ABSOLUTE.match(path) else f"{root}/{unquote(path)}"


def _vector(root: str, found: dict[str, Any] | None) -> DeletionVector | None:
    if not found:
        return None
    kind, place = found["storageType"], found["pathOrInlineDv"]
    if kind == "i":
        return DeletionVector(rows=found["cardinality"], inline=place)
    if kind == "u":  # a folder, and then a UUID in 20 characters
        name = f"deletion_vector_{uuid.UUID(bytes=z85_decode(place[-20:]))}.bin"
        url = "/".join(filter(None, [root, place[:-20], name]))
    else:
        url = _url(root, place)
    return DeletionVector(
        rows=found["cardinality"], url=url, offset=found["offset"] or 0, size=found["sizeInBytes"] + 8
    )
