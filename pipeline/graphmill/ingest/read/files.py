"""From a path to its input files, and from one of those to the table that reads it."""

import logging
import os
import re
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from graphmill.config.files import FileOptions
from graphmill.errors import InputError, printable, require_extra
from graphmill.ingest.read import listing
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.lake import layouts
from graphmill.ingest.read.lake.data_file import LakeTable, written_by_iceberg
from graphmill.ingest.read.lake.snapshot import Snapshot
from graphmill.ingest.read.table import Columns, FileTable
from graphmill.ingest.read.typed import TypedTable
from graphmill.store.drivers import CATALOG_URL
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
        self.has_marker = cache(self._has_marker)
        self._folder_of = cache(_folder_of)

    def _has_marker(self, pattern: str) -> bool:
        """A marker is a plain file, even in a table's folder."""
        if pattern.startswith(CATALOG_URL):
            table = layouts.in_catalog(pattern)
            if not (folder := self._folder_of(table.root)) or layouts.in_table_bucket(folder):
                return False
            pattern = "/".join([folder, *table.inner])
        return bool(listing.list_files(pattern))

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
        self._finder.reject_strays(plain)
        return Listing(plain + selected)

    def _fits(self, table: layouts.TableRoot) -> bool:
        """Whether a glob that matches none of a table's files can mean it all the same."""
        snapshot = self._snapshot(table) if table.layout in _LIBRARIES else None
        return bool(snapshot and not snapshot.unknown_keys(table.inner))

    def _select(self, table: layouts.TableRoot) -> Listing:
        if table.layout not in _LIBRARIES:
            raise layouts.unsupported_layout(table.layout, table.root)
        if len(table.inner) > 1 and table.inner[0] == "metadata" and layouts.METADATA_FILE.fullmatch(table.inner[1]):
            table = layouts.TableRoot(layouts.ICEBERG, f"{table.root}/metadata/{table.inner[1]}", table.inner[2:])
        inner = table.inner
        if not (snapshot := self._snapshot(table)):
            state = "is not in its catalog" if table.root.startswith(CATALOG_URL) else "has no commit yet"
            return Listing([], f"The {table.layout} table {table.root} {state}.")
        if files := snapshot.select(inner):
            return Listing(files)
        what = f"no rows in {'/'.join(inner)}. Files that it does not list are not read" if inner else "no rows"
        return Listing([], printable(f"That is {snapshot.title}, which has {what}."), is_empty_table=not inner)

    def _snapshot(self, table: layouts.TableRoot) -> Snapshot | None:
        filesystem, path = Location(table.root).resolve()
        key = filesystem, path if "://" in table.root else os.path.realpath(path)
        if key not in self._snapshots:
            self._snapshots[key] = snapshot = _load(table)
            if snapshot:
                log.info("reading %s", printable(snapshot.title))
        return self._snapshots[key]


def _targets_table(table: layouts.TableRoot) -> bool:
    """Whether the path means the table, and not text files that lie in its folder."""
    is_text = table.layout in _LIBRARIES and table.inner and _TEXT_NAME.fullmatch(table.inner[-1])
    return not is_text or table.root.startswith(CATALOG_URL)


def _load(table: layouts.TableRoot) -> Snapshot | None:
    try:
        snapshot: Snapshot | None = _reader_of(table.layout, table.root).load(table.root)
    except PermissionError as error:
        raise InputError(
            f"{table.root}: is a table in the {table.layout} format whose log cannot be read: {error}\n"
            "Allow graphmill to list and read the table's whole folder."
        ) from error
    return snapshot


def _folder_of(table: str) -> str | None:
    """Of a table in a catalog. It takes no snapshot, since that must come after the markers."""
    found = _reader_of(layouts.ICEBERG, table).locate(table)
    return found[0] if found else None


def _reader_of(layout: str, root: str) -> ModuleType:
    extra, *modules = _LIBRARIES[layout]
    try:
        require_extra(extra, *modules)
    except InputError as error:
        raise InputError(f"{root}: is a table in the {layout} format.\n{error}") from None
    if layout == layouts.ICEBERG:
        _check_pyiceberg_config()
    return import_module(f"graphmill.ingest.read.lake.{extra}")


def _check_pyiceberg_config() -> None:
    """pyiceberg reads it while it is imported, and its error would quote the file's lines, secrets included."""
    from pyiceberg.utils.config import Config

    try:
        Config()
    except Exception as error:
        line = f" near line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(
            f"pyiceberg's configuration cannot be read{line} ({type(error).__name__}).\n"
            "Correct .pyiceberg.yaml, which takes no {...} or [...], or the PYICEBERG_ variables."
        ) from None


def list_files(pattern: str) -> list[InputFile]:
    """List a file, a folder or a glob. Of a Delta or Iceberg table, the current snapshot's files: it must have some."""
    found = Lister().find(pattern)
    if found.why_none:
        raise InputError(f"{pattern}: no file is there. {found.why_none}\nCheck the path.")
    return found.files


def open_table(file: InputFile, options: FileOptions, columns: Columns) -> FileTable:
    if file.lake:
        return LakeTable.open(file.url, file.lake)
    table = sniff(file.url, options, columns)
    if isinstance(table, TypedTable) and written_by_iceberg(table):
        raise layouts.unknown_table(file.url, "a data file")
    return table
