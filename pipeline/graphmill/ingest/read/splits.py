"""A file's splits: planned on the driver from the file's start, and read on any executor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read.by_line import JsonTable
from graphmill.ingest.read.formats import sniff
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.table import HEAD_LINES, Columns, Rows, Span, Table, find_column, matching
from graphmill.ingest.read.times import TimeReader
from graphmill.ingest.read.typed import TypedTable
from graphmill.ingest.read.weights import guess_decimal, normalise_weights
from graphmill.store.inputs import InputFile

SPLIT_BYTES = 64 << 20
TEXT_LENGTH = 300


@dataclass(frozen=True)
class Role:
    name: str
    position: int | None
    constant: str | None = None  # with no position: the value that a `key=value` folder gives


@dataclass(frozen=True)
class Split:
    file: InputFile
    index: int
    span: Span
    table: Table
    roles: tuple[Role, ...]
    decimal: str
    times: TimeReader


@dataclass(frozen=True)
class FilePlan:
    splits: list[Split] = field(default_factory=list)
    integer_roles: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)


def plan_splits(
    file: InputFile, options: FileOptions, columns: Columns, split_bytes: int = SPLIT_BYTES
) -> FilePlan:
    """Sniff the file and cut it into splits. A file with no rows has none."""
    table, notes = sniff(file.url, options, columns)
    if not table.names or not any(len(rows.line) for rows in table.read(Span(), [], 0)):
        return FilePlan(notes=notes)
    roles = tuple(find_role(file.url, table, role, column) for role, column in columns.items())
    whole, more_notes = settle(file, table, roles, options)
    spans = table.spans(file.size, split_bytes)
    splits = [replace(whole, index=index, span=span) for index, span in enumerate(spans)]
    return FilePlan(splits, _integer_roles(table, roles), notes + more_notes)


def count_lines(split: Split) -> int:
    """Count the split's physical lines, or its rows in a typed format."""
    return split.table.count(split.span)


def read_split(split: Split, lines_before: int = 0) -> Iterator[pa.RecordBatch]:
    """Yield batches of `line`, a column for each role, `problem`, and the `text` of rows with a problem."""
    names = ["line", *(role.name for role in split.roles), "problem", "text"]
    for rows in _read_roles(split, lines_before):
        problem, columns = rows.problem, []
        for role, cells in zip(split.roles, rows.cells, strict=True):
            # In a row that is already bad the cell may be from another column, and must not stop the run.
            sound = pc.if_else(rows.problem.is_null(), cells, None) if _has_problems(rows) else cells
            if role.name == "time":
                column = split.times.read(sound, split.file.url, rows.line)
                if column.null_count:
                    problem = pc.coalesce(problem, pc.if_else(column.is_null(), "bad_time", None))
            elif role.name == "weight" and _is_text(cells.type):
                column = normalise_weights(_text(split, sound), split.decimal, split.file.url, rows.line)
            else:
                column = _text(split, cells, trim=rows.text is None)
            columns.append(column)
        yield pa.record_batch(
            [rows.line, *columns, problem, _problem_text(split, rows, problem)], names=names
        )


def find_role(url: str, table: Table, role: str, column: str | int) -> Role:
    folders = folder_values(url)
    in_file = isinstance(column, int) or matching(column, table.names)
    if not in_file and (keys := matching(str(column), list(folders))):
        return Role(role, None, list(folders.values())[keys[-1]])
    position = find_column(url, role, column, table.names)
    if isinstance(table, JsonTable) and position in table.nested:
        raise InputError(
            f'{url}: {role} is "{table.names[position]}", which holds lists or objects.\n'
            "Choose a key with one value, or flatten the rows first."
        )
    if isinstance(table, TypedTable):
        _check_type(url, role, table.names[position], table.types[position])
    return Role(role, position)


def settle(
    file: InputFile, table: Table, roles: tuple[Role, ...], options: FileOptions
) -> tuple[Split, list[str]]:
    """Return the whole file as one split, with its decimal mark and its form of time fixed for all splits."""
    whole = Split(
        file, 0, Span(), table, roles, options.decimal, TimeReader(options.time_format, options.timezone)
    )
    valued = tuple(role for role in roles if role.name in ("weight", "time"))
    head = next(_read_roles(replace(whole, roles=valued), 0), None) if valued else None
    if head is None:
        return whole, []
    notes: list[str] = []
    sound = head.problem.slice(0, HEAD_LINES).is_null()
    for role, cells in zip(valued, head.cells, strict=True):
        sample = cells.slice(0, HEAD_LINES).filter(sound)
        if role.name == "time":
            times, time_notes = whole.times.settled(sample)
            whole, notes = replace(whole, times=times), notes + time_notes
        elif options.decimal == "auto" and _is_text(cells.type):
            whole = replace(whole, decimal=guess_decimal(_text(whole, sample)))
            if whole.decimal == ",":
                notes.append("Weights were read with a decimal comma. Set decimal to change that.")
    return whole, notes


def _read_roles(split: Split, lines_before: int) -> Iterator[Rows]:
    positions = [role.position for role in split.roles if role.position is not None]
    for rows in split.table.read(split.span, positions, lines_before):
        if size := len(rows.line):
            stored = iter(rows.cells)
            cells = [
                pa.repeat(pa.scalar(role.constant, pa.string()), size)
                if role.position is None
                else next(stored)
                for role in split.roles
            ]
            yield replace(rows, cells=cells)


def _has_problems(rows: Rows) -> bool:
    return bool(rows.problem.null_count < len(rows.problem))


def _text(split: Split, cells: pa.Array, trim: bool = True) -> pa.Array:
    try:
        text = cells.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{split.file.url}: a binary column holds bytes that are not UTF-8 text.\n"
            "Store IDs as text or integers, for example in hexadecimal."
        ) from error
    if trim and _is_text(cells.type):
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


def _is_text(kind: pa.DataType) -> bool:
    return "string" in str(kind) or "binary" in str(kind)


def _check_type(url: str, role: str, name: str, kind: pa.DataType) -> None:
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    plain = not pa.types.is_nested(kind) and (numeric or _is_text(kind) or pa.types.is_null(kind))
    instant = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    if role == "weight":
        good, fix = plain, "Choose a column of numbers."
    elif role == "time":
        good, fix = plain or instant, "Choose a column of timestamps, dates, epoch numbers or text."
    else:
        good = (plain or instant or pa.types.is_boolean(kind)) and not pa.types.is_floating(kind)
        fix = "Store it as integers or text."
        if pa.types.is_floating(kind):
            fix += " A float rounds large IDs; pandas turns integers into floats when one is missing."
    if not good:
        raise InputError(f'{url}: {role} is the column "{name}", whose type is {kind}.\n{fix}')


def _integer_roles(table: Table, roles: Sequence[Role]) -> frozenset[str]:
    if not isinstance(table, TypedTable):
        return frozenset()
    kinds = {role.name: table.types[role.position] for role in roles if role.position is not None}
    return frozenset(
        name for name, kind in kinds.items() if pa.types.is_integer(kind) and kind != pa.uint64()
    )
