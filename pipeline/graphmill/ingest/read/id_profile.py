"""The forms that a column's text IDs take, and the findings where those show that the IDs were mangled or misread."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.errors import printable
from graphmill.ingest.findings import Finding
from graphmill.ingest.read.integers import is_rounded, parse_floats
from graphmill.ingest.read.table import shorten
from graphmill.runtime.arrays import Array

FormName = Literal["number", "padded", "float", "rounded", "dotted", "code", "word", "list", "placeholder", "wrapped"]

_SPELLINGS: tuple[FormName, ...] = ("number", "padded", "float")  # 7, 007 and 7.0
_EXAMPLES = 50
_NO_ID = r"null|nil|none|nan|n/a|undefined|unknown|missing|deleted|not set|guest|anonymous|object object|\\N|游客|未知"
_PLACEHOLDER = rf"(?i)^([(<#\[]?({_NO_ID})([ _]?user)?[)>\]]?|<?NA>?|n\.a\.|[-?]|#[A-Z/0]+[!?])$"
_CODE = r"""^[^\d.+\s,;:|'"()\[\]{}\x02]*\d[^.+\s,;:|'"()\[\]{}\x02]*$"""
_NO_CODE = re.compile(r"\D*|[\d.,]*")
_NIL_UUID = "00000000-0000-0000-0000-000000000000"  # the advertising ID of everyone who opts out
_LIST = r"^\S*\d\S*[\s,;|]+\S*\d"
# Python's repr, Excel's two ways to keep digits as text, a list, a section's title, Hive's array, a piece, 12,001, 7,0.
_WRAPPED = (
    r"""^[bu=]?('[^']*'|"[^"]*")$|^'\d+$|^\[.*,.*\]$|^\*[a-zA-Z]+$|\x02|^[(\[{]+['"]?[\w-]+['"]?[,:]?$"""
    r"""|^['"]?[\w-]+['"]?[)\]}]+[,;]?$|^\w*\d[,;:]$|^\d{1,3}([,'\x{a0}\x{202f}]\d{3})+$|^\d+,0+$"""
)
_TOTAL = re.compile(r"(?i)\b((sub)?total|sum|summe|gesamt|count|rows)\b|[合总]计")


class IdExample(BaseModel):
    value: str
    file: str
    line: int | None  # a query's rows have none

    def __str__(self) -> str:
        return f'"{printable(shorten(self.value))}" ({self.file}{f" line {self.line}" if self.line else ""})'


class IdProfile(BaseModel):
    """Small whatever the column's size, so that tasks can each make one and the driver can merge them."""

    counts: Counter[FormName] = Counter()
    # The first distinct IDs of each form. Of numbers, the smallest, so that two spellings can be compared.
    samples: dict[FormName, list[IdExample]] = {}
    ends: dict[str, list[IdExample]] = {}  # by file: its first ID and its last

    def add(self, ids: pa.Array, file: str, lines: pa.Array) -> None:
        def examples(rows: Iterable[int]) -> list[IdExample]:
            return [IdExample(value=ids[row].as_py()[:200], file=file, line=lines[row].as_py()) for row in rows]

        for name, rows in _by_form(ids):
            self.counts[name] += len(rows)
            self._keep(name, examples(self._new_examples(name, ids, rows)))
        if len(ids) and not ids.null_count and not lines.null_count:
            self._keep_ends(file, examples([0, len(ids) - 1]))

    def merge(self, other: Self) -> None:
        self.counts.update(other.counts)
        for name, examples in other.samples.items():
            self._keep(name, examples)
        for file, ends in other.ends.items():
            self._keep_ends(file, ends)

    def rows(self, *names: FormName) -> int:
        """The rows of these forms, or of all."""
        return sum(self.counts[name] for name in names or self.counts)

    def examples(self, *names: FormName) -> list[IdExample]:
        """Those of these forms, or of all. Where a form has few IDs, these are all of them."""
        return [each for name in names or self.samples for each in self.samples.get(name, [])]

    def values(self, *names: FormName) -> list[str]:
        return [each.value for each in self.examples(*names)]

    @property
    def is_free_text(self) -> bool:
        """Among words or versions, `7.0` is a name like any other, and no tool has read the column as numbers."""
        words = self.rows("word") if len(self.values("word")) > 2 else 0
        return words + self.rows("dotted") >= self.rows() / 10

    @property
    def only_numbers(self) -> bool:
        return 0 < self.rows(*_SPELLINGS) == self.rows() - self.rows("placeholder", "wrapped")

    def findings(self, column: str) -> Iterator[Finding]:
        total = self.rows()

        def found(name: FormName, what: str) -> str:
            shown = ", ".join(map(str, self.examples(name)[:3]))
            return f"{column}: {self.rows(name):,} of {total:,} IDs {what}: {shown}."

        if self.rows("rounded") and not self.is_free_text:
            fault = found("rounded", "have lost digits as floats, so that different IDs may have become one")
            yield Finding("damaged_ids", f"{fault} Export the column again as text, and not through a spreadsheet.")
        if self.rows("wrapped") > (0 if self.only_numbers else total / (20 if self.is_free_text else 100)):
            fault = found("wrapped", "hold the quotes, brackets or punctuation of another notation")
            yield Finding("damaged_ids", f"{fault} Export one plain ID a cell.")
        if self._has_placeholders():
            fault = found("placeholder", "seem to stand for a missing one, and would be taken for one user or item")
            yield Finding("placeholder_ids", f"{fault} Export an empty cell where there is no ID.")
        # A key made of two or three parts has as many in every row.
        parts = {len(re.split(r"[\s,;|]+", value)) for value in self.values()}
        if self.rows("list") > total / 4 and parts not in ({2}, {3}):
            yield Finding(
                "unclear_columns",
                f"{found('list', 'look like several IDs')} Set format: adjacency for a node and its neighbours, "
                "format: paddlerec for PaddleRec's examples, or separator if the columns were not told apart.",
            )

    def lone_ends(self) -> Iterator[IdExample]:
        """The first and last IDs of files, if they are the column's only words or its only numbers."""
        ends = {(end.file, end.line): end for ends in self.ends.values() for end in ends}
        for names in (("word",), _SPELLINGS):
            values = self.values(*names)
            alike = [end for end in ends.values() if end.value in values]
            if len(alike) == self.rows(*names) <= self.rows() / 4:
                yield from alike

    def beside(self, other: IdExample) -> str:
        """This column's ID in the first or last row that `other` is from."""
        return next((end.value for end in self.ends.get(other.file, []) if end.line == other.line), "")

    def two_spellings(self, *others: FormName) -> tuple[IdExample, IdExample] | None:
        """A number that is written plainly, and also in one of the other forms."""
        if self.is_free_text:
            return None
        plain = {Decimal(each.value): each for each in self.examples("number")}
        twins = (each for each in self.examples(*others) if Decimal(each.value) in plain)
        return next(((each, plain[Decimal(each.value)]) for each in twins), None)

    def floats_beside_integers(self) -> tuple[IdExample, IdExample] | None:
        """Whatever their values: a column is written in one way, unless a tool has changed some of its rows."""
        floats, integers = self.examples("float"), self.examples("number", "padded")
        return (floats[0], integers[0]) if floats and integers and not self.is_free_text else None

    def _has_placeholders(self) -> bool:
        """A user may be called `null`, but then has a small share of the rows. `NA` is also a country."""
        words = self.values("placeholder")
        if words == ["NA"] and any(re.fullmatch(r"[A-Z]{2,4}", word) for word in self.values("word")):
            return False
        return self.rows("placeholder") > (0 if self.only_numbers else len(words) * (1 + self.rows() / 100))

    def _new_examples(self, name: FormName, ids: pa.Array, rows: Array) -> Array:
        """Those of the rows, which all have one form, that may become examples."""
        known = self.values(name)
        is_full = len(known) == _EXAMPLES
        if name not in _SPELLINGS:
            values = ids.take(rows[:0] if is_full else rows)
            return rows[np.asarray(pc.index_in(values.unique()[:_EXAMPLES], values), np.intp)]
        if name == "number" and is_full:  # a number with more digits is larger
            rows = rows[np.asarray(pc.binary_length(ids).fill_null(0))[rows] <= len(known[-1])]
        numbers = ids.take(rows).cast(pa.float64()).to_numpy()
        small = np.flatnonzero(numbers <= (float(known[-1]) if is_full else np.inf))
        return rows[small[np.unique(numbers[small], return_index=True)[1][:_EXAMPLES]]]

    def _keep(self, name: FormName, examples: list[IdExample]) -> None:
        known = set(self.values(name))
        kept = self.examples(name) + [each for each in examples if each.value not in known]
        if name in _SPELLINGS:
            kept.sort(key=lambda each: float(each.value))
        self.samples[name] = kept[:_EXAMPLES]

    def _keep_ends(self, file: str, ends: list[IdExample]) -> None:
        ends = sorted([*self.ends.get(file, []), *ends], key=lambda example: example.line or 0)
        self.ends[file] = [ends[0], ends[-1]]


def odd_rows(src: IdProfile, *others: IdProfile) -> list[Finding]:
    """A header or a total starts with a word or a count. A row with a code such as `u17` in it is no such thing."""
    lone = [end for column in others for end in column.lone_ends() if not re.search(r"\d", src.beside(end))]
    ends = {(end.file, end.line): end for end in (*lone, *src.lone_ends())}.values()
    return [_odd_row(end) for end in ends if all(_NO_CODE.fullmatch(each.beside(end)) for each in (src, *others))]


def odd_listed_rows(ids: IdProfile) -> list[Finding]:
    """A sorted catalogue may well end with its only word, such as `POST`, or start with it below its header."""
    return [_odd_row(end) for end in ids.lone_ends() if end.line == 1 or _TOTAL.search(end.value)]


def _odd_row(end: IdExample) -> Finding:
    return Finding(
        "odd_row",
        f"{end} is unlike every other ID of its column, so its row may be a header, a count or a total. "
        "Remove the row. At the top of a file, header: true or skip_rows leaves it out.",
    )


def _by_form(ids: pa.Array) -> Iterator[tuple[FormName, Array]]:
    """The rows of each form. Each test sees only what those before it have left, so the common forms come first."""

    def like(pattern: str) -> Callable[[pa.Array], pa.Array]:
        return partial(pc.match_substring_regex, pattern=pattern)

    tests: list[tuple[FormName, Callable[[pa.Array], pa.Array]]] = [
        ("number", lambda values: pc.and_not(pc.ascii_is_decimal(values), pc.starts_with(values, "0"))),
        ("placeholder", lambda values: pc.equal(values, _NIL_UUID)),
        ("number", lambda values: pc.equal(values, "0")),
        ("padded", pc.ascii_is_decimal),
        ("code", like(_CODE)),
        ("placeholder", like(_PLACEHOLDER)),
        ("wrapped", like(_WRAPPED)),
        ("word", like(r"^\D*$")),
        ("float", lambda values: parse_floats(values).is_valid()),
        ("rounded", is_rounded),
        ("dotted", like(r"^\d+(\.\d+)+$")),
        ("list", like(_LIST)),
        ("code", pc.is_valid),
    ]
    rows = np.flatnonzero(ids.is_valid()) if ids.null_count else np.arange(len(ids))
    for name, test in tests:
        if not len(rows):
            return
        passed = test(ids if len(rows) == len(ids) else ids.take(rows))
        if passed.true_count == len(rows):
            yield name, rows
            return
        if passed.true_count:
            mask = np.asarray(passed)
            yield name, rows[mask]
            rows = rows[~mask]
