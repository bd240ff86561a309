"""A file's splits: planned on the driver from the file's start, and read on any executor."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.delimited import DelimitedTable
from graphmill.ingest.read.diagnostics import FirstRow, adjacency_warning, find_first_row, first_rows
from graphmill.ingest.read.endpoints import choose_endpoints, ends_warning
from graphmill.ingest.read.files import open_table
from graphmill.ingest.read.roles import Role, find_role, integer_roles, is_feature, is_text
from graphmill.ingest.read.table import HEAD_LINES, TEXT_LENGTH, Columns, FileTable, Rows, Span, name_positions
from graphmill.ingest.read.times import TimeReader
from graphmill.ingest.read.weights import guess_decimal, normalise_weights
from graphmill.store.inputs import InputFile

SPLIT_BYTES = 64 << 20
WHOLE_FILE = 1 << 62  # as the size of a split, so that lines need no counting


@dataclass(frozen=True)
class Condition:
    """One entry of `where`: a column, and the cells that let a row through."""

    role: Role
    values: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    file: InputFile
    span: Span
    table: FileTable
    roles: tuple[Role, ...]
    decimal: str
    times: TimeReader
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class FilePlan:
    splits: list[Split] = field(default_factory=list)
    integer_roles: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    first_row: FirstRow | None = None  # if it may be a size line


def plan_splits(file: InputFile, options: FileOptions, columns: Columns, split_bytes: int = SPLIT_BYTES) -> FilePlan:
    """Sniff the file and cut it into splits. A file with no rows has none."""
    table, notes = open_table(file, options, columns)
    if not any(len(rows.line) for rows in table.read(Span(), [], 0)):
        return FilePlan(notes=notes)
    if isinstance(options, Relation):
        ends = choose_endpoints(file.url, table.names, options)
        if ends.items() - columns.items():
            columns = {**columns, **ends}
            named = name_positions(ends, table.names)
            notes = [*open_table(file, options, columns)[1], f"By the columns' names, {named}."]
    roles = tuple(find_role(file.url, table, role, column) for role, column in columns.items())
    where = zip(options.where_columns.items(), options.where.values(), strict=True)
    conditions = tuple(Condition(find_role(file.url, table, *column), tuple(values)) for column, values in where)
    if any(each.role.position is None and each.role.constant not in each.values for each in conditions):
        return FilePlan()
    whole, more_notes = infer_formats(file, table, roles, options)
    spans = table.spans(file.size, split_bytes)
    splits = [replace(whole, span=span, conditions=conditions) for span in spans]
    warnings, first_row = _diagnose(table, roles, options)
    warnings = warnings or _doubt_ends(whole, options)
    return FilePlan(splits, integer_roles(table, roles), notes + more_notes, warnings, first_row)


def _doubt_ends(whole: Split, options: FileOptions) -> list[str]:
    """Look at the first three columns, if the ends were taken by position and nothing reads the third."""
    if not isinstance(options, Relation) or (options.src, options.dst) != (None, None) or options.where:
        return []
    table = whole.table
    if len(table.names) < 3 or {role.position for role in whole.roles} & {0, 1, 2} != {0, 1}:
        return []
    head = next((rows for rows in table.read(Span(), [0, 1, 2], 0) if len(rows.line)), None)
    if not head or not all(is_text(cells.type) or pa.types.is_integer(cells.type) for cells in head.cells):
        return []
    columns = (["" if cell is None else str(cell) for cell in cells[:HEAD_LINES].to_pylist()] for cells in head.cells)
    return [warning] if (warning := ends_warning(table.names, *columns)) else []


def _diagnose(table: FileTable, roles: tuple[Role, ...], options: FileOptions) -> tuple[list[str], FirstRow | None]:
    """Look for an adjacency list or a size line in a text file, unless the settings rule them out."""
    if not (isinstance(options, Relation) and isinstance(table, DelimitedTable)):
        return [], None
    only_ends = {role.position for role in roles} <= {0, 1, None} and options.src is None and not options.where
    may_be_lists, may_have_size = only_ends and len(table.names) > 2, options.skip_rows == "auto" and not table.header
    lines = first_rows(table) if may_be_lists or may_have_size else []
    warning = adjacency_warning(table, lines) if may_be_lists else None
    return [warning] if warning else [], find_first_row(table, lines) if may_have_size else None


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
        elif is_feature(role.name) and pa.types.is_nested(cells.type):
            column = cells
        else:
            column = _text(split, cells, trim=rows.text is None)
        columns[role.name] = column
    text = _problem_text(split, rows, problem)
    return pa.record_batch({"line": rows.line, **columns, "problem": problem, "text": text})


def infer_formats(
    file: InputFile, table: FileTable, roles: tuple[Role, ...], options: FileOptions
) -> tuple[Split, list[str]]:
    """Return the whole file as one split, with its decimal mark and its form of time fixed for all splits."""
    whole = Split(file, Span(), table, roles, options.decimal, TimeReader(options.time_format, options.timezone))
    valued = tuple(role for role in roles if role.name in ("weight", "time"))
    head = next(read_rows(replace(whole, roles=valued), 0), None) if valued else None
    if head is None:
        return whole, []
    notes: list[str] = []
    valid = head.problem.slice(0, HEAD_LINES).is_null()
    for role, cells in zip(valued, head.cells, strict=True):
        sample = cells.slice(0, HEAD_LINES).filter(valid)
        if role.name == "time":
            times, time_notes = whole.times.with_inferred_format(sample)
            whole, notes = replace(whole, times=times), notes + time_notes
        elif options.decimal == "auto" and is_text(cells.type):
            whole = replace(whole, decimal=guess_decimal(_text(whole, sample)))
            if whole.decimal == ",":
                notes.append("Weights were read with a decimal comma. Set decimal to change that.")
    return whole, notes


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
    """Apply the conditions, whose cells follow the roles'. A malformed row cannot be tested, so it stays."""
    own, tested = rows.cells[: len(split.roles)], rows.cells[len(split.roles) :]
    matches = (
        pc.is_in(_text(split, cells).fill_null(""), pa.array(condition.values))
        for condition, cells in zip(split.conditions, tested, strict=True)
    )
    keep = pc.or_(reduce(pc.and_, matches), rows.problem.is_valid())
    text = None if rows.text is None else rows.text.filter(keep)
    return Rows(rows.line.filter(keep), [cells.filter(keep) for cells in own], rows.problem.filter(keep), text)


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
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def _problem_text(split: Split, rows: Rows, problem: pa.Array) -> pa.Array:
    if problem.null_count == len(problem):
        return problem
    text = rows.text
    if text is None:
        text = pc.binary_join_element_wise(*(_text(split, cells).fill_null("") for cells in rows.cells), ",")
    return pc.utf8_slice_codeunits(pc.if_else(problem.is_null(), None, text), 0, TEXT_LENGTH)
