"""How an input file is read. Each setting replaces one of the reader's guesses."""

import codecs
import os
import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from graphmill.config.base import Section
from graphmill.config.conditions import Where
from graphmill.config.dates import TimeZone

EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
SEPARATOR_NAMES = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

FileFormat = Literal[
    "auto",
    "csv",
    "lines",
    "adjacency",
    "jsonl",
    "parquet",
    "orc",
    "euler_edges",
    "euler_nodes",
    "graph4rec_nodes",
    "paddlerec",
    "paddlerec_items",
]


def as_column(text: str) -> int | str:
    """Where a column can only be given as text, digits are its position."""
    return int(text) if text.isdecimal() else text


def as_url(path: str) -> str:
    """A path that was given on the command line or in Python, as it can be used from anywhere."""
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


class FileOptions(Section):
    #: The file format. `csv` is any delimited text, and `lines` reads each line as one cell.
    format: FileFormat = "auto"
    header: Literal["auto"] | bool = "auto"  #: Whether the first row names the columns.
    #: `tab`, `comma`, `semicolon`, `pipe`, `space` (any run of spaces and tabs), or the characters themselves.
    separator: str = "auto"
    #: Any encoding that Python knows. `auto` is UTF-8, UTF-16 or UTF-32. A byte-order mark overrides the setting.
    encoding: str = "auto"
    #: `true` reads every closed pair of double quotes as one cell. `false` makes `"` an ordinary character.
    quotes: Literal["auto"] | bool = "auto"
    #: The number of lines above the header, or above the data if there is no header.
    skip_rows: Literal["auto"] | Annotated[int, Field(ge=0, le=1_000_000_000)] = "auto"
    decimal: Literal["auto", ".", ","] = "auto"  #: The decimal mark in weights.
    #: A `strptime` pattern, or an epoch unit: `seconds`, `milliseconds`, `microseconds` or `nanoseconds`.
    time_format: str = "auto"
    timezone: TimeZone = "UTC"  #: The IANA time zone of times that do not name one.
    #: Read only the rows that meet a condition in each of these columns, as in `{event: buy, stars: {min: 4}}`.
    where: Where = {}

    def is_bag(self, column: str) -> bool:
        """Whether the column's text has several values in a cell."""
        return column.casefold() in (str(each).casefold() for each in getattr(self, "bags", ()))

    @property
    def where_columns(self) -> dict[str, int | str]:
        """The column of each condition, under the key that names it in messages."""
        return {f"where.{key}": as_column(key) for key in self.where}

    @field_validator("separator")
    @classmethod
    def _spell_out_separator(cls, value: str) -> str:
        value = SEPARATOR_NAMES.get(value, value).replace("\\t", "\t")
        if not value or set(value) & set('"\r\n') or (value.isalpha() and value != "auto"):
            raise ValueError(f"give the characters between cells, or one of {', '.join(SEPARATOR_NAMES)}")
        return value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        if value == "auto":
            return value
        try:
            "a".encode(value)
        except (LookupError, ValueError):
            raise ValueError("give a text encoding that Python knows, such as gb18030 or cp1252") from None
        return codecs.lookup(value).name

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, value: str) -> str:
        if value == "auto" or value in EPOCH_UNITS:
            return value
        if "%" not in value:
            raise ValueError(f'give a pattern such as "%d/%m/%Y %H:%M", or one of {", ".join(EPOCH_UNITS)}')
        try:
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(value), value)
        except re.error:
            raise ValueError("give each field once: %m is the month, and %M the minute") from None
        return value
