"""From a path to its input files, and from one of those to the table that reads it."""

import logging
import os
import re
from functools import cache
from typing import NamedTuple

from graphmill.config.files import FileOptions
from graphmill.errors import InputError, printable, require_extra
from graphmill.ingest.read import listing
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.lake import layouts
from graphmill.ingest.read.lake.data_file import LakeTable
from graphmill.ingest.read.lake.snapshot import Snapshot
from graphmill.ingest.read.table import Columns, FileTable
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location

log = logging.getLogger(__name__)

_LIBRARIES = {layouts.DELTA: ("delta", "deltalake", "pyroaring"), layouts.ICEBERG: ("iceberg", "pyiceberg")}
# No Delta or Iceberg table has data in text, so such a file in its folder is not the table's.
_TEXT_NAME = re.compile(r"[^=]*(?<!\.metadata)\.(csv|tsv|txt|jsonl?)(\.(gz|bz2|xz|zst|lz4))?")


class Listing(NamedTuple):
    files: list[InputFile]
    why_none: str = ""  # for a path into a table, whose folder may well hold files
    is_empty_table: bool = False


class Lister:
    """Looks at each path and each table once, so that all it lists of a table is of one snapshot."""

    def __init__(self) -> None:
        self._finder = layouts.TableFinder()
        self._snapshots: dict[object, Snapshot | None] = {}
        self.find = cache(self._list)
        # A marker is a plain file, even in a table's folder.
        self.has_marker = cache(lambda pattern: bool(listing.list_files(pattern)))

    def _list(self, pattern: str) -> Listing:
        if (table := self._finder.above(pattern)) and _targets_table(table):
            return self._select(table)
        plain, selected = listing.list_files(pattern), []
        for folder, table in self._finder.below(pattern, plain).items():
            if _targets_table(table):
                others = [file for file in plain if not file.url.startswith(f"{folder}/")]
                if len(others) < len(plain) or self._fits(table):
                    selected += self._select(table).files
                plain = others
        layouts.reject_by_name(plain)
        return Listing(plain + selected)

    def _fits(self, table: layouts.TableRoot) -> bool:
        """Whether a glob that matches none of a table's files can mean it all the same."""
        snapshot = self._snapshot(table) if table.layout in _LIBRARIES else None
        return bool(snapshot and not snapshot.unknown_keys(table.inner))

    def _select(self, table: layouts.TableRoot) -> Listing:
        if table.layout not in _LIBRARIES:
            raise layouts.unsupported_layout(table.layout, table.root)
        inner, metadata_file = table.inner, ""
        if len(inner) > 1 and inner[0] == "metadata" and layouts.METADATA_FILE.fullmatch(inner[1]):
            _, metadata_file, *inner = inner
            table = table._replace(layout=layouts.ICEBERG)
        if not (snapshot := self._snapshot(table, metadata_file)):
            return Listing([], f"The {table.layout} table {table.root} has no commit yet.")
        if files := snapshot.select(inner):
            return Listing(files)
        what = f"no rows in {'/'.join(inner)}. Files that it does not list are not read" if inner else "no rows"
        return Listing([], printable(f"That is {snapshot.title}, which has {what}."), is_empty_table=not inner)

    def _snapshot(self, table: layouts.TableRoot, metadata_file: str = "") -> Snapshot | None:
        filesystem, path = Location(table.root).resolve()
        key = filesystem, path if "://" in table.root else os.path.realpath(path), metadata_file
        if key not in self._snapshots:
            self._snapshots[key] = snapshot = _load(table, metadata_file)
            if snapshot:
                log.info("reading %s", printable(snapshot.title))
        return self._snapshots[key]


def _targets_table(table: layouts.TableRoot) -> bool:
    """Whether the path means the table, and not text files that lie in its folder."""
    return not (table.layout in _LIBRARIES and table.inner and _TEXT_NAME.fullmatch(table.inner[-1]))


def _load(table: layouts.TableRoot, metadata_file: str) -> Snapshot | None:
    try:
        require_extra(*_LIBRARIES[table.layout])
    except InputError as error:
        raise InputError(f"{table.root}: is a table in the {table.layout} format.\n{error}") from None
    if table.layout == layouts.DELTA:
        from graphmill.ingest.read.lake import delta

        return delta.load(table.root)
    from graphmill.ingest.read.lake import iceberg

    return iceberg.load(table.root, metadata_file)


def list_files(pattern: str) -> list[InputFile]:
    """List a file, a folder or a glob. Of a Delta or Iceberg table, the files of its current snapshot."""
    found = Lister().find(pattern)
    if found.why_none:
        log.warning("%s: %s", pattern, found.why_none)
    return found.files


def open_table(file: InputFile, options: FileOptions, columns: Columns) -> tuple[FileTable, list[str]]:
    """Return the table, and notes on what was assumed."""
    if not file.lake:
        return sniff(file.url, options, columns)
    return LakeTable.open(file.url, file.lake), []
