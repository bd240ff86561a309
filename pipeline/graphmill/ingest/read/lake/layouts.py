"""Which folders at, above and below a path are the roots of tables."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from itertools import product, takewhile
from typing import Any, NamedTuple, TypeVar

from fsspec.utils import glob_translate

from graphmill.errors import InputError
from graphmill.ingest.read.content import START_BYTES, compression_of, open_content
from graphmill.ingest.read.lake.snapshot import USE_CATALOG, USE_SQL
from graphmill.ingest.read.listing import WILDCARD
from graphmill.store.drivers import CATALOG_URL, exists, list_folder
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.retries import OutageError

Result = TypeVar("Result")

DELTA, ICEBERG, STREAM = "Delta", "Iceberg", "Spark Structured Streaming"
METADATA_FILE = re.compile(r".*\.metadata\.json(\.gz)?")
UUID = r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"
# Other programs' files may end in the same way, but only Iceberg's are named like this.
_NUMBERED_METADATA = re.compile(rf"(v\d+|\d+-{UUID})(\.gz)?\.metadata\.json(\.gz)?")
_CATALOG_PATH = re.compile(rf"({CATALOG_URL}[\w.-]+/[^/*?\[.]+(?:\.[^/*?\[.]+)+)(/.*)?")
_TABLE_BUCKET = re.compile(r"s3a?://[^/]*--table-s3(/|$)")
# A data file as the writers of tables name it, with nothing but partitions between it and the table's folder.
_IN_PARTITION = re.compile(rf"([^/=]+=[^/]*/)*[^/]*{UUID}[^/]*\.parquet")
_COLUMNAR = re.compile(r".*\.(parquet|orc)", re.IGNORECASE)
# The folder that marks a layout, and where its name is a common word, what it must hold. The first that fits wins,
# since a table may keep a second log for other readers.
_MARKS = {
    ".hoodie": ("Hudi", None),
    "schema": ("Paimon", re.compile(r"schema-\d+")),
    "_delta_log": (DELTA, None),
    "metadata": (ICEBERG, METADATA_FILE),
    "_spark_metadata": (STREAM, None),
}
# These keep their logs in a database, and only their files' names show them.
_NAMED = {
    "Hive ACID": re.compile(
        r"/(base|(delete_)?delta_\d{7})_\d{7}(_\d{4})?(_v\d+)?/|/(base|(delete_)?delta)(_v?\d+)+/bucket_\d+[^/]*$"
    ),
    "DuckLake": re.compile(r"/ducklake-[\da-f-]{36}(-delete)?\.parquet$"),
}


class TableRoot(NamedTuple):
    layout: str
    root: str  # its folder. For Iceberg, also a metadata file or a name in a catalog
    inner: Sequence[str]  # the parts of the path below the root


class TableFinder:
    """Remembers each folder that it has looked at, since the days of a window share most."""

    def __init__(self) -> None:
        self._layouts: dict[str, str | None] = {}
        self._subfolders: dict[str, list[str]] = {}
        # For a folder that may hide a table's log: what the storage said, and which files would be the table's.
        self._closed: dict[str, tuple[OSError, re.Pattern[str]]] = {}

    def above(self, pattern: str) -> TableRoot | None:
        """The nearest table whose root is the part of the pattern before any wildcard, or lies above that."""
        if pattern.startswith(CATALOG_URL):
            return in_catalog(pattern)
        base, rest = _split(pattern)
        if not base:
            return None
        if table := _named_by_metadata(base, rest):
            return table
        if in_table_bucket(base):
            raise InputError(f"{pattern}: is in a bucket of S3 Tables, which cannot be listed.\n{USE_CATALOG}.")
        _try_call(exists, base)  # so that an outage is reported once, and of the user's own path
        for folder in dict.fromkeys([base, base if "://" in base else os.path.realpath(base)]):
            folders = _ancestors(folder)
            self._probe(folders)
            for root in folders:
                if layout := self._layouts[root]:
                    return TableRoot(layout, root, [*filter(None, folder.removeprefix(root).split("/")), *rest])
        return None

    def below(self, pattern: str, files: Sequence[InputFile]) -> dict[str, TableRoot]:
        """The tables among the folders that a pattern reaches, under the folder whose plain `files` each replaces."""
        base, rest = _split(pattern)
        if not base:
            return {}
        parents = {file.url.rpartition("/")[0] for file in files}
        folders = {folder for parent in parents for folder in _ancestors(parent) if len(folder) > len(base)}
        folders.update(self._reached(base, rest))
        self._list(folders)
        found: dict[str, TableRoot] = {}
        for folder in sorted(folders):
            if any(outer in found for outer in _ancestors(folder)):
                continue
            inner = _remainder(rest, folder.removeprefix(f"{base}/"))
            if layout := self._layouts[folder]:
                found[folder] = TableRoot(layout, folder, inner)
            elif os.path.islink(folder) and (linked := self.above(folder)):
                found[folder] = linked._replace(inner=[*linked.inner, *inner])
        return found

    def reject_strays(self, files: Sequence[InputFile]) -> None:
        """Stop at a file that was found in no table, if its name or its place says that it may be part of one."""
        for file in files:
            for layout in (layout for layout, names in _NAMED.items() if names.search(file.url)):
                raise unsupported_layout(layout, file.url)
            if _NUMBERED_METADATA.fullmatch(file.url.rpartition("/")[2]):
                raise unknown_table(file.url, "a metadata file")
            for folder in filter(self._closed.__contains__, _ancestors(file.url)):
                error, of_table = self._closed[folder]
                if of_table.fullmatch(file.url.removeprefix(f"{folder}/")):
                    raise InputError(
                        f"{file.url}: may be part of a table in {folder}, whose log cannot be read: {error}\n"
                        f"A table's files alone may hold deleted rows. Allow graphmill to list and read {folder}."
                    )

    def _reached(self, base: str, parts: list[str]) -> Iterator[str]:
        """The folders on a glob's way. It may reach a table and match no file, as partitions need not be folders."""
        level = [base]
        # For `logs/2026-03-05*`, an object store lists only a small part of what may be a huge folder.
        for part in takewhile(lambda part: part != "**", parts if len(parts) > 1 or parts == ["*"] else []):
            self._list(level)
            below = ((folder, name) for folder in level for name in self._subfolders[folder])
            level = [f"{folder}/{name}" for folder, name in below if fnmatchcase(name, part) and name[0] not in "._"]
            yield from level

    def _probe(self, folders: Iterable[str]) -> None:
        """Ask for each mark by name: a folder above the path may be huge, or closed to listing."""
        new = [folder for folder in folders if folder not in self._layouts]
        marks = [f"{folder}/{mark}" for folder, mark in product(new, _MARKS)]
        answers = dict(zip(marks, _try_all(_is_folder, marks), strict=True))
        for folder in new:
            there = {mark: answers[f"{folder}/{mark}"] for mark in _MARKS}
            # Iceberg's data files tell by themselves, and Delta's look like any that Spark writes.
            if isinstance(refusal := there["_delta_log"], OSError):
                self._closed[folder] = refusal, _IN_PARTITION
            self._layouts[folder] = self._layout(folder, [mark for mark in _MARKS if there[mark] is True])

    def _list(self, folders: Iterable[str]) -> None:
        new = [folder for folder in folders if folder not in self._subfolders]
        for folder, names in zip(new, _try_all(_subfolders, new), strict=True):
            if isinstance(names, OSError):
                self._subfolders[folder] = []
                self._probe([folder])
            else:
                self._subfolders[folder] = names or []
                self._layouts[folder] = self._layout(folder, names or [])

    def _layout(self, folder: str, names: Sequence[str]) -> str | None:
        for mark in (mark for mark in _MARKS if mark in names):
            layout, content = _MARKS[mark]
            if content is None:
                return layout
            if isinstance(inside := _try_call(list_folder, f"{folder}/{mark}"), OSError):
                self._closed[folder] = inside, _COLUMNAR
            elif any(map(content.fullmatch, inside or [])):
                return layout
        return None


def in_catalog(pattern: str) -> TableRoot:
    if not (found := _CATALOG_PATH.fullmatch(pattern)):
        raise InputError(
            f"{pattern}: does not name one table of a catalog.\nWrite {CATALOG_URL}CATALOG/NAMESPACE.TABLE, with no "
            "wildcard in the names. The catalog's address and credentials belong in pyiceberg's configuration."
        )
    return TableRoot(ICEBERG, found[1], [*filter(None, (found[2] or "").split("/"))])


def in_table_bucket(url: str) -> bool:
    return _TABLE_BUCKET.match(url) is not None


def unknown_table(url: str, what: str) -> InputError:
    return InputError(
        f"{url}: is {what} of an Iceberg table that the path does not name. The table's files alone may hold rows "
        f"that are deleted, repeated or not committed.\n{USE_CATALOG}, or give its current metadata file as the path."
    )


def unsupported_layout(layout: str, url: str) -> InputError:
    way = 'read it with sql: "SELECT * FROM parquet.`PATH`", which follows that log' if layout == STREAM else USE_SQL
    return InputError(
        f"{url}: is a {layout} table, or part of one. graphmill does not read its log, and its files alone may hold "
        f"rows that are deleted, repeated or not committed.\nExport it as plain files, Delta or Iceberg, or {way}."
    )


def _named_by_metadata(base: str, rest: list[str]) -> TableRoot | None:
    """The table whose metadata file is a part of the path. It lists nothing, unless that part is a glob."""
    parts = [*base.split("/"), *rest]
    for at, name in enumerate(parts[: len(parts) - len(rest) + 1]):
        if METADATA_FILE.fullmatch(name) and _is_metadata(file := Location("/".join(parts[: at + 1]))):
            return TableRoot(ICEBERG, file.url, parts[at + 1 :])
    return None


def _is_metadata(file: Location) -> bool:
    if WILDCARD.search(file.name):
        return any(_NUMBERED_METADATA.fullmatch(child.name) for child in file.parent.children())
    if _NUMBERED_METADATA.fullmatch(file.name):
        return True
    if _try_call(_is_folder, file.url) or not file.exists():
        return False
    with open_content(file.url) as content:
        compression = compression_of(content.read(16))
    with open_content(file.url, compression) as content:
        return b'"last-column-id"' in content.read(START_BYTES)


def _split(pattern: str) -> tuple[str, list[str]]:
    """The URL up to the first wildcard, and the parts from there on. No URL where it has no folders to look at."""
    location = Location(pattern)
    # A web server may answer anything for a page that it never offered. After "::" comes another URL.
    if pattern.startswith(("http://", "https://")) or "::" in pattern.partition("://")[2].partition("/")[2]:
        return "", []
    parts = str(location.local_path or pattern).rstrip("/").split("/")
    first = 3 if parts[1:2] == [""] else 1  # a host may be an IPv6 address in brackets
    wild = next((at for at in range(first, len(parts)) if WILDCARD.search(parts[at])), len(parts))
    if wild < len(parts) and location.exists():
        wild = len(parts)
    return "/".join(parts[:wild]), parts[wild:]


def _ancestors(url: str) -> list[str]:
    """The folder itself and those above it, as far as the bucket or host."""
    parts = url.split("/")
    return ["/".join(parts[:stop]) for stop in range(len(parts), 2 if "://" in url else 1, -1)]


def _remainder(parts: list[str], folder: str) -> list[str]:
    """What is left of a glob once it has reached the folder."""
    for stop in range(len(parts), 0, -1):
        if re.match(glob_translate("/".join(parts[:stop])), folder):
            return parts[stop - (parts[stop - 1] == "**") :]
    return []


def _try_all(action: Callable[[Any, str], Result], urls: list[str]) -> list[Result | OSError | None]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(partial(_try_call, action), urls))


def _try_call(action: Callable[[Any, str], Result], url: str) -> Result | OSError | None:
    """None if the folder is missing, and the error if the storage refuses to tell."""
    try:
        return Location(url).call(action)
    except OutageError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return error


def _is_folder(filesystem: Any, path: str) -> bool:
    return exists(filesystem, path) and filesystem.info(path)["type"] == "directory"


def _subfolders(filesystem: Any, path: str) -> list[str]:
    entries = list_folder(filesystem, path).items()
    return [name for name, entry in entries if entry["type"] == "directory" or entry.get("islink")]
