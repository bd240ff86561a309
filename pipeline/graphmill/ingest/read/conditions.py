"""Which cells meet a condition."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.conditions import Condition, Limits, named_values
from graphmill.config.files import FileOptions
from graphmill.ingest.read.cells import NUMBER
from graphmill.ingest.read.times import TimeReader
from graphmill.ingest.read.values import Values, key_of, keys_for, outline_of
from graphmill.ingest.read.weights import guess_decimal, normalise_weights
from graphmill.runtime.arrays import Array

_NO_VALUE = r"(?i)^(n/?a|nan|nat|null|none|-|\\N)$"
_UNIT = r"^\p{Sc}\s*|[\s\x{a0}]*(\p{Sc}|%)$"


class Verdicts(NamedTuple):
    """For each row."""

    met: Array
    unreadable: Array  # it fails a range because its value is no number or date


@dataclass(frozen=True)
class CellTest:
    """A condition, and how the file writes the column's numbers and times."""

    condition: Condition
    decimal: str
    times: TimeReader

    @classmethod
    def of(cls, condition: Condition, options: FileOptions, sample: pa.Array) -> "CellTest":
        """`sample` has the cells from which formats are guessed."""
        test = cls(condition, options.decimal, TimeReader(options.time_format, options.timezone))
        if not (isinstance(condition, Limits) and condition.bounds):
            return test
        texts = Values.of(sample).texts.unique()
        if isinstance(condition.bounds[0], str):
            return replace(test, times=test.times.with_inferred_format(texts))
        return replace(test, decimal=guess_decimal(_without_units(texts))) if test.decimal == "auto" else test

    def apply(self, cells: pa.Array, url: str, lines: pa.Array) -> Verdicts:
        """`cells` are text or lists of text. One value of a cell is enough to match, or to lie in a range."""
        values, condition, nowhere = Values.of(cells), self.condition, np.zeros(len(cells), bool)
        if not isinstance(condition, Limits):
            return Verdicts(values.rows_matching(condition), nowhere)
        is_left = ~values.rows_matching(condition.not_) if condition.not_ else ~nowhere
        if not (condition.bounds and len(values.rows)):
            return Verdicts(nowhere if condition.bounds else is_left, nowhere)
        read = self._times if isinstance(condition.bounds[0], str) else self._numbers
        numbers = read(values.texts, url, lines.take(values.rows)).to_numpy(zero_copy_only=False)
        low, high = self._limit(condition.min, -np.inf), self._limit(condition.max, np.inf)
        is_within = values.rows_with((numbers >= low) & (numbers <= high))
        is_empty = pc.match_substring_regex(values.texts, _NO_VALUE).to_numpy(zero_copy_only=False)
        return Verdicts(is_left & is_within, is_left & ~is_within & values.rows_with(np.isnan(numbers) & ~is_empty))

    def _numbers(self, texts: pa.Array, url: str, lines: pa.Array) -> pa.Array:
        plain = normalise_weights(_without_units(texts), self.decimal, url, lines, "number")
        return pc.if_else(pc.match_substring_regex(plain, NUMBER), pc.ascii_ltrim(plain, "+"), None).cast(pa.float64())

    def _times(self, texts: pa.Array, url: str, lines: pa.Array) -> pa.Array:
        """The file's `time_format` may be meant for another of its columns."""
        times = self.times.read(texts, url, lines)
        if times.null_count and self.times.format != "auto":
            others = pc.if_else(times.is_null(), texts, None)
            times = pc.coalesce(times, replace(self.times, format="auto").read(others, url, lines))
        return times

    def _limit(self, bound: float | str | None, unset: float) -> float:
        """A time is in microseconds, and in the file's time zone unless it names one."""
        if not isinstance(bound, str):
            return unset if bound is None else bound
        time, ends_day = dt.datetime.fromisoformat(bound), unset > 0 and len(bound) <= len("2026-03-01")
        if ends_day:
            time = time.replace(hour=23, minute=59, second=59, microsecond=999_999)
        reader = TimeReader("auto", self.times.timezone)
        return float(reader.read(pa.array([time.isoformat()]), "", pa.array([0]))[0].as_py())


def _without_units(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _UNIT, "")


class NearMiss(NamedTuple):
    wanted: str
    found: str
    has_match: bool  # the column also has the wanted value itself


def near_misses(condition: Condition, spellings: dict[str, str]) -> Iterator[NearMiss]:
    """The values among a column's `spellings` that look like one of the condition's, and match none."""
    wanted = named_values(condition)
    matching, by_outline = keys_for(wanted), {outline_of(key_of(value)): value for value in wanted}
    for key, spelling in spellings.items() if wanted else ():
        if key not in matching and (value := by_outline.get(outline_of(key))):
            yield NearMiss(value, spelling, key_of(value) in spellings)
