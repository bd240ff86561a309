"""The forms that a column's text IDs take, and a warning for each sign that some were mangled or misread."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.errors import printable
from graphmill.ingest.read.integers import is_rounded, parse_floats
from graphmill.ingest.read.table import shorten

FormName = Literal["number", "code", "word", "list", "float", "rounded", "placeholder", "wrapped"]

_EXAMPLES = 12
_SHOWN = 3
_PLACEHOLDER = r"(?i)^[(<#]?(null|nil|none|nan|n/a|undefined|not set|\\N)[)>]?$|^<?NA>?$|^#[A-Z/0]+[!?]$"
_CODE = r"""^[^\d.+\s,;|'"()\[\]\x02]*\d[^.+\s,;|'"()\[\]\x02]*$"""
_NIL_UUID = "00000000-0000-0000-0000-000000000000"  # the advertising ID of everyone who opts out
_LIST = r"^\S*\d\S*[\s,;|]+\S*\d|\x02"  # Hive joins an array's items with control-B
# Python's repr of a string or of half a pair, and Excel's two ways to keep digits as text.
_WRAPPED = r"""^[bu=]?('[^']*'|"[^"]*")$|^'\d+$|^[(\[]['"]?[\w-]+['"]?$|^['"]?[\w-]+['"]?[)\]]$"""
_LOOKS = {"number": "digits alone", "code": "digits with other characters", "word": "text without digits"}


class IdExample(BaseModel):
    value: str
    file: str
    line: int | None  # a query's rows have none

    def __str__(self) -> str:
        return f'"{printable(shorten(self.value))}" ({self.file}{f" line {self.line}" if self.line else ""})'


class Form(BaseModel):
    rows: int = 0
    examples: dict[str, IdExample] = {}  # the first few distinct IDs

    def shown(self) -> str:
        return ", ".join(map(str, list(self.examples.values())[:_SHOWN]))


class IdProfile(BaseModel):
    """Small whatever the column's size, so that tasks can each make one and the driver can merge them."""

    forms: dict[FormName, Form] = {}
    padded: IdExample | None = None  # the shortest number with a leading zero
    bare: IdExample | None = None  # and the shortest without

    def add(self, ids: pa.Array, file: str, lines: pa.Array) -> None:
        for name, rows in _by_form(ids):
            form = self.forms.setdefault(name, Form())
            form.rows += len(rows)
            if name == "number":
                self._measure(ids.take(rows), file, lines.take(rows))
            if len(form.examples) < _EXAMPLES:
                values = ids.take(rows)
                for value in values.unique()[:_EXAMPLES]:
                    line = lines[int(rows[pc.index(values, value).as_py()])].as_py()
                    _keep(form, IdExample(value=value.as_py()[:200], file=file, line=line))

    def _measure(self, numbers: pa.Array, file: str, lines: pa.Array) -> None:
        lengths = pc.binary_length(numbers)
        is_padded = pc.and_(pc.starts_with(numbers, "0"), pc.greater(lengths, 1))
        for name, chosen in (("padded", is_padded), ("bare", pc.invert(is_padded))):
            own = pc.if_else(chosen, lengths, None)
            if (at := pc.index(own, pc.min(own)).as_py()) >= 0:
                example = IdExample(value=numbers[at].as_py()[:200], file=file, line=lines[at].as_py())
                setattr(self, name, _shorter(getattr(self, name), example))

    def lost_zeros(self, column: str, as_integers: str) -> Iterator[str]:
        if self.padded and self.bare and len(self.bare.value) < len(self.padded.value):
            yield (
                f"{column}: {self.padded} has leading zeros, and the shorter {self.bare} may have lost them. As text, "
                f'"07" and "7" are two IDs. Export both as text{f", or set {as_integers}" if as_integers else ""}.'
            )

    def merge(self, other: Self) -> None:
        self.padded, self.bare = _shorter(self.padded, other.padded), _shorter(self.bare, other.bare)
        for name, other_form in other.forms.items():
            form = self.forms.setdefault(name, Form())
            form.rows += other_form.rows
            for example in other_form.examples.values():
                _keep(form, example)

    def warnings(self, column: str, as_integers: str) -> Iterator[str]:
        """`as_integers` is the setting that makes the column's IDs integers, if there is one."""
        total = sum(form.rows for form in self.forms.values())

        def found(form: Form, what: str) -> str:
            return f"{column}: {form.rows:,} of {total:,} IDs {what}: {form.shown()}."

        if form := self.forms.get("float"):
            written = next(iter(form.examples))
            plain = parse_floats(pa.array([written]))[0]
            yield (
                f'{found(form, "are whole numbers written as floats")} As text, "{written}" and "{plain}" are two '
                f"IDs. Export the column as integers{f', or set {as_integers} to join them' if as_integers else ''}."
            )
        if form := self.forms.get("rounded"):
            yield (
                f"{found(form, 'have lost digits as floats, so that different IDs may have become one')} "
                "Export the column again as text, without passing it through a spreadsheet."
            )
        if form := self.forms.get("placeholder"):
            yield (
                f"{found(form, 'seem to stand for a missing one')} All rows with such a word are taken to have the "
                "same ID. If it is missing, export an empty cell."
            )
        if form := self.forms.get("wrapped"):
            yield (
                f"{found(form, 'have quotes or brackets round them, which were read as part of the ID')} "
                "Export the plain values."
            )
        yield from self.lost_zeros(column, as_integers)
        if (form := self.forms.get("list")) and form.rows >= total / 4:
            yield (
                f"{found(form, 'look like several IDs, and were each read as one')} If a line is a node and its "
                "neighbours, set format: adjacency. If the columns were not told apart, set separator."
            )
        for usual, form in self._outliers(total):
            yield (
                f"{found(form, f'are unlike the rest, which are {_LOOKS[usual]}')} If such a line is a header or a "
                "count, set header: true or skip_rows. Otherwise check the job that wrote it."
            )

    def _outliers(self, total: int) -> Iterator[tuple[str, Form]]:
        """A form is odd if it has few rows beside the usual one, or few distinct IDs."""
        plain = {name: form for name, form in self.forms.items() if name in _LOOKS or name == "list"}
        ranked = sorted(plain, key=lambda name: (len(plain[name].examples), plain[name].rows), reverse=True)
        if not ranked or (usual := ranked[0]) == "list":
            return
        for name in ranked[1:]:
            form = plain[name]
            distinct = len(form.examples)
            rare = form.rows <= total / 100 or (distinct <= _SHOWN and 2 * distinct <= len(plain[usual].examples))
            # A digit in a name, or a hash that happens to have no letter, means nothing.
            by_chance = (usual == "word" and name != "number") or _are_hashes([*form.examples, *plain[usual].examples])
            if rare and not by_chance and not (name == "list" and form.rows >= total / 4):
                yield usual, form


def _keep(form: Form, example: IdExample) -> None:
    if len(form.examples) < _EXAMPLES:
        form.examples.setdefault(example.value, example)


def _shorter(*examples: IdExample | None) -> IdExample | None:
    return min(filter(None, examples), key=lambda example: len(example.value), default=None)


def _are_hashes(values: list[str]) -> bool:
    return len(set(map(len, values))) == 1 and all(re.fullmatch(r"[0-9a-fA-F]{6,}", value) for value in values)


def _by_form(ids: pa.Array) -> Iterator[tuple[FormName, np.ndarray]]:
    """The rows of each form. Each test sees only what the cheaper ones before it have left."""

    def divide(rows: np.ndarray, test: Callable[[pa.Array], pa.Array]) -> tuple[np.ndarray, np.ndarray]:
        passed = test(ids if len(rows) == len(ids) else ids.take(rows)).to_numpy(zero_copy_only=False)
        return rows[passed], rows[~passed]

    def like(pattern: str) -> Callable[[pa.Array], pa.Array]:
        return partial(pc.match_substring_regex, pattern=pattern)

    rows = pc.indices_nonzero(ids.is_valid()).to_numpy()
    numbers, rows = divide(rows, pc.ascii_is_decimal)
    nils, rows = divide(rows, lambda values: pc.equal(values, _NIL_UUID))
    codes, rows = divide(rows, like(_CODE))
    placeholders, rows = divide(rows, like(_PLACEHOLDER))
    wrapped, rows = divide(rows, like(_WRAPPED))
    rows, words = divide(rows, like(r"\d|\x02"))
    floats, rows = divide(rows, lambda values: parse_floats(values).is_valid())
    rounded, rows = divide(rows, is_rounded)
    lists, rows = divide(rows, like(_LIST))
    forms: dict[FormName, np.ndarray] = {
        "number": numbers,
        "code": np.sort(np.concatenate([codes, rows]), kind="stable"),
        "word": words,
        "list": lists,
        "float": floats,
        "rounded": rounded,
        "placeholder": np.sort(np.concatenate([placeholders, nils])),
        "wrapped": wrapped,
    }
    return ((name, rows) for name, rows in forms.items() if len(rows))
