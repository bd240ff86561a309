"""The values in cells, as rules compare them: whatever their letter case, spacing or Unicode form."""

import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array

TRUE, FALSE = "1", "0"  # as keys
SEPARATORS = "|;,"  # between a cell's values. A column has the first of these that occurs in it
_TRUTHS = {"true": TRUE, "yes": TRUE, "false": FALSE, "no": FALSE}
_INITIALS = {TRUE: {"t", "y"}, FALSE: {"f", "n"}}
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
_LISTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


def key_of(value: str) -> str:
    """The same text for all spellings of one value."""
    folded = _folded(value)
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(folded)) else _TRUTHS.get(folded, folded)


def keys_for(wanted: Iterable[str]) -> set[str]:
    """The keys that a rule's values match. A lone letter is true or false only to a rule that asks for one of those."""
    return {key for value in wanted for key in (key_of(value), *_INITIALS.get(_TRUTHS.get(_folded(value), ""), ()))}


def is_truth(value: str) -> bool:
    return _folded(value) in _TRUTHS


def outline_of(key: str) -> str:
    """The same text for values that differ only by accents, the breaks between words, or a plural's s."""
    letters = "".join(char for char in unicodedata.normalize("NFD", key) if not "\u0300" <= char <= "\u036f")
    joined = re.sub(r"(?<=[^\W\d])[ _-]+(?=\w)|(?<=\w)[ _-]+(?=[^\W\d])", "", letters)
    return joined.removesuffix("s") if len(joined) > 3 else joined


def _folded(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


class Values(NamedTuple):
    """All the values of a column, end to end."""

    texts: pa.Array
    rows: Array  # of each, ascending
    num_rows: int

    @classmethod
    def of(cls, cells: pa.Array) -> "Values":
        """From text, or from lists of text. An empty cell has none."""
        if pa.types.is_nested(cells.type):
            texts, rows = cells.flatten(), np.arange(len(cells)).repeat(pc.list_value_length(cells).fill_null(0))
        else:
            texts, rows = cells, np.arange(len(cells))
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(texts), "").fill_null(False).to_numpy(zero_copy_only=False)
        return cls(texts.filter(is_filled), rows[is_filled], len(cells))

    def keys(self) -> tuple[list[str], Array]:
        """The key of each distinct text, and each value's place among those."""
        encoded = self.texts.dictionary_encode()
        return list(map(key_of, encoded.dictionary.to_pylist())), encoded.indices.to_numpy()

    def spellings(self) -> dict[str, str]:
        """Each key, with one way in which the column spells it."""
        return {key_of(text): text for text in reversed(self.texts.unique().to_pylist())}

    def rows_with(self, chosen: Array) -> Array:
        """Whether each row has one of the chosen values."""
        return np.bincount(self.rows[chosen], minlength=self.num_rows) > 0

    def rows_matching(self, wanted: Iterable[str]) -> Array:
        """The empty text matches a cell with no value."""
        (keys, places), matching = self.keys(), keys_for(wanted)
        found = self.rows_with(np.array([key in matching for key in keys], bool)[places])
        return found | (np.bincount(self.rows, minlength=self.num_rows) == 0) if "" in matching else found


def split_cells(cells: pa.Array) -> pa.Array:
    """Text with several values in a cell, as lists."""
    encoded = cells.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    separator = next((each for each in SEPARATORS if any(each in text for text in texts)), SEPARATORS[0])
    return pa.array([split_cell(text, separator) for text in texts], pa.list_(pa.string())).take(encoded.indices)


def split_cell(text: str, separator: str) -> list[str]:
    """A cell in brackets is a list, as JSON, Python, Spark or Postgres writes it."""
    if not is_list(text):
        return [each.strip() for each in text.split(separator)]
    with suppress(ValueError, RecursionError):
        if isinstance(entries := json.loads(text), list):
            return [each if isinstance(each, str) else json.dumps(each) for each in entries if each is not None]
    return ["".join(groups) for groups in _LISTED.findall(text[1:-1])]


def is_list(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "{}")
