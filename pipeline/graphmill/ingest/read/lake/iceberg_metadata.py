"""Which of an Iceberg table's metadata files is the current one, where no catalog is asked."""

import re
from fnmatch import fnmatchcase

from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from graphmill.errors import InputError
from graphmill.ingest.read.lake.iceberg_storage import read_metadata_json, without_scheme
from graphmill.ingest.read.lake.snapshot import USE_CATALOG, outside_url
from graphmill.store.location import Location

_HINT = "version-hint.text"
# A name that is only a UUID is a draft's, though it may start with digits.
_NAME = re.compile(r"(?![\da-f-]{36}\.)v?(\d+)(-.*?)?(\.gz)?\.metadata\.json(\.gz)?")


def read_metadata(file: Location) -> TableMetadata:
    return TableMetadataUtil.parse_raw(read_metadata_json(file.url).decode())


def table_root(folder: Location, metadata: TableMetadata) -> str:
    """Where the table is now, given the folder that its metadata was found in. The two may have been moved."""
    location = without_scheme(metadata.location)
    written_to = without_scheme(metadata.properties.get("write.metadata.path", f"{location}/metadata"))
    below = written_to.removeprefix(location)
    if written_to.startswith(f"{location}/") and folder.url.endswith(below):
        return folder.url.removesuffix(below)
    return outside_url(folder.url, metadata.location.rstrip("/"))


def current_metadata(folder: Location) -> TableMetadata:
    try:  # before the listing, so that it cannot be ahead of it
        hint = (folder / _HINT).read().decode(errors="replace").strip()
    except FileNotFoundError:
        hint = None
    names = [child.name for child in folder.children()]
    numbers = _numbers(names)
    # Without a catalog, making `v7.metadata.json` is itself the commit, and the hint may lag behind it.
    # A hint that is ahead shows that the newest files are lost.
    is_ahead = hint and hint.isdecimal() and float(hint) > max(numbers.values(), default=0)
    if numbers and all(name.startswith("v") for name in numbers) and not is_ahead:
        return newest_metadata(folder, "v*")
    if hint is None:
        raise InputError(
            f"{folder.parent}: is an Iceberg table, and only its catalog knows which metadata file is current. "
            f"The newest may be that of a commit that failed.\n{_fix(folder)} To read the newest file all the same, "
            f"write {folder}/*.metadata.json in place of the table's folder."
        )
    return read_metadata(folder / _hinted(folder, hint, names, numbers))


def newest_metadata(folder: Location, pattern: str) -> TableMetadata:
    """Of the files whose names match, the one with the highest number."""
    names = [child.name for child in folder.children() if fnmatchcase(child.name, pattern)]
    numbers = _numbers(names)
    lowest, highest = min(numbers.values(), default=0), max(numbers.values(), default=0)
    newest = [name for name in numbers if numbers[name] == highest]
    if len(newest) != 1 or len({name.startswith("v") for name in numbers}) > 1:
        raise _rivals_error(folder, newest or names)
    metadata = read_metadata(folder / newest[0])
    # A table that was dropped and made again in the same folder counts from the start.
    for name in (name for name in numbers if numbers[name] == lowest < highest):
        first = read_metadata(folder / name)
        if first.table_uuid != metadata.table_uuid and first.last_updated_ms > metadata.last_updated_ms:
            raise _rivals_error(folder, [*newest, name])
    return metadata


def _numbers(names: list[str]) -> dict[str, int]:
    return {name: int(match[1]) for name in names if (match := _NAME.fullmatch(name))}


def _hinted(folder: Location, hint: str, names: list[str], numbers: dict[str, int]) -> str:
    found = [name for name in names if name in (hint, f"{hint}.metadata.json") or str(numbers.get(name)) == hint]
    if len(found) != 1:
        raise InputError(
            f"{folder / _HINT} says {hint[:100]!r}, which fits {len(found)} of the metadata files beside it.\n"
            "Restore the current one if it is lost. Otherwise write its name into the hint."
        )
    # The next number may be that of a commit that failed. The one after it is written only on top of one that did not.
    for later in (name for name in numbers if found[0] in numbers and numbers[name] > numbers[found[0]] + 1):
        raise InputError(
            f"{folder / _HINT} names {found[0]}, and is out of date: the table has gone on to {later}.\n{_fix(folder)}"
        )
    return found[0]


def _rivals_error(folder: Location, names: list[str]) -> InputError:
    return InputError(
        f"{folder}: holds an Iceberg table's metadata, and only its catalog knows which file is current: "
        f"{', '.join(names[:4])}.\n{USE_CATALOG}, or give the current file as the path."
    )


def _fix(folder: Location) -> str:
    return f"{USE_CATALOG}, or have every commit write its metadata file's name into {folder / _HINT}."
