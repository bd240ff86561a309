"""How many rows a day or a table may have, given the days before it. Pure, so that real logs can be replayed."""

import datetime as dt
import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

HISTORY_DAYS = 56
_LAST_WEEKS = 4

_DEVIATIONS = 3.5  # an unsteady history allows this many standard deviations below the usual, on a log scale
_ASSUMED_DAYS = 3
# Until a Saturday or a Sunday has been seen, it may have this share of a weekday. A twentieth is still ordinary.
_UNSEEN_WEEKEND_SHARE = 1 / 45
_MOST_GROWTH = 10  # over the largest recent day, which leaves room for a sale


class _Tolerance(NamedTuple):
    share: float  # of the usual rows that is needed, where the history is steady
    deviation: float  # assumed of a few more days, since a short history shows little of its spread
    # Small counts vary by chance, by about as much at every size once their square root is taken. This much passes.
    root_margin: float


_DAY = _Tolerance(share=0.4, deviation=0.42, root_margin=6)  # clicks come in bursts
_TABLE = _Tolerance(share=0.6, deviation=0.2, root_margin=2)


class Size(NamedTuple):
    date: dt.date
    rows: int
    accepted: bool = False  # by hand


class Limits(NamedTuple):
    usual: int
    low: int
    high: int | None = None

    def allow(self, rows: int) -> bool:
        return self.low <= rows and (self.high is None or rows <= self.high)


def day_limits(history: Sequence[Size], date: dt.date, rows: int) -> Limits:
    """For one day of a log, which has `rows`. The history is oldest first, and not empty."""
    history = history[-HISTORY_DAYS:]
    usual, low = _lowest(history, date, _DAY, may_be_quiet=True)
    if rows == 0 and is_unseen_weekend(history, date):  # closed
        low = 0
    if not (weekdays := _weekdays(history)) or not any(each.rows for each in weekdays):
        return Limits(usual, low)  # nothing tells how busy a working day is
    largest = max(each.rows for each in history)
    return Limits(usual, low, round(_MOST_GROWTH * (math.sqrt(largest) + _DAY.root_margin / 2) ** 2))


def table_limits(history: Sequence[Size], date: dt.date, may_be_quiet: bool) -> Limits:
    """For an input that is read whole each day. One that `may_be_quiet` can follow the traffic of a weekend."""
    usual = Limits(*_lowest(history[-HISTORY_DAYS:], date, _TABLE, may_be_quiet))
    # A range that has been shrinking is already below its usual size, so the last working day's size counts too.
    latest = [window_limits(each.rows) for each in _weekdays(history)[-1:]]
    return min([usual, *latest], key=lambda each: each.low)


def fixed_limits(history: Sequence[Size], rows: int, change: float) -> Limits:
    """Within `change` of the last week's median, or of its last accepted day, which may be the new normal."""
    week = history[-7:]
    median = statistics.median_high([each.rows for each in week if not each.accepted] or [each.rows for each in week])
    accepted = [each.rows for each in week if each.accepted]
    usual = min([median, *accepted[-1:]], key=lambda each: abs(rows - each) / max(each, 1))
    return Limits(usual, max(math.ceil(usual * (1 - change)), 0), math.floor(usual * (1 + change)))


def window_limits(expected: int) -> Limits:
    """For days that are read again, and should have the rows that they had."""
    return Limits(expected, _lower_limit(expected, _TABLE.share, _TABLE.root_margin))


def is_unseen_weekend(history: Sequence[Size], date: dt.date) -> bool:
    return _is_weekend(date) and not _same_weekdays(history, date)


def _lowest(history: Sequence[Size], date: dt.date, tolerance: _Tolerance, may_be_quiet: bool) -> tuple[int, int]:
    """The usual rows, and the fewest that pass. An accepted day may be an exception, or the start of a new level."""
    margin = tolerance.root_margin
    share = min(tolerance.share, math.exp(-_DEVIATIONS * _deviation(history, tolerance.deviation)))
    accepted = [number for number, each in enumerate(history) if each.accepted]
    levels = [history]
    if accepted and not _has_returned(history[: accepted[-1]], since := history[accepted[-1] :]):
        levels.append(since)
    found = []
    for level in levels:
        usual, unseen = _usual(level, date), may_be_quiet and is_unseen_weekend(level, date)
        found.append((usual, _lower_limit(usual, min(share, _UNSEEN_WEEKEND_SHARE) if unseen else share, margin)))
    return min(found, key=lambda each: each[1])


def _has_returned(before: Sequence[Size], since: Sequence[Size]) -> bool:
    """Whether a weekday after the accepted one was nearly as large as those before it."""
    return bool(before) and any(each.rows >= 0.7 * _usual(before, each.date) for each in _weekdays(since[1:]))


def _usual(history: Sequence[Size], date: dt.date) -> int:
    """On the low side, so that the end of a sale is no fault."""
    same, weekdays = _same_weekdays(history, date), _weekdays(history)
    candidates = [statistics.median_low(each.rows for each in days) for days in (same, same[-_LAST_WEEKS:]) if days]
    if len(same) < 2 or (weekdays and not _is_weekend(date)):  # a single Saturday may have been a sale's
        rows = sorted(each.rows for each in weekdays or history)
        candidates.append(rows[len(rows) // 3])
    return min(candidates)


def _deviation(history: Sequence[Size], assumed: float) -> float:
    """Of the logarithm of a weekday's rows. Steps from day to day show it, or from week to week if weekdays differ."""
    logs = {each.date: math.log(each.rows + 1) for each in _weekdays(history) if not each.accepted}
    daily = [abs(after - before) for before, after in pairwise(logs.values())]
    weekly = [abs(logs[date] - logs[before]) for date in logs if (before := date - dt.timedelta(7)) in logs]
    return min(_deviation_of(steps, assumed) for steps in ([daily, weekly] if len(weekly) >= 5 else [daily]))


def _deviation_of(steps: list[float], assumed: float) -> float:
    # Of normal values, three steps in four are within 1.63 standard deviations.
    seen = sorted(steps)[len(steps) * 3 // 4] / 1.63 if steps else 0
    return (len(steps) * seen + _ASSUMED_DAYS * assumed) / (len(steps) + _ASSUMED_DAYS)


def _lower_limit(usual: int, share: float, margin: float) -> int:
    return math.floor(min(usual * share, max(math.sqrt(usual) - margin, 0) ** 2))


def _same_weekdays(history: Sequence[Size], date: dt.date) -> list[Size]:
    return [each for each in history if each.date.weekday() == date.weekday()]


def _weekdays(history: Sequence[Size]) -> list[Size]:
    return [each for each in history if not _is_weekend(each.date)]


def _is_weekend(date: dt.date) -> bool:
    return date.weekday() >= 5
