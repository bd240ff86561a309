"""Row and node counts from the pipeline's reader, to compare with those that the imported config declares."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.cli.importers.mapping_log import MappingLog
from graphmill.config.files import FileOptions
from graphmill.config.lists import NodeList
from graphmill.config.loader import make_config
from graphmill.config.schema import MAX_INT64
from graphmill.config.sessions import SESSIONS
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits, read_split
from graphmill.ingest.read.clicks import file_options, read_clicks
from graphmill.ingest.read.table import Columns
from graphmill.store.inputs import InputFile

# The IDs are held in memory, and an import should not take as long as a run.
MAX_BYTES = 512 << 20
_MAX_CHUNKS = 64
_MAX_DISTINCT = 100_000
_WHOLE_NUMBER = r"^(0|[1-9][0-9]{0,19})$"


@dataclass
class DataCounts:
    rows: Counter[str] = field(default_factory=Counter)  # well-formed ones by relation, or the lines of sessions
    listed: Counter[str] = field(default_factory=Counter)  # the same in node lists, by type
    num_nodes: int = 0
    max_id: int | None = None  # None unless every ID is a whole number

    @property
    def fits_int64(self) -> bool:
        return self.max_id is not None and self.max_id <= MAX_INT64

    def __str__(self) -> str:
        largest = "" if self.max_id is None else f", and the largest ID is {self.max_id}"
        return f"the data has {self.num_nodes} nodes{largest}"


def count_data(document: dict[str, Any], mapping: MappingLog) -> DataCounts | None:
    """Read the input that a config names. If that cannot be done here, warn and return None."""
    config = make_config(document, Path.cwd(), f"{mapping.source}: these settings make a config that is not valid")
    try:
        edge_files = {name: _files(each.path) for name, each in config.inputs.items()}
        node_files = {kind: _files(nodes.path) for kind, nodes in config.nodes.items()}
        if sum(file.size for file in set().union(*edge_files.values(), *node_files.values())) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MiB.")
        data = DataCounts()
        ids: dict[str, list[pa.Array]] = defaultdict(list)
        for name, relation in config.edges.items():
            for batch in _valid_rows(edge_files[name], relation, relation.columns, mapping):
                data.rows[name] += len(batch)
                _gather(ids[relation.src_type], batch["src"])
                _gather(ids[relation.dst_type], batch["dst"])
        if sessions := config.sessions:
            for file in edge_files[SESSIONS]:
                for split in plan_splits(file, file_options(sessions), sessions.columns, MAX_BYTES).splits:
                    for batch in read_clicks(split, sessions):
                        data.rows[SESSIONS] += len(batch["line"].unique())
                        _gather(ids[sessions.item_type], batch["item"])
        for kind, nodes in config.nodes.items():
            for batch in _valid_rows(node_files[kind], nodes, {"id": nodes.id or 0}, mapping):
                data.listed[kind] += len(batch)
                _gather(ids[kind], batch["id"])
    except (InputError, OSError) as error:
        mapping.warn(f"the data was not read, so no count was compared with it: {error}")
        return None
    every = pa.chunked_array([_distinct(chunks) for chunks in ids.values()], pa.string())
    data.num_nodes = len(every)
    if pc.all(pc.match_substring_regex(every, _WHOLE_NUMBER)).as_py():
        data.max_id = int(pc.max(pc.utf8_lpad(every, 20, "0")).as_py())
    for name in config.inputs:
        if not data.rows[name]:
            mapping.warn(f"{config.title_of(name)} has no rows, which will stop a run. See: graphmill inspect FILE")
    return data


def distinct_cells(entry: dict[str, Any], column: str, pattern: str) -> set[str] | None:
    """All that `pattern` finds in a column of a node list. None if it cannot be read, which `count_data` reports."""
    nodes, found = NodeList.model_validate(entry), set[str]()
    try:
        files = _files(nodes.path)
        if sum(file.size for file in files) > MAX_BYTES:
            return None
        for split in (split for file in files for split in plan_splits(file, nodes, {"cell": column}).splits):
            for batch in read_split(split):
                for cell in batch["cell"].drop_null().unique().to_pylist():
                    found.update(re.findall(pattern, cell))
            if len(found) > _MAX_DISTINCT:
                break
    except (InputError, OSError):
        return None
    return found


def _files(paths: list[str]) -> list[InputFile]:
    listed = {path: list_files(path) for path in paths}
    if missing := [path for path, files in listed.items() if not files]:
        raise InputError(f"no file is at {missing[0]}")
    return [file for files in listed.values() for file in files]


def _valid_rows(
    files: list[InputFile], options: FileOptions, columns: Columns, mapping: MappingLog
) -> Iterator[pa.RecordBatch]:
    for file in files:
        num_bad = 0
        for split in plan_splits(file, options, columns, split_bytes=MAX_BYTES).splits:
            for batch in read_split(split):
                num_bad += len(batch) - batch["problem"].null_count
                yield batch.filter(batch["problem"].is_null())
        warning = f"{file.url}: {num_bad:,} of its rows are malformed, which will stop a run."
        if num_bad and warning not in mapping.warnings:
            mapping.warn(warning)


def _gather(chunks: list[pa.Array], ids: pa.Array) -> None:
    chunks.append(pc.unique(ids))
    if len(chunks) > _MAX_CHUNKS:
        chunks[:] = [_distinct(chunks)]


def _distinct(chunks: list[pa.Array]) -> pa.Array:
    return pc.unique(pa.chunked_array(chunks, pa.string())).drop_null()
