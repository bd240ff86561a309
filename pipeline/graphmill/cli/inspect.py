"""`graphmill inspect`: how a file would be read."""

import io
import json
import sys
from typing import TYPE_CHECKING, Annotated, get_args

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.table import Table
from rich.text import Text

from graphmill.config.dates import data_date
from graphmill.config.edges import Relation
from graphmill.config.files import FileFormat, FileOptions, as_column
from graphmill.config.schema import Config
from graphmill.errors import InputError, printable
from graphmill.store.inputs import InputFile
from graphmill.store.run import Partition

if TYPE_CHECKING:
    from graphmill.ingest.findings import Finding
    from graphmill.ingest.read import Description

_SWITCH = "auto, true or false"
_COLUMNS_SHOWN = 40
_ANY_MODEL = {"algorithm": "deepwalk"}  # a config needs one
_FORMATS = ", ".join(get_args(FileFormat))


def inspect(
    file: Annotated[str, typer.Argument(help="A path or URL. For a folder or glob, the first file is shown.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    weight: Annotated[str | None, typer.Option(help="Read this column (name or position) as weights.")] = None,
    time: Annotated[str | None, typer.Option(help="Read this column (name or position) as times.")] = None,
    format: Annotated[str, typer.Option(help=f"One of {_FORMATS}.")] = "auto",
    header: Annotated[str, typer.Option(help=f"Whether the first row names the columns: {_SWITCH}.")] = "auto",
    separator: Annotated[str, typer.Option(help="tab, comma, semicolon, pipe, space, or the characters.")] = "auto",
    encoding: Annotated[str, typer.Option(help="The text encoding, such as cp1252 or gb18030.")] = "auto",
    quotes: Annotated[str, typer.Option(help=f"Whether double quotes enclose cells: {_SWITCH}.")] = "auto",
    skip_rows: Annotated[str, typer.Option(help="The number of lines above the header or data.")] = "auto",
    decimal: Annotated[str, typer.Option(help="The decimal mark in weights: . or ,")] = "auto",
    time_format: Annotated[str, typer.Option(help="A strptime pattern, or a unit such as seconds.")] = "auto",
    timezone: Annotated[str, typer.Option(help="The time zone of times that do not name one.")] = "UTC",
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Read only matching rows. May be repeated.")
    ] = None,
    src: Annotated[str | None, typer.Option(help="Check this column (name or position) as sources.")] = None,
    dst: Annotated[str | None, typer.Option(help="Check this column (name or position) as targets.")] = None,
) -> None:
    """Show how a file would be read, with the pipeline's own reader and without Spark."""
    from graphmill.ingest.read import describe, list_files

    options = _options(
        format=format,
        header=header,
        separator=separator,
        encoding=encoding,
        quotes=quotes,
        skip_rows=skip_rows,
        decimal=decimal,
        time_format=time_format,
        timezone=timezone,
        where=_conditions(where or []),
    )
    files = list_files(file)
    if not files:
        raise InputError(f"{file}: no file is there.\nGive a file, a folder with files in it, or a glob.")
    given = {"src": src, "dst": dst, "weight": weight, "time": time}
    columns = {role: as_column(column) for role, column in given.items() if column is not None}
    shown = next((each for each in files if each.size), files[0])
    found = describe(shown, options, columns)
    if found.relation:
        found.warnings += [f"{finding.message} ({finding.name})" for finding in _findings(shown, found.relation)]
    if len(files) > 1:
        found.notes.append(f"This is one of {len(files):,} files.")
    if as_json:
        print(json.dumps(found.as_json()))
    else:
        _show(found)


def _findings(file: InputFile, relation: Relation) -> list["Finding"]:
    """What a run would find, with the file as its only relation."""
    from graphmill.ingest.audit import Audit
    from graphmill.ingest.id_rules import type_rules
    from graphmill.ingest.read import count_lines
    from graphmill.ingest.sources import RunInput, number_lines

    config = Config.model_validate({"name": "file", "edges": {"file": relation}, "models": {"main": _ANY_MODEL}})
    inputs = RunInput(config, data_date(None, "UTC"), {"file": [Partition(date=None, files=[file])]}, {})
    audit, rules = Audit(), type_rules(inputs)
    for source in number_lines(inputs.sources, lambda splits: list(map(count_lines, splits))):
        for batch in source.read(inputs.integer_types):
            audit.apply_rules(source.origin, batch, rules)
    return audit.findings(inputs)


def _conditions(flags: list[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for flag in flags:
        column, equals, value = flag.partition("=")
        if not (column and equals):
            raise InputError(f'--where cannot be "{flag}": write it as COLUMN=VALUE, as in type=0.')
        where.setdefault(column, []).append(value)
    return where


def _options(**flags: object) -> FileOptions:
    try:
        return FileOptions.model_validate(flags)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        rules = [fault["msg"] for fault in error.errors() if fault["loc"][0] == name]
        rule = "; or ".join(rules).removeprefix("Value error, ")
        raise InputError(f'--{name.replace("_", "-")} cannot be "{flags[name]}": {rule}.') from error


def _show(found: "Description") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII terminal cannot show every ID
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"{printable(found.file)}: {found.rows:,} rows, {found.problems.total():,} bad", soft_wrap=True)
    facts = {**found.facts, **{f"folder {key}": value for key, value in found.folders.items()}}
    for name, value in facts.items():
        if value is not None:
            console.print(printable(f"  {name}: {json.dumps(value, ensure_ascii=False)}"), soft_wrap=True)
    if found.columns:
        table = Table()
        for name in found.columns[:_COLUMNS_SHOWN]:
            table.add_column(Text(_printable(name)), overflow="fold")
        for row in found.sample:
            table.add_row(*(Text(_printable(cell)) for cell in row[:_COLUMNS_SHOWN]))
        console.print(table)
    if len(found.columns) > _COLUMNS_SHOWN:
        console.print(f"These are {_COLUMNS_SHOWN} of {len(found.columns):,} columns. --json has them all.")
    for bad in found.bad_rows:
        console.print(f"line {bad['line']}: {bad['problem']}: {_printable(str(bad['text']))}", soft_wrap=True)
    for note in found.notes:
        console.print(f"note: {printable(note)}", soft_wrap=True)
    for warning in found.warnings:
        console.print(f"as edges, this would stop a run: {printable(warning)}", soft_wrap=True)


def _printable(text: str) -> str:
    return printable(text[:200])
