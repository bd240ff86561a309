"""Which files a path names, and what the folders above them say."""

import os
import re
from functools import partial
from typing import Any
from urllib.parse import unquote

from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from graphmill.errors import InputError
from graphmill.store.drivers import exists, has_folders
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location

_WILDCARD = re.compile(r"[*?\[]")
_LITTER = re.compile(r"^[._]|^~\$|^Thumbs\.db$|^desktop\.ini$|\.crc$|\._COPYING_$|_\$folder\$$")
_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_Entries = dict[str, dict[str, Any]]


def list_files(pattern: str) -> list[InputFile]:
    """List a file, a folder at any depth, or a glob, without the markers that writers leave beside data."""
    return Location(pattern).call(partial(_list_files, pattern))


def _list_files(pattern: str, filesystem: Any, path: str) -> list[InputFile]:
    path = path.rstrip("/") or "/"
    local = isinstance(filesystem, LocalFileSystem)
    # Where the path is a whole URL, a question mark starts its query.
    wildcard = _WILDCARD.search(path.partition("?")[0] if "://" in path else path)
    if filesystem.exists(path) if local else exists(filesystem, path):
        root, matches = path, {path: filesystem.info(path)}
    elif wildcard:
        root = path[: path.rfind("/", 0, wildcard.start()) + 1]
        by_hand = has_folders(filesystem) and not local
        matches = _glob(filesystem, root, path) if by_hand else filesystem.glob(path, detail=True)
    else:
        return []

    # A name that the pattern spells out is wanted, whatever it looks like.
    named = set(path[len(root) :].split("/"))
    files: _Entries = {}
    for name, entry in matches.items():
        if not _is_litter(name[len(root) :], named):
            files.update(_files_under(filesystem, name, entry))
    return [
        InputFile(url=name if local else _url(pattern, path, name), size=entry["size"], stamp=_stamp(entry))
        for name, entry in sorted(files.items())
    ]


def folder_values(url: str) -> dict[str, str | None]:
    """Return the columns that Hive-style `key=value` folders give to every row of a file."""
    pairs = (folder.partition("=") for folder in url.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, _, value in pairs}


def _glob(filesystem: Any, folder: str, pattern: str) -> _Entries:
    """fsspec's own walk passes over a folder that it fails to list, and its files would go missing unseen."""
    try:
        children = filesystem.ls(folder, detail=True)
    except FileNotFoundError:
        return {}
    matches: _Entries = {}
    for child in children:
        name = child["name"].rstrip("/")
        reach = "/".join(pattern.split("/")[: name.count("/") + 1])
        if re.match(glob_translate(pattern), name):
            matches[name] = child
        elif child["type"] == "directory" and ("**" in reach or re.match(glob_translate(reach), name)):
            matches |= _glob(filesystem, name, pattern)
    return matches


def _files_under(filesystem: Any, path: str, entry: dict[str, Any]) -> _Entries:
    local = isinstance(filesystem, LocalFileSystem)
    if local and entry.get("islink"):
        if not os.path.exists(path):
            raise InputError(f"{path}: is a link to something that is not there.\nMend it or remove it.")
        entry = filesystem.info(path)
    if entry["type"] == "file":
        return {path: entry}
    if entry["type"] != "directory":
        raise InputError(f"{path}: is a pipe or a device, which cannot be read twice.\nSave it as a file.")
    files: _Entries = {}
    if local or has_folders(filesystem):
        # Walking by hand follows linked folders, never enters one that a writer is still changing, and hides no error.
        for child in filesystem.ls(path, detail=True):
            if not _is_litter(child["name"][len(path) :], set()):
                files.update(_files_under(filesystem, child["name"], child))
        return files
    for name, child in filesystem.find(path, detail=True).items():
        if not name.endswith("/") and name != path and not _is_litter(name[len(path) :], set()):
            files[name] = child
    return files


def _is_litter(relative: str, named: set[str]) -> bool:
    # As in Spark, `_key=value` is a partition and not a marker.
    parts = (part for part in relative.split("/") if part not in named)
    return any(_LITTER.search(part) and not re.match(r"_\w+=", part) for part in parts)


def _url(pattern: str, path: str, name: str) -> str:
    """Put back what fsspec took off the pattern: the protocol, and any host and port."""
    if name == path and "://" in name:
        return pattern
    if "://" in name:
        # The pattern's credentials are placeholders, and the name's are the secrets themselves.
        given, filled = ("/".join(url.split("/")[:3]) for url in (pattern, path))
        return given + name.removeprefix(filled) if name.startswith(filled) else name
    pattern, inner = pattern.rstrip("/"), path.lstrip("/")
    prefix = pattern.removesuffix(inner) if pattern.endswith(inner) else pattern.partition("://")[0] + "://"
    return prefix + ("" if prefix.endswith("/") else "/") + name.lstrip("/")


def _stamp(entry: dict[str, Any]) -> str:
    return next((str(entry[key]).strip('"') for key in _STAMP_KEYS if entry.get(key)), "")
