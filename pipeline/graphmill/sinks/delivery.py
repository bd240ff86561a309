"""What a sink is to hold of one version, read a bounded batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.config.delivery import Sink
from graphmill.runtime import progress
from graphmill.store.lists import all_lists, default_list_path
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import StoredFile, fingerprint, read_file

_BATCH_VALUES = 100_000


@dataclass(frozen=True)
class Table:
    kind: Literal["list", "default", "vectors"]
    model: str
    name: str  # of the list, or of the node type
    files: list[StoredFile]


class Delivery:
    def __init__(self, folder: Location, manifest: VersionManifest, sink: Sink) -> None:
        self.version, self.models, self._folder = manifest.version, manifest.models, folder
        lists = [".".join(each) for each in all_lists(manifest)]

        def table(kind: Literal["list", "default", "vectors"], model: str, name: str) -> Table:
            paths = {"list": f"{model}/topk/{name}/", "vectors": f"{model}/embeddings/{name}/"}
            prefix = paths.get(kind, default_list_path(model, name))
            return Table(kind, model, name, [file for file in manifest.files if file.path.startswith(prefix)])

        chosen = [each.split(".") for each in dict.fromkeys(lists if sink.lists is None else sink.lists)]
        tables = [table(kind, *each) for each in chosen for kind in ("list", "default")]
        tables += [table("vectors", *each.split(".")) for each in dict.fromkeys(sink.vectors)]
        self.tables = [each for each in tables if each.files]
        self.missing = [f"{each.model}.{each.name}" for each in tables if not each.files and each.kind != "default"]
        # A version's name alone could be another workdir's too.
        self.signature = fingerprint(self.version, [file.model_dump() for each in self.tables for file in each.files])
        self.rows_read, self._bytes_read = 0, 0

    def schema(self, table: Table) -> pa.Schema:
        return pq.read_schema(pa.BufferReader(read_file(self._folder, table.files[0])))

    def batches(self, table: Table) -> Iterator[pa.RecordBatch]:
        total = sum(file.size for each in self.tables for file in each.files)
        for file in table.files:
            progress.report(self._bytes_read / total, f"{self.rows_read:,} rows")
            parquet = pq.ParquetFile(pa.BufferReader(read_file(self._folder, file)))
            if count := parquet.metadata.num_rows:
                group = parquet.metadata.row_group(0)
                values = max(group.column(each).num_values for each in range(group.num_columns))
                yield from parquet.iter_batches(max(1, _BATCH_VALUES * group.num_rows // values), use_threads=False)
            self.rows_read, self._bytes_read = self.rows_read + count, self._bytes_read + file.size


class Server(Protocol):
    """A connection to a sink."""

    def lock(self) -> None:
        """Wait until no other process writes this pipeline's data, and keep it so until the connection ends."""

    def serving(self) -> tuple[str, str] | None:
        """The version and the signature of the delivery that readers get."""

    def serve(self, delivery: Delivery) -> None:
        """Load it unless it is served already, switch readers over at once, and clear away all else."""
