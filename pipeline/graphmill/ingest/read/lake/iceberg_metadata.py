"""Which of an Iceberg table's metadata files is the current one, determined without its catalog."""

import logging
import re

from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from graphmill.errors import InputError
from graphmill.ingest.read.content import compression_of, open_content
from graphmill.store.location import Location

log = logging.getLogger(__name__)

_HINT = "version-hint.text"
# A name that is only a UUID is a draft's, though it may start with digits.
_NAME = re.compile(r"(?![\da-f-]{36}\.)v?(\d+)(-.*?)?(\.gz)?\.metadata\.json(\.gz)?")


def read_metadata(file: Location) -> TableMetadata:
    with open_content(file.url) as content:
        compression = compression_of(content.read(16))
    with open_content(file.url, compression) as content:
        return TableMetadataUtil.parse_raw(content.read().decode())


def current_metadata(folder: Location) -> TableMetadata:
    try:  # before the listing, so that it cannot be ahead of it
        hint = (folder / _HINT).read().decode(errors="replace").strip()
    except FileNotFoundError:
        hint = None
    names = [child.name for child in folder.children()]
    numbers = {name: int(match[1]) for name in names if (match := _NAME.fullmatch(name))}
    highest = max(numbers.values(), default=0)
    newest = [name for name in numbers if numbers[name] == highest]
    # Without a catalog, making `v7.metadata.json` is itself the commit, and the hint may lag behind it.
    # A hint that is ahead shows that the newest files are lost.
    may_lag = numbers and all(name.startswith("v") for name in numbers)
    if hint is not None and (not may_lag or (hint.isdecimal() and float(hint) > highest)):
        hinted = _hinted(folder, hint, names, numbers)
        if newest and hinted not in newest:
            log.warning("%s names %s, so %s is taken to be uncommitted", folder / _HINT, hinted, newest[0])
        return read_metadata(folder / hinted)
    if len(newest) != 1 or len({name.startswith("v") for name in numbers}) > 1:
        raise _ambiguous_error(folder, newest or names)
    metadata = read_metadata(folder / newest[0])
    # A table that was dropped and made again in the same folder counts from the start.
    lowest = min(numbers.values())
    for name in (name for name in numbers if numbers[name] == lowest and name not in newest):
        first = read_metadata(folder / name)
        if first.table_uuid != metadata.table_uuid and first.last_updated_ms > metadata.last_updated_ms:
            raise _ambiguous_error(folder, [*newest, name])
    return metadata


def _hinted(folder: Location, hint: str, names: list[str], numbers: dict[str, int]) -> str:
    found = [name for name in names if name in (hint, f"{hint}.metadata.json") or str(numbers.get(name)) == hint]
    if len(found) != 1:
        raise InputError(
            f"{folder / _HINT} says {hint[:100]!r}, which fits {len(found)} of the metadata files beside it.\n"
            "Restore the current one if it is lost. Otherwise write its name into the hint."
        )
    return found[0]


def _ambiguous_error(folder: Location, names: list[str]) -> InputError:
    return InputError(
        f"{folder.parent}: is an Iceberg table, and only its catalog knows which metadata file is current: "
        f"{', '.join(names[:4])}.\nWrite that file's name into {folder / _HINT}, or give the file as the path."
    )
