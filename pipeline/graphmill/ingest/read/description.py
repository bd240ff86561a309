"""A whole file's reading, summed up for `graphmill inspect`."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.roles import Role, find_role
from graphmill.ingest.read.splits import find_conditions, interpret, read_rows, settle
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
    table, notes = open_table(file, options, columns)
    found = Description(file.url, list(table.names), table.facts(), folder_values(file.url), notes)
    valued = [find_role(file.url, table, *given) for given in columns.items()] if table.names else []
    whole, more_notes = settle(file, table, tuple(valued), options)
    found.notes += more_notes
    every = [Role(name, position) for position, name in enumerate(table.names)]
    conditions = find_conditions(file, table, options) if table.names else ()
    for rows in read_rows(replace(whole, roles=(*valued, *every), conditions=conditions), 0):
        batch = interpret(whole, replace(rows, cells=rows.cells[: len(valued)]))
        found.rows += len(batch)
        good = batch["problem"].is_null()
        if len(found.sample) < SAMPLE_ROWS:
            picked = pc.indices_nonzero(good)[: SAMPLE_ROWS - len(found.sample)]
            shown = [_as_text(cells.take(picked)) for cells in rows.cells[len(valued) :]]
            for role in valued:
                if role.position is not None:
                    values = batch[role.name].take(picked)
                    shown[role.position] = _as_times(values) if role.name == "time" else _as_text(values)
            found.sample += map(list, zip(*shown, strict=True))
        bad = batch.select(["line", "problem", "text"]).filter(pc.invert(good))
        found.problems.update(_tally(bad["problem"]))
        found.bad_rows += bad.slice(0, SAMPLE_ROWS - len(found.bad_rows)).to_pylist()
    return found


def _tally(values: pa.Array) -> dict[str, int]:
    return {entry["values"]: entry["counts"] for entry in values.value_counts().to_pylist()}


def _as_text(values: pa.Array) -> list[str]:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = values.cast(pa.string())
    return ["" if value is None else str(value).strip() for value in values.to_pylist()]


def _as_times(microseconds: pa.Array) -> list[str]:
    times = _as_text(microseconds.cast(pa.timestamp("us")))
    return [time.removesuffix(".000000") + "Z" for time in times]
