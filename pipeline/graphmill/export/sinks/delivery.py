"""What a sink is to hold of one version, read a bounded batch at a time, and what a sink must be able to do."""

from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.errors import GraphmillError
from graphmill.export.sinks.contents import Contents, Table
from graphmill.runtime import progress
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import fingerprint, read_file

_BATCH_VALUES = 100_000
_KEY_COLUMNS = ("id", "user")


class OvertakenError(GraphmillError):
    """The sink's lock is no longer this process's, so it has written nothing more."""


class Delivery:
    def __init__(self, folder: Location, manifest: VersionManifest, contents: Contents) -> None:
        self.version, self.models, self._folder = manifest.version, manifest.models, folder
        self.tables, self.wanted = contents.tables, contents.wanted
        files = [file for table in self.tables for file in table.files]
        # Names of versions repeat once a workdir is wiped.
        self.signature = fingerprint(self.version, [file.model_dump() for file in files])
        self.size, self._bytes_read = sum(file.size for file in files), 0

    def schema(self, table: Table) -> pa.Schema:
        return pq.read_schema(pa.BufferReader(read_file(self._folder, table.files[0])))

    def batches(self, table: Table, keys_only: bool = False) -> Iterator[pa.RecordBatch]:
        for file in table.files:
            parquet = pq.ParquetFile(pa.BufferReader(read_file(self._folder, file)))
            if parquet.metadata.num_rows:
                group = parquet.metadata.row_group(0)
                values = max(group.column(each).num_values for each in range(group.num_columns))
                rows = max(1, _BATCH_VALUES * group.num_rows // values)
                columns = key_columns(parquet.schema_arrow) if keys_only else []
                yield from parquet.iter_batches(rows, columns=columns or None, use_threads=False)
            if not keys_only:
                self._bytes_read += file.size
                progress.report(self._bytes_read / self.size, "loading")


def key_columns(schema: pa.Schema) -> list[str]:
    """A default list has none, and a list for sessions may have two."""
    return [name for name in _KEY_COLUMNS if name in schema.names]


class Server(Protocol):
    """A connection to a sink."""

    def lock(self) -> None:
        """Wait until no other process writes this pipeline's data. If one does later, writes raise OvertakenError."""

    def serving(self) -> tuple[str, str] | None:
        """The version and the signature of the delivery that readers get."""

    def owner(self) -> str | None:
        """What `serve` was last given as the owner."""

    def serve(self, delivery: Delivery, owner: str) -> int | None:
        """Load it, switch readers over at once, and count its rows. Returns None if all of it is served already."""

    def clear_away(self, delivery: Delivery) -> None:
        """Get rid of what the delivery has replaced."""
