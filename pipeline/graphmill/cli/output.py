"""What the commands print. Users' text is never read as markup, and cannot drive the terminal."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from graphmill.errors import printable
from graphmill.runtime.terminal import printable_lines


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*map(_escaped, objects), **options)


def _escaped(item: Any) -> Any:
    if isinstance(item, Text):
        return Text(printable_lines(item.plain), item.style, spans=item.spans)
    return printable_lines(item) if isinstance(item, str) else item


results = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
# On a descriptor of its own, which stays on the terminal while Spark's start-up has the usual one.
notes = _Console(
    file=open(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace", buffering=1),  # noqa: SIM115
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = ("warning: ", "yellow") if record.levelno >= logging.WARNING else ("note: ", "dim")
        notes.print(Text.assemble(label, record.getMessage()))


def show_log() -> None:
    log = logging.getLogger("graphmill")
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)


def print_error(message: str) -> None:
    notes.print(Text.assemble(("error: ", "bold red"), message))


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns. Lines are never wrapped, so that a path can be copied."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(cell_len(row[column]) for row in rows) for column in range(len(rows[0]) - 1)] if rows else []
    for row in rows:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)]
        results.print("  ".join([*padded, row[-1]]).rstrip())


def short_path(url: object) -> str:
    """A path under the working directory, without that directory."""
    return str(url).removeprefix(os.getcwd() + os.sep)
