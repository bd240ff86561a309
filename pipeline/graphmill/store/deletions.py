"""Every request to delete an ID that the pipeline has seen, kept so that it outlives the file that made it.

Each change creates the next numbered record in `deleted/<type>/`, exclusively. An ID's last record decides.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphmill.errors import InputError
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.parts import parquet_bytes

_FORMAT_VERSION = 1
_SCHEMA = pa.schema({"id": pa.string(), "deleted": pa.bool_()}, {"format_version": str(_FORMAT_VERSION)})


@dataclass(frozen=True)
class Deletions:
    home: Location

    def types(self) -> list[str]:
        return [folder.name for folder in (self.home / "deleted").children()]

    def records(self, kind: str) -> list[InputFile]:
        """Oldest first. A record never changes, so its name is all that a plan needs of it."""
        names = {file.name for file in (self.home / f"deleted/{kind}").children()}
        count = max((int(name[:8]) for name in names if name[:8].isdecimal()), default=0)
        return [InputFile(url=self._file(kind, number).url, size=0, stamp="") for number in range(1, count + 1)]

    def ids(self, kind: str) -> pa.Array:
        return deleted_in(self.records(kind))

    def add(self, kind: str, ids: pa.Array) -> int:
        """Returns how many of them are new."""
        return self._change(kind, ids, deleted=True)

    def remove(self, kind: str, ids: pa.Array) -> int:
        return self._change(kind, ids, deleted=False)

    def _change(self, kind: str, ids: pa.Array, deleted: bool) -> int:
        while True:  # losing the race for a number means looking again
            records = self.records(kind)
            is_deleted = pc.is_in(ids, deleted_in(records))
            changed = ids.filter(pc.not_equal(is_deleted, deleted)).unique()
            record = pa.table([changed, pa.repeat(deleted, len(changed))], schema=_SCHEMA)
            if not len(changed) or self._file(kind, len(records) + 1).create(bytes(parquet_bytes(record))):
                return len(changed)

    def _file(self, kind: str, number: int) -> Location:
        return self.home / f"deleted/{kind}/{number:08d}.parquet"


def deleted_in(records: list[InputFile]) -> pa.Array:
    """The IDs that these records leave deleted, as the requests spelt them."""
    with ThreadPoolExecutor(16) as pool:
        changes = pa.concat_tables([_SCHEMA.empty_table(), *pool.map(_read_record, records)])
    latest = changes.group_by("id", use_threads=False).aggregate([("deleted", "last")])
    return latest["id"].filter(latest["deleted_last"]).combine_chunks()


def _read_record(file: InputFile) -> pa.Table:
    try:
        data = Location(file.url).read()
        record = pq.read_table(pa.BufferReader(data)) if data else _SCHEMA.empty_table()
        found = int((record.schema.metadata or {})[b"format_version"])
    except (FileNotFoundError, KeyError, pa.ArrowInvalid):
        raise InputError(
            f"{file.url} is missing or damaged, and the IDs that it kept deleted could be published again.\n"
            "Restore it from a backup. Or put those IDs on the delete list again, and an empty file in its place."
        ) from None
    if found > _FORMAT_VERSION:
        raise InputError(
            f"{file.url} has format version {found}, and this graphmill reads up to {_FORMAT_VERSION}. "
            "Upgrade graphmill."
        )
    return record
