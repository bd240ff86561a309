"""A whole file's reading, summed up for `graphmill inspect`."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.splits import Role, find_role, read_split, settle
from graphmill.ingest.read.table import Columns
from graphmill.store.inputs import InputFile

SAMPLE_ROWS = 10


@dataclass
class Description:
    file: str
    columns: list[str]
    facts: dict[str, object]
    folders: dict[str, str | None]
    notes: list[str]
    rows: int = 0  # with the bad ones
    sample: list[list[str]] = field(default_factory=list)  # the first good rows
    problems: Counter[str] = field(default_factory=Counter)
    bad_rows: list[dict[str, object]] = field(default_factory=list)  # the first few: line, problem, text

    def as_json(self) -> dict[str, object]:
        return {
            "rows": self.rows,
            "columns": self.columns,
            "sample": self.sample,
            **self.facts,
            "folders": self.folders,
            "problems": dict(self.problems),
            "bad_rows": self.bad_rows,
            "notes": self.notes,
            "file": self.file,
        }


def describe(file: InputFile, options: FileOptions, columns: Columns | None = None) -> Description:
    """Read every row as a run would. `columns` may give the "weight" and the "time", to see them as read."""
    columns = columns or {}
    table, notes = sniff(file.url, options, columns)
    found = Description(file.url, list(table.names), table.facts(), folder_values(file.url), notes)
    if not table.names:
        return found
    roles = [Role(str(position), position) for position in range(len(table.names))]
    for name, column in columns.items():
        role = find_role(file.url, table, name, column)
        if role.position is None:
            roles.append(role)
            found.columns.append(str(column))
        else:
            roles[role.position] = role
    whole, more_notes = settle(file, table, tuple(roles), options)
    found.notes += more_notes
    for batch in read_split(whole):
        found.rows += len(batch)
        good = batch["problem"].is_null()
        if len(found.sample) < SAMPLE_ROWS:
            rows = batch.filter(good).slice(0, SAMPLE_ROWS - len(found.sample)).to_pylist()
            found.sample += [[_shown(row[role.name]) for role in roles] for row in rows]
        bad = batch.select(["line", "problem", "text"]).filter(pc.invert(good))
        found.problems.update(_tally(bad["problem"]))
        found.bad_rows += bad.slice(0, SAMPLE_ROWS - len(found.bad_rows)).to_pylist()
    return found


def _tally(values: pa.Array) -> dict[str, int]:
    return {entry["values"]: entry["counts"] for entry in values.value_counts().to_pylist()}


def _shown(value: str | int | None) -> str:
    if isinstance(value, int):
        try:
            return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)).isoformat()
        except OverflowError:
            return f"{value} microseconds"
    return value or ""
