"""A version's IDs in order, each with its title and the number of its part files, so that one is found at once."""

import operator
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import StoredFile

_FILE_ROWS, _GROUP_ROWS = 1 << 19, 1 << 12
_TITLE_LENGTH = 100


class Entry(NamedTuple):
    part: int
    title: str | None


def directory_files(kind: str, ids: pa.ChunkedArray, part_rows: int, titles: pa.Array) -> Iterator[tuple[str, bytes]]:
    """`ids` and `titles` go by the nodes' indices."""
    ids = ids.cast(pa.large_string()).combine_chunks()
    order = pc.sort_indices(ids)
    for number, start in enumerate(range(0, len(ids), _FILE_ROWS)):
        rows = order[start : start + _FILE_ROWS]
        columns = {"id": ids.take(rows), "part": pc.divide(rows, part_rows).cast(pa.int32())}
        table = pa.table(columns | {"title": pc.utf8_slice_codeunits(titles.take(rows), 0, _TITLE_LENGTH)})
        yield f"nodes.sorted/{kind}/part-{number:05d}.parquet", directory_bytes(table)


def directory_bytes(table: pa.Table) -> bytes:
    file = pa.BufferOutputStream()
    pq.write_table(table, file, _GROUP_ROWS, compression="zstd", use_dictionary=False, write_statistics=["id"])
    return bytes(file.getvalue())


def find_entries(
    folder: Location, manifest: VersionManifest, kind: str, ids: Collection[str]
) -> dict[str, Entry] | None:
    """The entries of the IDs that are there, or None if the version has no directory of the type."""
    files, wanted, found = _files(manifest, kind), sorted(ids), dict[str, Entry]()
    for file in files if wanted else ():
        with closing((folder / file.path).open()) as stream:
            parquet = pq.ParquetFile(stream)
            groups = [
                each for each in range(parquet.num_row_groups) if _may_hold(parquet.metadata.row_group(each), wanted)
            ]
            rows = parquet.read_row_groups(groups).filter(pc.field("id").isin(wanted)).to_pylist()
            found |= {row["id"]: Entry(row["part"], row["title"]) for row in rows}
    return found if files else None


def types_in_directory(manifest: VersionManifest) -> list[str]:
    return sorted({file.path.split("/")[1] for file in manifest.files if file.path.startswith("nodes.sorted/")})


def search_titles(folder: Location, manifest: VersionManifest, kind: str, text: str, most: int) -> dict[str, str]:
    """The titles that hold every word of `text` in any letter case, by ID. The shortest come first."""
    found: list[dict[str, str]] = []
    has_words = [pc.match_substring(pc.field("title"), word, ignore_case=True) for word in text.split()]
    for file in _files(manifest, kind) if has_words else ():
        with closing((folder / file.path).open()) as stream:
            parquet, matches = pq.ParquetFile(stream), reduce(operator.and_, has_words)
            if parquet.read(["title"]).filter(matches).num_rows:  # the IDs of a type with no titles are never read
                rows = parquet.read(["id", "title"]).filter(matches)
                found += rows.take(pc.sort_indices(pc.utf8_length(rows["title"]))[:most]).to_pylist()
    return {row["id"]: row["title"] for row in sorted(found, key=lambda row: len(row["title"]))[:most]}


def _files(manifest: VersionManifest, kind: str) -> list[StoredFile]:
    return [file for file in manifest.files if file.path.startswith(f"nodes.sorted/{kind}/")]


def _may_hold(group: pq.RowGroupMetaData, wanted: list[str]) -> bool:
    if not (bounds := group.column(0).statistics) or not bounds.has_min_max:  # as with very long IDs
        return True
    place = bisect_left(wanted, bounds.min)
    return place < len(wanted) and wanted[place] <= bounds.max
