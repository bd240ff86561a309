"""What the formats have in common: each is a table whose rows can be read span by span."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from graphmill.errors import InputError

HEAD_LINES = 1000  # how much of a file every guess is made from
MAX_COLUMNS = 50_000
TEXT_LENGTH = 300  # how much of a bad line is kept

# A role, such as "src", and the name or 0-based position of the column that plays it.
Columns = Mapping[str, str | int]


class Span(NamedTuple):
    """A range of bytes, row groups or stripes. With no stop, it runs to the end of the file."""

    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Rows:
    """A batch of rows as the format holds them, before any role gives meaning to a column."""

    line: pa.Array
    cells: list[pa.Array]
    problem: pa.Array
    text: pa.Array | None  # the raw lines; typed formats have none


class FileTable(Protocol):
    """A sniffed file. Small and picklable, since it travels to executors."""

    @property
    def names(self) -> tuple[str, ...]:
        """The columns. Where the file does not name them, their positions."""

    def spans(self, size: int, split_bytes: int) -> list[Span]: ...

    def count(self, span: Span) -> int: ...

    def read(self, span: Span, positions: Sequence[int], lines_before: int) -> Iterator[Rows]: ...

    def facts(self) -> dict[str, object]:
        """How the file is read, in the words of the settings."""


def numbered(width: int) -> tuple[str, ...]:
    return tuple(map(str, range(width)))


def limit_columns(url: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{url}: has {count:,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            "Input needs one row a line. If a line is a node and its neighbours, set format: adjacency."
        )


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns called `name`: exactly, or else ignoring case."""
    exact = [position for position, known in enumerate(names) if known == name]
    return exact or [position for position, known in enumerate(names) if known.casefold() == name.casefold()]


def shorten(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
