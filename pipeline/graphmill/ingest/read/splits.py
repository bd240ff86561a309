"""A file's splits: planned on the driver from the file's start, and read on any executor."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.conditions import Condition, named_values
from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.findings import Finding
from graphmill.ingest.read.by_line import JsonTable
from graphmill.ingest.read.conditions import CellTest, near_misses
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.diagnostics import FirstRow, find_first_row
from graphmill.ingest.read.endpoints import SpareColumn, choose_endpoints, further_ids, guessed_ends, spare_column
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.roles import Role, find_role, integer_roles, is_feature, is_tested, is_text
from graphmill.ingest.read.table import HEAD_LINES, TEXT_LENGTH, Columns, FileTable, Rows, Span
from graphmill.ingest.read.times import TimeReader
from graphmill.ingest.read.values import Values, key_of, keys_for, split_cell, split_cells
from graphmill.ingest.read.weights import guess_decimal, normalise_weights
from graphmill.store.inputs import InputFile

SPLIT_BYTES = 64 << 20
WHOLE_FILE = 1 << 62  # as the size of a split, so that lines need no counting
_COLUMNS_COMPARED = 6
_SAMPLED_ROWS = 10_000  # of a column that `where` reads


class RowCondition(NamedTuple):
    """One entry of `where`."""

    role: Role
    is_bag: bool
    test: CellTest


@dataclass(frozen=True)
class Split:
    file: InputFile
    span: Span
    table: FileTable
    roles: tuple[Role, ...]
    decimal: str
    times: TimeReader
    conditions: tuple[RowCondition, ...] = ()


@dataclass(frozen=True)
class FilePlan:
    splits: list[Split] = field(default_factory=list)
    integer_roles: frozenset[str] = frozenset()
    findings: list[Finding] = field(default_factory=list)
    # Doubts that only the whole input can settle.
    first_row: FirstRow | None = None
    spare: SpareColumn | None = None


def plan_splits(file: InputFile, options: FileOptions, columns: Columns, split_bytes: int = SPLIT_BYTES) -> FilePlan:
    """Sniff the file and cut it into splits. A file with no rows has none."""
    table = open_table(file, options, columns)
    if not any(len(rows.line) for rows in table.read(Span(), [], 0)):
        return FilePlan()
    if isinstance(options, Relation):
        columns = {**columns, **choose_endpoints(file.url, table.names, options)}
    roles = tuple(find_role(file.url, table, role, column) for role, column in columns.items())
    whole = _infer_formats(file, table, roles, options)
    conditions, findings = _plan_conditions(whole, options)
    if not all(_folder_may_meet(whole, each) for each in conditions if each.role.position is None):
        return FilePlan()
    splits = [replace(whole, span=span, conditions=conditions) for span in table.spans(file.size, split_bytes)]
    plan = FilePlan(splits, integer_roles(table, roles), findings)
    return _with_doubts(plan, options) if isinstance(options, Relation) and splits else plan


def _plan_conditions(whole: Split, options: FileOptions) -> tuple[tuple[RowCondition, ...], list[Finding]]:
    """The file's first rows tell how each column is written, and whether a value only nearly matches."""
    url, conditions, findings = whole.file.url, [], list[Finding]()
    for (key, condition), named in zip(options.where.items(), options.where_columns.items(), strict=True):
        role, is_bag = find_role(url, whole.table, *named), options.is_bag(key)
        head = next(read_rows(replace(whole, roles=(role,)), 0))
        sample = rule_cells(whole, role, head.cells[0].filter(head.problem.is_null())[:_SAMPLED_ROWS], is_bag)
        conditions.append(RowCondition(role, is_bag, CellTest.of(condition, options, sample)))
        if role.position is not None:
            findings += islice(_doubts_about(f"{url}: where.{key}", condition, sample, options), 1)
    return tuple(conditions), findings


def _doubts_about(place: str, condition: Condition, sample: pa.Array, options: FileOptions) -> Iterator[Finding]:
    spellings, matching = Values.of(sample).spellings(), keys_for(named_values(condition))
    for wanted, found, has_match in near_misses(condition, spellings):
        if not has_match:
            yield Finding("unmatched_rules", f"{place} has {wanted!r}, and the file has {found!r}. Use its spelling.")
    fix = "Name the column under bags" if hasattr(options, "bags") else "Store the column as lists, or name whole cells"
    for key, cell in spellings.items():
        if key not in matching and matching & set(map(key_of, split_cell(cell, "|"))) - {""}:
            yield Finding("unmatched_rules", f"{place} takes {cell!r} for one value, and so misses it. {fix}.")


def _folder_may_meet(whole: Split, condition: RowCondition) -> bool:
    """For a column that a `key=value` folder gives."""
    cells = rule_cells(whole, condition.role, pa.array([condition.role.constant], pa.string()), condition.is_bag)
    return bool(np.any(condition.test.apply(cells, whole.file.url, pa.array([1]))))


def rule_cells(split: Split, role: Role, cells: pa.Array, is_bag: bool) -> pa.Array:
    """As text, or as lists of text where a cell may have several values."""
    if pa.types.is_nested(cells.type):
        return cells.cast(pa.list_(pa.string()))
    is_json_list = isinstance(split.table, JsonTable) and role.position in split.table.nested
    return split_cells(_text(split, cells)) if is_bag or is_json_list else _text(split, cells)


def _with_doubts(plan: FilePlan, relation: Relation) -> FilePlan:
    """Look for a size line, an adjacency list or ends in other columns, unless the settings rule them out."""
    split = plan.splits[0]
    table, ends = split.table, guessed_ends(split.table.names, relation)
    used = {role.position for role in (*split.roles, *(each.role for each in split.conditions))}
    unread = [at for at in range(2, min(len(table.names), _COLUMNS_COMPARED)) if at not in used]
    header = not isinstance(table, DelimitedTable) or table.header
    if isinstance(table, DelimitedTable) and not header and relation.skip_rows == "auto":
        plan = replace(plan, first_row=find_first_row(table, relation.header == "auto"))
    if not (ends and unread):
        return plan
    head = next(rows for rows in table.read(Span(), [0, 1, *unread], 0) if len(rows.line))
    first, second, *others = (
        [str(cell) for cell in cells[:HEAD_LINES].to_pylist() if cell not in (None, "")] for cells in head.cells
    )
    further = [cell for cells in others for cell in cells] if "src" in ends and used <= {0, 1, None} else []
    findings = list(further_ids(split.file.url, first, second, further, header))
    return replace(
        plan, findings=plan.findings + findings, spare=spare_column(dict(zip(unread, others, strict=True)), ends)
    )


def count_lines(split: Split) -> int:
    """Count the split's physical lines, or its rows in a typed format."""
    return split.table.count(split.span)


def read_split(split: Split, lines_before: int = 0) -> Iterator[pa.RecordBatch]:
    """Yield batches of `line`, a column for each role, `problem`, and the `text` of rows with a problem."""
    for rows in read_rows(split, lines_before):
        yield convert_cells(split, rows)


def convert_cells(split: Split, rows: Rows) -> pa.RecordBatch:
    """Give each role's cells the form that the role calls for."""
    problem, columns = rows.problem, {}
    all_valid = problem.null_count == len(problem)
    for role, cells in zip(split.roles, rows.cells, strict=True):
        # In a row that is already bad the cell may be from another column, and must not stop the run.
        valid = cells if all_valid else pc.if_else(rows.problem.is_null(), cells, None)
        if role.name == "time":
            column = split.times.read(valid, split.file.url, rows.line)
            if column.null_count:
                problem = pc.coalesce(problem, pc.if_else(column.is_null(), "bad_time", None))
        elif role.name == "weight" and is_text(cells.type):
            column = normalise_weights(_text(split, valid), split.decimal, split.file.url, rows.line)
        elif (is_feature(role.name) or is_tested(role.name)) and pa.types.is_nested(cells.type):
            column = cells
        else:
            column = _text(split, cells, trim=rows.text is None)
        columns[role.name] = column
    text = _problem_text(split, rows, problem)
    return pa.record_batch({"line": rows.line, **columns, "problem": problem, "text": text})


def _infer_formats(file: InputFile, table: FileTable, roles: tuple[Role, ...], options: FileOptions) -> Split:
    """Return the whole file as one split, with its decimal mark and its form of time fixed for all splits."""
    whole = Split(file, Span(), table, roles, options.decimal, TimeReader(options.time_format, options.timezone))
    valued = tuple(role for role in roles if role.name in ("weight", "time"))
    head = next(read_rows(replace(whole, roles=valued), 0), None) if valued else None
    if head is None:
        return whole
    valid = head.problem.slice(0, HEAD_LINES).is_null()
    for role, cells in zip(valued, head.cells, strict=True):
        sample = cells.slice(0, HEAD_LINES).filter(valid)
        if role.name == "time":
            whole = replace(whole, times=whole.times.with_inferred_format(sample))
        elif options.decimal == "auto" and is_text(cells.type):
            whole = replace(whole, decimal=guess_decimal(_text(whole, sample)))
    return whole


def read_rows(split: Split, lines_before: int) -> Iterator[Rows]:
    """Yield the rows that `where` lets through, with each role's cells as the file, or its folder, holds them."""
    roles = (*split.roles, *(condition.role for condition in split.conditions))
    positions = [role.position for role in roles if role.position is not None]
    for rows in split.table.read(split.span, positions, lines_before):
        if size := len(rows.line):
            stored = iter(rows.cells)
            cells = [
                pa.repeat(pa.scalar(role.constant, pa.string()), size) if role.position is None else next(stored)
                for role in roles
            ]
            rows = replace(rows, cells=cells)
            if split.conditions:
                rows = _select(split, rows)
            if len(rows.line):
                yield rows


def _select(split: Split, rows: Rows) -> Rows:
    """Apply the conditions, whose cells follow the roles'. A row that cannot be tested stays, with a problem."""
    own, tested = rows.cells[: len(split.roles)], rows.cells[len(split.roles) :]
    may_meet, is_unreadable = np.ones(len(rows.line), bool), np.zeros(len(rows.line), bool)
    for (role, is_bag, test), cells in zip(split.conditions, tested, strict=True):
        valid = pc.if_else(rows.problem.is_null(), cells, None) if rows.problem.null_count < len(cells) else cells
        met, unreadable = test.apply(rule_cells(split, role, valid, is_bag), split.file.url, rows.line)
        may_meet &= met | unreadable
        is_unreadable |= unreadable
    problem = pc.coalesce(rows.problem, pc.if_else(may_meet & is_unreadable, "bad_condition", None))
    keep = pc.or_(may_meet, problem.is_valid())
    text = None if rows.text is None else rows.text.filter(keep)
    return Rows(rows.line.filter(keep), [cells.filter(keep) for cells in own], problem.filter(keep), text)


def _text(split: Split, cells: pa.Array, trim: bool = True) -> pa.Array:
    try:
        text = cells.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{split.file.url}: a binary column holds bytes that are not UTF-8 text.\n"
            "Store IDs as text or integers, for example in hexadecimal."
        ) from error
    if trim and is_text(cells.type):
        text = pc.utf8_trim_whitespace(text)
    lengths = pc.binary_length(text)
    return pc.if_else(pc.equal(lengths, 0), None, text) if pc.min(lengths).as_py() == 0 else text


def _problem_text(split: Split, rows: Rows, problem: pa.Array) -> pa.Array:
    if problem.null_count == len(problem):
        return problem
    text = rows.text
    if text is None:
        plain = (cells for cells in rows.cells if not pa.types.is_nested(cells.type))
        text = pc.binary_join_element_wise(*(_text(split, cells).fill_null("") for cells in plain), ",")
    return pc.utf8_slice_codeunits(pc.if_else(problem.is_null(), None, text), 0, TEXT_LENGTH)
