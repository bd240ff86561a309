"""A summary of how a whole file is read, for `graphmill inspect`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.diagnostics import MALFORMED, diagnose
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.roles import Role
from graphmill.ingest.read.rules import ZERO_WEIGHT, IdRule, classify_rows
from graphmill.ingest.read.splits import WHOLE_FILE, FilePlan, Split, convert_cells, plan_splits, read_rows, read_split
from graphmill.ingest.read.table import Columns, Rows, Span
from graphmill.store.inputs import InputFile

SAMPLE_ROWS = 10

_ENDS = ("src", "dst")


@dataclass
class Description:
    file: str
    columns: list[str]
    facts: dict[str, object]
    folders: dict[str, str | None]
    relation: Relation | None = None  # as which the file was read, unless a relation would refuse it
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what would stop a run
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
            "warnings": self.warnings,
            "file": self.file,
        }


def describe(file: InputFile, options: FileOptions, columns: Columns | None = None) -> Description:
    """Read every row as a run would read it as an edge. `columns` may give "src", "dst", "weight" and "time".

    The file could also be a node list, so an empty end makes a row bad only if an end or the weight is given.
    """
    columns = columns or {}
    table = open_table(file, options, columns)
    found = Description(file.url, list(table.names), table.facts(), folder_values(file.url))
    plan = _plan(found, file, options, columns)
    if not plan.splits:
        return found
    whole = replace(plan.splits[0], span=Span())
    rules = {role.name: IdRule() for role in whole.roles if role.name in _ENDS and columns.keys() - {"time"}}
    sampled: list[int] = []
    for batch in read_split(whole):
        batch = classify_rows(batch, rules)
        is_good = pc.equal(batch["reason"].fill_null(ZERO_WEIGHT), ZERO_WEIGHT)
        bad = batch.filter(pc.invert(is_good))
        sampled += (found.rows + pc.indices_nonzero(is_good)[: SAMPLE_ROWS - len(sampled)].to_numpy()).tolist()
        found.rows += len(batch)
        found.problems.update(bad["reason"].to_pylist())
        for row in bad.slice(0, SAMPLE_ROWS - len(found.bad_rows)).to_pylist():
            found.bad_rows.append({"line": row["line"], "problem": row["reason"], "text": row["value"]})
            if row["reason"] in MALFORMED and len(found.bad_rows) == 1:
                differs, fix = diagnose(whole.table, row["line"], row["value"])
                found.warnings.append(f"line {row['line']}: {differs or 'does not fit the format'}. {fix}")
    found.sample = list(_sample(whole, sampled))
    return found


def _plan(found: Description, file: InputFile, options: FileOptions, columns: Columns) -> FilePlan:
    """Plan the file as a relation or, if that fails and neither src nor dst was given, as a plain table."""
    settings = options.model_dump(include=set(FileOptions.model_fields))
    relation = Relation.model_validate({**settings, **columns, "path": file.url})
    try:
        plan = plan_splits(file, relation, relation.columns, WHOLE_FILE)
        found.relation = relation
    except InputError as error:
        if columns.keys() & _ENDS:
            raise
        plan = plan_splits(file, options, columns, WHOLE_FILE)
        if len(found.columns) > 1:
            reason = " ".join(str(error).removeprefix(f"{file.url}: ").splitlines())
            found.warnings.append(f"A relation without src and dst would refuse this file: {reason}")
    return plan


def _sample(whole: Split, wanted: list[int]) -> Iterator[list[str]]:
    """Every cell of the rows with these numbers, with weights and times as they are read."""
    valued = [role for role in whole.roles if role.name not in _ENDS and role.position is not None]
    every = [Role(name, position) for position, name in enumerate(whole.table.names)]
    passed = 0
    for rows in read_rows(replace(whole, roles=(*valued, *every)), 0) if wanted else ():
        picked = pa.array([row - passed for row in wanted if 0 <= row - passed < len(rows.line)], pa.int64())
        cells = [column.take(picked) for column in rows.cells]
        shown = [_as_text(column) for column in cells[len(valued) :]]
        some = Rows(rows.line.take(picked), cells[: len(valued)], pa.nulls(len(picked), pa.string()), text=None)
        batch = convert_cells(replace(whole, roles=tuple(valued)), some)
        for role in valued:
            shown[role.position or 0] = (_as_times if role.name == "time" else _as_text)(batch[role.name])
        yield from map(list, zip(*shown, strict=True))
        if (passed := passed + len(rows.line)) > wanted[-1]:
            return


def _as_text(values: pa.Array) -> list[str]:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = values.cast(pa.string())
    return ["" if value is None else str(value).strip() for value in values.to_pylist()]


def _as_times(microseconds: pa.Array) -> list[str]:
    times = _as_text(microseconds.cast(pa.timestamp("us")))
    return [time.removesuffix(".000000") + "Z" for time in times]
