"""Times as microseconds since the epoch. A value that is no time becomes null."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.files import EPOCH_UNITS
from graphmill.errors import InputError

# As seconds 1e11 is in the year 5138, and as milliseconds in 1973. Likewise for the finer units.
_UNIT_BOUNDS = (10**11, 10**14, 10**17)
_LAST_MICROSECOND = 253_402_300_800 * 10**6  # the end of the year 9999
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?%s)%s$"
_ISO_LOCAL, _ISO_ZONED = _ISO % ("", "?"), _ISO % (r"(Z|[-+]\d\d(:?\d\d)?)", "")
_DAY = r"(199|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT = {"%Y%m%d": _DAY, "%Y%m%d%H%M%S": _DAY + r"[0-2]\d[0-5]\d[0-5]\d"}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
_CLOCK = re.compile(r"[T ,]*+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)?\s*+([AP]M)?\s*+(Z|UTC|GMT|[-+][\d:]+)?", re.I)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_MONTH_NAMED = [
    re.compile(rf"(?:[a-z]+, )?{date},?[-/ ](?P<year>\d{{4}}):?(?P<rest>.*)", re.I)
    for date in (rf"(?P<day>\d\d?)[-/ ]{_MONTH}", rf"{_MONTH} (?P<day>\d\d?)")
]


class AmbiguousDateError(Exception):
    pass


@dataclass(frozen=True)
class TimeReader:
    format: str
    timezone: str
    day_first: bool | None = None

    def with_inferred_format(self, head: pa.Array) -> "TimeReader":
        """Make the guesses that take more than one value, once for the whole file."""
        if self.format != "auto" or pa.types.is_temporal(head.type):
            return self
        texts = [text.strip() for text in head.cast(pa.string()).to_pylist() if text]
        for pattern, digits in _COMPACT.items():
            if texts and sum(bool(re.fullmatch(digits, text)) for text in texts) > 0.9 * len(texts):
                return replace(self, format=pattern)
        dates = [match for text in texts if (match := _YEAR_LAST.match(text))]
        day_first, month_first = (any(12 < int(date[part]) <= 31 for date in dates) for part in (1, 3))
        return self if day_first == month_first else replace(self, day_first=day_first)

    def read(self, values: pa.Array, url: str, lines: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            zone = getattr(values.type, "tz", None)
            times = values.cast(pa.timestamp("us", zone), safe=False)
            return times.cast(pa.int64()) if zone else self._from_local(times)
        if pa.types.is_floating(values.type):
            values = pa.array(np.char.mod("%.6f", values.to_numpy(zero_copy_only=False).astype(float)))
            values = pc.replace_substring_regex(values, r"\.0+$", "")
        texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
        if self.format in EPOCH_UNITS:
            return self._from_numbers(texts)

        times = pa.nulls(len(texts), pa.int64())
        for step in (self._from_numbers, self._from_iso) if self.format == "auto" else ():
            times = pc.coalesce(times, step(texts))
            texts = pc.if_else(times.is_null(), texts, None)
            if texts.null_count == len(texts):
                return times
        distinct = texts.dictionary_encode()
        try:
            parsed = self._from_datetimes([self._parse(text) for text in distinct.dictionary.to_pylist()])
        except AmbiguousDateError as error:
            text = error.args[0]
            day_first, month_first = _pattern(text, "%d", "%m"), _pattern(text, "%m", "%d")
            raise InputError(
                f'{url} line {lines[pc.index(texts, text).as_py()]}: "{text}" may have the day or the month '
                f'first.\nSet time_format to "{day_first}" or "{month_first}".'
            ) from None
        return pc.coalesce(times, parsed.take(distinct.indices))

    def _from_numbers(self, texts: pa.Array) -> pa.Array:
        digits = pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 19))
        if pc.all(digits).as_py():
            whole, fraction = texts.cast(pa.int64()), np.zeros(len(texts), np.int64)
        else:
            parts = pc.extract_regex(texts, r"^(?P<whole>-?[1-8]?\d{1,18})(?:[.,](?P<fraction>\d{0,6})\d*)?$")
            whole = pc.struct_field(parts, "whole").cast(pa.int64())
            millionths = pc.ascii_rpad(pc.struct_field(parts, "fraction"), 6, "0").cast(pa.int64())
            signed = pc.if_else(pc.starts_with(texts, "-"), pc.negate(millionths), millionths)
            fraction = signed.fill_null(0).to_numpy()
        numbers = whole.fill_null(0).to_numpy()
        if self.format == "auto":
            units = np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), side="right")
        else:
            units = np.full(len(numbers), EPOCH_UNITS.index(self.format))
        scale = np.array([10**6, 10**3, 1, 1])[units]
        numbers = np.where(units == 3, numbers // 1000, numbers)
        bad = whole.is_null().to_numpy(zero_copy_only=False) | (np.abs(numbers) >= _LAST_MICROSECOND // scale)
        return pa.array(numbers * scale + np.where(units < 2, fraction * scale // 10**6, 0), mask=bad)

    def _from_iso(self, texts: pa.Array) -> pa.Array:
        local, zoned = (
            pc.if_else(pc.match_substring_regex(texts, shape), texts, None) for shape in (_ISO_LOCAL, _ISO_ZONED)
        )
        try:
            instants = zoned.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
            return pc.coalesce(instants, self._from_local(local.cast(pa.timestamp("us"))))
        except pa.ArrowInvalid:
            # One 30 February fails the whole cast, so Python takes this batch value by value.
            return pa.nulls(len(texts), pa.int64())

    def _from_datetimes(self, times: Sequence[datetime | None]) -> pa.Array:
        epoch, tick = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
        instants = [(time - epoch) // tick if time and time.tzinfo else None for time in times]
        local = pa.array([None if time and time.tzinfo else time for time in times], pa.timestamp("us"))
        return pc.coalesce(pa.array(instants, pa.int64()), self._from_local(local))

    def _from_local(self, times: pa.Array) -> pa.Array:
        if self.timezone != "UTC":
            times = pc.assume_timezone(times, self.timezone, ambiguous="earliest", nonexistent="latest")
        return times.cast(pa.int64())

    def _parse(self, text: str) -> datetime | None:
        with suppress(ValueError):
            if self.format != "auto":
                return datetime.strptime(text, self.format)
            if match := _YEAR_FIRST.fullmatch(text):
                return _on_day(int(match[1]), int(match[2]), int(match[3]), match[4])
            if match := _YEAR_LAST.fullmatch(text):
                return self._parse_year_last(match)
            for shape in _MONTH_NAMED:
                if match := shape.fullmatch(text):
                    month = _MONTHS.index(match["month"].lower()) + 1
                    return _on_day(int(match["year"]), month, int(match["day"]), match["rest"])
            return datetime.fromisoformat(text)
        return None

    def _parse_year_last(self, match: re.Match[str]) -> datetime:
        left, right, year = int(match[1]), int(match[3]), int(match[4])
        day_first = self.day_first
        if day_first is None:
            # No country writes the month first with dots.
            if match[2] != "." and left != right and 0 < min(left, right) <= max(left, right) <= 12:
                raise AmbiguousDateError(match[0])
            day_first = match[2] == "." or left > 12
        if len(match[4]) == 2:
            year = datetime.strptime(match[4], "%y").year
        day, month = (left, right) if day_first else (right, left)
        return _on_day(year, month, day, match[5])


def _on_day(year: int, month: int, day: int, rest: str) -> datetime:
    if not rest:
        return datetime(year, month, day)
    clock = _CLOCK.fullmatch(rest)
    if not clock or (clock[3] and int(clock[1]) > 12):
        raise ValueError(rest)
    hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "PM") if clock[3] else int(clock[1])
    zone = "Z" if (clock[4] or "").isalpha() else clock[4] or ""
    return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}{clock[2] or ':00'}{zone}")


def _pattern(text: str, left: str, right: str) -> str:
    """Return the time_format that reads `text` with its first two numbers as `left` and `right`."""
    half_days = re.search(r"[AP]M", text, re.I)
    year = "%Y" if re.match(r"\d+\D\d+\D\d{4}", text) else "%y"
    fields = iter([left, right, year, "%I" if half_days else "%H", "%M", "%S", "%f"])
    zoned = re.sub(r"(:\d+ ?)(Z|[-+]\d\d:?\d\d)$", r"\1%z", text)
    return re.sub(r"[AaPp][Mm]", "%p", re.sub(r"\d+", lambda digits: next(fields, digits[0]), zoned))
