"""Which files a path names, and what the folders above them say."""

import logging
import os
import re
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from graphmill.config.variables import expand_url
from graphmill.errors import InputError, printable
from graphmill.store.drivers import exists
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location

log = logging.getLogger(__name__)

WILDCARD = re.compile(r"[*?\[]")
_NOT_DATA = re.compile(r"^[._]|^~\$|^Thumbs\.db$|^desktop\.ini$|\.crc$|_\$folder\$$")
# How Hadoop, Flume, Flink, Kafka Connect, rclone, gsutil, WinSCP and browsers name what they are still writing.
_UNFINISHED_FILE = re.compile(
    r"\.(_COPYING_|te?mp|gstmp|in[-_]?progress|pending|partial|incomplete|filepart|crdownload)([._-][0-9a-f-]+)?$"
    r"|(?<=.)\.part$",
    re.IGNORECASE,
)
_UNFINISHED_FOLDER = re.compile(r"[.+](te?mp|in[-_]?progress)$", re.IGNORECASE)
# Where Hadoop, Spark and Hive keep a job's output until it commits.
_STAGING_FOLDER = re.compile(r"_temporary$|\.spark-staging|\.hive-staging|_tmp\.|__magic")
_COMPRESSED = r"\.(gz|gzip|bz2|xz|zst|zstd|lz4|deflate|snappy|zip)"
_BACKUP = re.compile(rf"(\.(bak|bkp|backup|old|orig|save|swp)([._-]?\d[\d._-]*)?({_COMPRESSED})?|~|#)$", re.IGNORECASE)
_NOTE = re.compile(
    r"^(readme|licen[cs]e|notice|notes|changelog|(md5|sha\d+)sums)(\.txt)?$|\.(md|rst|pdf|html?|docx?|md5|sha\d+)$",
    re.IGNORECASE,
)
_BACKUP_FOLDER = re.compile(r"^(bak|backups?)$|\.(bak|backup|old|orig)$", re.IGNORECASE)
# How people, file managers and wget name a copy.
_COPY = re.compile(r"(?i)( \((\d+|copy)\)|[ ._-]+(copy( \d+)?|bak|backup|old|orig))(?=\.\w+$)|(?<=/)copy of |\.\d+$")
_FORMAT = re.compile(r"\.(tsv|jsonl|parquet|orc)(?=(\.\d+)?$)")
_DASK_PART = re.compile(r"\d+\.part")  # a finished file
_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_Entries = dict[str, dict[str, Any]]


class RepeatedFileError(InputError):
    """Two files hold the same data, to judge by their names."""


def list_files(pattern: str) -> list[InputFile]:
    """List a file, a folder at any depth, or a glob, without the markers, backups and notes that lie beside data."""
    files = Location(pattern).call(partial(_list_files, pattern))
    reject_repeats(files)
    return files


def reject_repeats(files: list[InputFile]) -> None:
    """Refuse a file beside its copy or another form of it. Either may be unfinished, so neither can be chosen."""
    by_name: dict[str, InputFile] = {}
    for file in files:
        plain = re.sub(f"{_COMPRESSED}$", "", file.url, flags=re.IGNORECASE)
        plain = _FORMAT.sub(".csv", plain)  # so that all formats have one name
        if (other := by_name.setdefault(plain, file)) is not file:
            raise _repeated(other, file)
    for plain, file in by_name.items():
        copy = _COPY.search(plain)
        original = copy and by_name.get(plain[: copy.start()] + plain[copy.end() :])
        # Browsers and log rotation also number files that only share a name.
        if copy and original and (original.size == file.size or not re.search(r"\d\)|^\.\d", copy[0])):
            raise _repeated(original, file)


def _repeated(first: InputFile, second: InputFile) -> RepeatedFileError:
    return RepeatedFileError(
        f"{printable(first.url)} and {printable(second.url)} are named as two forms of one file, so its rows would "
        "be read twice.\nRemove one, or choose with a glob. If they hold different rows, rename one."
    )


def is_unfinished(name: str, is_folder: bool) -> bool:
    """Whether a writer gives this name to what it has not finished."""
    if is_folder:
        return bool(_STAGING_FOLDER.match(name) or (_UNFINISHED_FOLDER.search(name) and "=" not in name))
    return bool(_UNFINISHED_FILE.search(name)) and not _DASK_PART.fullmatch(name)


def _list_files(pattern: str, filesystem: Any, path: str) -> list[InputFile]:
    path = path.rstrip("/") or "/"
    local = isinstance(filesystem, LocalFileSystem)
    # Where the path is a whole URL, a question mark starts its query.
    wildcard = WILDCARD.search(path.partition("?")[0] if "://" in path else path)
    if local:
        _reject_broken_link(filesystem, path)
    if exists(filesystem, path):
        root, matches = path, {path: filesystem.info(path)}
    elif wildcard:
        root = path[: path.rfind("/", 0, wildcard.start()) + 1]
        matches = _glob(filesystem, root, path)
    else:
        return []

    # A name that the pattern spells out is wanted, whatever it looks like.
    named = set(path[len(root) :].split("/"))
    files: _Entries = {}
    for name, entry in matches.items():
        if not _is_skipped(name, entry, root, named):
            files.update(_files_under(filesystem, name, entry))
    return [
        InputFile(url=name if local else _url(filesystem, pattern, path, name), size=entry["size"], stamp=_stamp(entry))
        for name, entry in sorted(files.items())
    ]


def folder_values(url: str) -> dict[str, str | None]:
    """Return the columns that Hive-style `key=value` folders give to every row of a file."""
    pairs = (folder.partition("=") for folder in url.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, _, value in pairs}


def _is_flat(filesystem: Any) -> bool:
    """Whether it lists a whole tree by itself, as object stores do.

    Other drivers use fsspec's walk, which passes over a folder that it fails to list.
    """
    return bool(filesystem.async_impl) and type(filesystem)._find is not AsyncFileSystem._find


def _glob(filesystem: Any, folder: str, pattern: str) -> _Entries:
    """The drivers' own globs will not do: s3fs's hides a failure as fsspec's does, and adlfs's drops a last `?`."""
    here, steps = folder.rstrip("/"), pattern.split("/")
    if _is_flat(filesystem):
        step, *later = steps[here.count("/") + 1 :] if here else steps
        stem = WILDCARD.split(step)[0]
        if step == "**" or (stem and not later):  # the store can leave out most of what does not match
            found = filesystem.find(here, prefix=stem, detail=True).items()
            wanted, below = _compile(pattern).match, _compile(f"{pattern}/**").match
            return {name: entry for name, entry in found if (wanted(name) or below(name)) and not name.endswith("/")}
    try:
        children = filesystem.ls(folder, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    matches: _Entries = {}
    for child in children:
        name = child["name"].rstrip("/")
        if name == here:  # an object store's marker for the folder itself
            continue
        if _compile(pattern).match(name):
            matches[name] = child
            continue
        reach = "/".join(steps[: name.count("/") + 1])
        may_lead_on = child["type"] == "directory" and ("**" in reach or _compile(reach).match(name))
        # A folder that is skipped anyway, such as another job's `.staging`, may well be forbidden.
        if may_lead_on and not _is_skipped(name, child, here, set(steps)):
            matches |= _glob(filesystem, name, pattern)
    return matches


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(glob_translate(pattern))


def _files_under(filesystem: Any, path: str, entry: dict[str, Any]) -> _Entries:
    if isinstance(filesystem, LocalFileSystem) and entry.get("islink"):
        _reject_broken_link(filesystem, path)
        entry = filesystem.info(path)
    if entry["type"] == "file":
        return {path: entry}
    if entry["type"] != "directory":
        raise InputError(f"{path}: is a pipe or a device, which cannot be read twice.\nSave it as a file.")
    if _is_flat(filesystem):
        found = filesystem.find(path, detail=True).items()
        below = {name: child for name, child in found if not name.endswith("/") and name != path}
        return {name: child for name, child in below.items() if not _is_skipped(name, child, path, set())}
    # Walking by hand follows linked folders, never enters one that a writer is still changing, and hides no error.
    files: _Entries = {}
    for child in filesystem.ls(path, detail=True):
        if not _is_skipped(child["name"], child, path, set()):
            files.update(_files_under(filesystem, child["name"], child))
    return files


def _reject_broken_link(filesystem: Any, path: str) -> None:
    if os.path.islink(path) and not exists(filesystem, path):
        raise InputError(f"{path}: is a link to something that is not there.\nFix it or remove it.")


def _is_skipped(name: str, entry: dict[str, Any], root: str, named: set[str]) -> bool:
    """Whether it is a marker, a backup or a note, or is still being written, or lies in such a folder below `root`."""
    parts = name[len(root) :].strip("/").split("/")
    for depth, part in enumerate(parts, 1):
        if part in named or _DASK_PART.fullmatch(part):
            continue
        # As in Spark, `_key=value` is a partition and not a marker.
        if _NOT_DATA.search(part) and not re.match(r"_\w+=", part):
            return True
        is_file = depth == len(parts) and entry["type"] != "directory"
        ending = (_UNFINISHED_FILE if is_file else _UNFINISHED_FOLDER).search(part)
        if ending and not any(each.endswith(ending[0]) for each in named):
            _tell_of_skipped(logging.WARNING, part, "says that it is still being written")
            return True
        if is_file:
            ending = _BACKUP.search(part) or _NOTE.search(part)
        else:
            ending = None if "=" in part else _BACKUP_FOLDER.search(part)
        if ending and not any(each.endswith(ending[0]) for each in named):
            _tell_of_skipped(logging.INFO, part, "is that of a backup or a note")
            return True
    return False


@cache  # a run lists each path several times
def _tell_of_skipped(level: int, name: str, reason: str) -> None:
    log.log(level, "%s is skipped, as its name %s", printable(name), reason)


def _url(filesystem: Any, pattern: str, path: str, name: str) -> str:
    """Put back what fsspec took off the pattern: the protocol, and any user, account, host and port."""
    if name == path and "://" in name:
        return pattern
    given = "/".join(pattern.split("/")[:3])
    if "://" in name:
        # The pattern's credentials are placeholders, and the name's are the secrets themselves.
        filled = "/".join(path.split("/")[:3])
        return given + name.removeprefix(filled) if name.startswith(filled) else name
    # A name may start with a part of `given`: the bucket, or the container of `abfss://container@account`.
    bucket = filesystem._strip_protocol(f"{expand_url(given).rpartition('::')[2]}/").rstrip("/")
    if WILDCARD.search(bucket):
        return f"{pattern.partition('://')[0]}://{name}"
    return f"{given}/{name.removeprefix(bucket).removeprefix('/')}"


def _stamp(entry: dict[str, Any]) -> str:
    return next((str(entry[key]).strip('"') for key in _STAMP_KEYS if entry.get(key)), "")
