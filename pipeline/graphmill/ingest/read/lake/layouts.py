"""Which folders at, above and below a path are the roots of tables."""

import logging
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
from graphmill.ingest.read.lake.snapshot import USE_SQL
from graphmill.ingest.read.listing import WILDCARD
from graphmill.store.drivers import exists
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.retries import OutageError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

DELTA, ICEBERG, STREAM = "Delta", "Iceberg", "Spark Structured Streaming"
METADATA_FILE = re.compile(r".*\.metadata\.json(\.gz)?")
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
    root: str
    inner: Sequence[str]  # the parts of the path below the root


class TableFinder:
    """Remembers each folder that it has looked at, since the days of a window share most."""

    def __init__(self) -> None:
        self._layouts: dict[str, str | None] = {}
        self._subfolders: dict[str, list[str]] = {}

    def above(self, pattern: str) -> TableRoot | None:
        """The nearest table whose root is the part of the pattern before any wildcard, or lies above that."""
        base, rest = _split(pattern)
        if not base:
            return None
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
        there = dict(zip(marks, _try_all(_is_folder, marks), strict=True))
        for folder in new:
            self._layouts[folder] = _layout(folder, [mark for mark in _MARKS if there[f"{folder}/{mark}"]])

    def _list(self, folders: Iterable[str]) -> None:
        new = [folder for folder in folders if folder not in self._subfolders]
        for folder, names in zip(new, _try_all(_subfolders, new), strict=True):
            self._subfolders[folder] = names or []
            self._layouts[folder] = _layout(folder, names or [])


def unsupported_layout(layout: str, url: str) -> InputError:
    way = 'read it with sql: "SELECT * FROM parquet.`PATH`", which follows that log' if layout == STREAM else USE_SQL
    return InputError(
        f"{url}: is a {layout} table, or part of one. graphmill does not read its log, and its files alone may hold "
        f"rows that are deleted, repeated or not committed.\nExport it as plain files, Delta or Iceberg, or {way}."
    )


def reject_by_name(files: Sequence[InputFile]) -> None:
    for (layout, names), file in product(_NAMED.items(), files):
        if names.search(file.url):
            raise unsupported_layout(layout, file.url)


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


def _layout(folder: str, names: Sequence[str]) -> str | None:
    for mark in (mark for mark in _MARKS if mark in names):
        layout, content = _MARKS[mark]
        if content is None:
            return layout
        if (inside := _try_call(_names, f"{folder}/{mark}")) is None:
            log.warning("%s/%s cannot be listed, so its folder is taken for no %s table", folder, mark, layout)
        elif any(map(content.fullmatch, inside)):
            return layout
    return None


def _try_all(action: Callable[[Any, str], Result], urls: list[str]) -> list[Result | None]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(partial(_try_call, action), urls))


def _try_call(action: Callable[[Any, str], Result], url: str) -> Result | None:
    """None if the folder is missing or forbidden. Where that matters, listing the path itself reports it."""
    try:
        return Location(url).call(action)
    except OutageError:
        raise
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except OSError as error:
        log.warning("%s. It is taken for no part of a table", error)
        return None


def _is_folder(filesystem: Any, path: str) -> bool:
    return exists(filesystem, path) and filesystem.info(path)["type"] == "directory"


def _names(filesystem: Any, path: str) -> list[str]:
    return [name.rstrip("/").rpartition("/")[2] for name in filesystem.ls(path, detail=False)]


def _subfolders(filesystem: Any, path: str) -> list[str]:
    entries = filesystem.ls(path, detail=True)
    names = {entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory" or entry.get("islink")}
    return [name.rpartition("/")[2] for name in names - {path.rstrip("/")}]
