"""Which column plays each role, and whether its type suits the role."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from graphmill.config.features import KINDS
from graphmill.errors import InputError, suggest
from graphmill.ingest.read.by_line import JsonTable
from graphmill.ingest.read.listing import folder_values
from graphmill.ingest.read.table import FileTable, matching, numbered, shorten
from graphmill.ingest.read.typed import TypedTable


@dataclass(frozen=True)
class Role:
    name: str
    position: int | None
    constant: str | None = None  # with no position: the value that a `key=value` folder gives


def find_role(url: str, table: FileTable, role: str, column: str | int) -> Role:
    folders = folder_values(url)
    in_file = isinstance(column, int) or matching(column, table.names)
    if not in_file and (keys := matching(str(column), list(folders))):
        return Role(role, None, list(folders.values())[keys[-1]])
    position = _find_column(url, role, column, table.names)
    if is_feature(role):
        return Role(role, position)  # any type may be one, lists too
    if is_tested(role) and (
        isinstance(table, JsonTable) or (isinstance(table, TypedTable) and _has_values(table.types[position]))
    ):
        return Role(role, position)
    if isinstance(table, JsonTable) and position in table.nested:
        raise InputError(
            f'{url}: {role} is "{table.names[position]}", which holds lists or objects.\n'
            + _instead_of_nested(table.names[position], table.names)
        )
    if isinstance(table, TypedTable):
        _check_type(url, role, table.names[position], table.types[position], table.names)
    return Role(role, position)


def is_feature(role: str) -> bool:
    kind, dot, _ = role.partition(".")
    return bool(dot) and kind in KINDS


def is_tested(role: str) -> bool:
    """Whether a file's `where` or a list's rule reads the column."""
    return role.startswith(("where.", "models."))


def _has_values(kind: pa.DataType) -> bool:
    """One plain value in each cell, or a list of those."""
    return not pa.types.is_nested(getattr(kind, "value_type", kind))


def integer_roles(table: FileTable, roles: Sequence[Role]) -> frozenset[str]:
    if not isinstance(table, TypedTable):
        return frozenset()
    kinds = {role.name: table.types[role.position] for role in roles if role.position is not None}
    return frozenset(name for name, kind in kinds.items() if pa.types.is_integer(kind) and kind != pa.uint64())


def is_text(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and ("string" in str(kind) or "binary" in str(kind))


def _find_column(url: str, role: str, column: str | int, names: Sequence[str]) -> int:
    shown = ", ".join(shorten(name, 40) for name in names[:30])
    if isinstance(column, int):
        if not 0 <= column < len(names):
            raise InputError(
                f"{url}: {role} is column {column}, counting from 0, but the file has only {len(names)}.\n"
                f"Correct {role}, or set separator if the columns were not told apart."
            )
        if not names[column] and any(names[column:]):
            raise InputError(
                f"{url}: {role} is column {column}, which has no name in the header ({shown}) and seems to "
                f"hold row numbers.\nName the column for {role}, or set header: false and skip_rows."
            )
        return column
    positions = matching(column, names)
    if len(positions) > 1:
        raise InputError(
            f'{url}: {len(positions)} columns are called "{column}".\n'
            f"Give {role} as a position: {' or '.join(map(str, positions))}."
        )
    if positions:
        return positions[0]
    if tuple(names) == numbered(len(names)):
        fix = f"The file is read without a header, so give {role} as a position, counting from 0."
    else:
        fix = suggest(column, [shorten(name, 40) for name in names[:200]])
    raise InputError(f'{url}: no column is called "{column}" (for {role}). The columns are: {shown}.\n{fix}')


def _check_type(url: str, role: str, name: str, kind: pa.DataType, names: Sequence[str]) -> None:
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    plain = numeric or is_text(kind) or pa.types.is_null(kind)
    instant = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    if role in ("weight", "order"):
        good, fix = plain, "Choose a column of numbers."
    elif role == "time":
        good, fix = plain or instant, "Choose a column of timestamps, dates, epoch numbers or text."
    else:
        good = (plain or instant or pa.types.is_boolean(kind)) and not pa.types.is_floating(kind)
        fix = "Store it as integers or text."
        if pa.types.is_floating(kind):
            fix += " A float rounds large IDs; pandas turns integers into floats when one is missing."
    if pa.types.is_nested(kind):
        fix = _instead_of_nested(name, names)
    if not good:
        raise InputError(f'{url}: {role} is the column "{name}", whose type is {kind}.\n{fix}')


def _instead_of_nested(name: str, names: Sequence[str]) -> str:
    if inner := [shorten(other, 40) for other in names if other.startswith(f"{name}.")]:
        return f"Name one of its fields: {', '.join(inner[:10])}."
    return "Store one value a row, or unpack the column in a query under sql, as with explode()."
