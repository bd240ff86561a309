"""A table's files at one moment, and which of them a path into the table means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from fsspec.utils import glob_translate

from graphmill.config.variables import has_variables
from graphmill.errors import InputError, printable
from graphmill.ingest.read.listing import WILDCARD
from graphmill.ingest.read.table import matching
from graphmill.store.inputs import InputFile, LakeEntry
from graphmill.store.records import fingerprint

USE_SQL = "read it with sql: and the table's Spark connector"
USE_CATALOG = "Name the table by its catalog, as in iceberg://CATALOG/NAMESPACE.TABLE"
# The writer chooses the files' names and codecs, and a compaction changes them.
_ANY_FILE = re.compile(r"(part-?)?\*+((\.\w+)*\.(parquet|orc))?")
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "null")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[ T]\d\d:\d\d:\d\d")


class Bounds(NamedTuple):
    """The values of a file that was written before the table had that partition key. None is no known bound."""

    low: str | None = None
    high: str | None = None


PartitionValues = tuple[str | Bounds | None, ...]


class DataFile(NamedTuple):
    url: str
    size: int
    stamp: int  # anything that tells it from another file of that name
    partition: PartitionValues
    entry: LakeEntry
    unsupported: str = ""  # why it cannot be read, which matters only if a path selects it


@dataclass(frozen=True)
class Snapshot:
    root: str
    title: str  # such as "the Delta table /lake/clicks at version 7"
    keys: Sequence[str]  # of the partitions
    files: Sequence[DataFile]
    data_folder: str = ""  # below the root. A path may leave it out.

    def select(self, inner: Sequence[str]) -> list[InputFile]:
        """The files that the parts of a path below the root mean.

        `key=value` goes by the log and not by folders, which writers are free to name otherwise.
        """
        if list(inner[:1]) == [self.data_folder]:
            inner = inner[1:]
        for key in self.unknown_keys(inner):
            known = f"It is partitioned by {', '.join(self.keys)}" if self.keys else "It has no partitions"
            raise InputError(
                f'{printable(self.title)} is not partitioned by "{key}". {printable(known)}.\n'
                f"Correct the path, or give the whole table. To choose rows by the data date, {USE_SQL}."
            )
        wanted = [(matching(key, self.keys)[0], value) for key, value in _conditions(inner)]
        files = [
            file
            for partition, members in self._partitions.items()
            if self._holds(partition, wanted)
            for file in members
        ]
        if not all(_conditions([part]) or _ANY_FILE.fullmatch(part) for part in inner):
            files = list(self._by_name(files, inner))
        for file in files:
            if file.unsupported:
                raise InputError(f"{printable(self.title)}: {printable(file.url)} {file.unsupported}")
        return [
            InputFile(url=url, size=size, stamp=fingerprint(stamp, entry.model_dump()), lake=entry)
            for url, size, stamp, _, entry, _ in sorted(files, key=lambda file: file.url)
        ]

    def unknown_keys(self, inner: Sequence[str]) -> list[str]:
        return [key for key, _ in _conditions(inner) if self.files and not matching(key, self.keys)]

    @cached_property
    def _partitions(self) -> dict[PartitionValues, list[DataFile]]:
        partitions = defaultdict(list)
        for file in self.files:
            partitions[file.partition].append(file)
        return partitions

    def _holds(self, partition: PartitionValues, wanted: list[tuple[int, str]]) -> bool:
        answers = {f"{self.keys[key]}={pattern}": _matches(partition[key], pattern) for key, pattern in wanted}
        if False in answers.values():
            return False
        for condition in (condition for condition, answer in answers.items() if answer is None):
            raise InputError(
                f"{printable(self.title)}: {printable(self._partitions[partition][0].url)} was written under another "
                f"partitioning, and may hold rows both of {printable(condition)} and of other values.\n"
                f"Rewrite the old files with rewrite_data_files, or {USE_SQL}."
            )
        return True

    def _by_name(self, files: Iterable[DataFile], inner: Sequence[str]) -> Iterable[DataFile]:
        """Match the path as a glob, against each file's own folders and against those of its partition."""
        parts = ["*" if _conditions([part]) else part for part in inner]
        glob = re.compile("|".join(glob_translate("/".join(parts + below)) for below in ([], ["**"])))
        for file in files:
            own = file.url.removeprefix(f"{self.root}/").removeprefix(f"{self.data_folder}/")
            folders = [f"{key}={value}" for key, value in zip(self.keys, file.partition, strict=True)]
            if glob.match(own) or glob.match("/".join([*folders, own.rpartition("/")[2]])):
                yield file


def outside_url(root: str, path: str) -> str:
    """The URL of a file that a table's log names in full, as Hadoop spells it."""
    if has_variables(path):
        raise InputError(f"{root}: the table names the file {printable(path)}, which has a variable.\nCorrect it.")
    if path.startswith("/"):
        return "/".join(root.split("/")[:3]) + path if "://" in root else path
    return re.sub(r"^s3n:", "s3:", re.sub(r"^file:(//(localhost)?(?=/))?", "", path))


def _conditions(inner: Sequence[str]) -> list[tuple[str, str]]:
    parts = (part.partition("=") for part in inner)
    return [(unquote(key), value) for key, equals, value in parts if equals and not WILDCARD.search(key)]


def _matches(value: str | Bounds | None, pattern: str) -> bool | None:
    """None where only the rows could tell."""
    if pattern == "*":
        return True
    if value is None:
        return pattern in _NULLS
    spellings = {pattern, unquote(pattern), unquote_plus(pattern)}
    if isinstance(value, str):
        # A timestamp also goes by its day, and without its fraction and zone, as Spark names its folder.
        forms = [value, *time.group(0, 1)] if (time := _TIMESTAMP.match(value)) else [value]
        return any(form == each or fnmatchcase(form, each) for form in forms for each in spellings)
    if value.low is None or value.high is None or pattern in _NULLS:
        return None
    starts = [WILDCARD.split(each)[0] for each in spellings]
    return None if any(value.low[: len(start)] <= start <= value.high for start in starts) else False
