"""Where a chart's marks go. The templates draw them, so that every label passes through autoescape."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphmill.report.numbers import amount, percent, short

# In the units of the SVG's viewBox, which are about a pixel on a phone.
WIDTH, HEIGHT = 340, 170
LEFT, RIGHT, TOP, BOTTOM = 54, 322, 10, 146
_MOST_TICKS = 5


class Tick(NamedTuple):
    at: float
    label: str


class Mark(NamedTuple):
    x: float
    y: float
    tip: str
    is_ringed: bool = False


class Line(NamedTuple):
    name: str
    marks: list[Mark]


@dataclass(frozen=True)
class Chart:
    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]
    bar_width: float = 0  # above 0, the marks are the tops of bars
    dots: bool = False
    x_title: str = ""
    y_title: str = ""
    notes: Sequence[str] = ()  # on the ringed marks


def round_ticks(low: float, high: float) -> list[float]:
    """A few round values, the first at or below `low` and the last at or above `high`."""
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-9):
        margin = abs(low) / 10 or 1
        low, high = low - margin if low else 0, high + margin
    least = (high - low) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return [number * step for number in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _between(value: float, low: float, high: float, start: float, stop: float) -> float:
    share = (value - low) / (high - low) if high > low else 0.5
    return round(start + share * (stop - start), 1)


def _height(value: float, ticks: Sequence[float]) -> float:
    return _between(value, ticks[0], ticks[-1], BOTTOM, TOP)


def _y_axis(ticks: list[float]) -> list[Tick]:
    return [Tick(_height(tick, ticks), short(tick)) for tick in ticks]


def loss_chart(losses: Sequence[Sequence[float]]) -> Chart | None:
    """From pairs of (share of the training done, loss)."""
    points = [(done, loss) for done, loss in losses if math.isfinite(loss)]
    if not points:
        return None
    ticks = round_ticks(min(loss for _, loss in points), max(loss for _, loss in points))
    marks = [
        Mark(_between(done, 0, 1, LEFT, RIGHT), _height(loss, ticks), f"{amount(loss)} at {percent(done)}")
        for done, loss in points
    ]
    x_ticks = [Tick(_between(done, 0, 1, LEFT, RIGHT), percent(done)) for done in (0, 0.25, 0.5, 0.75, 1)]
    return Chart(
        "Loss during training",
        x_ticks,
        _y_axis(ticks),
        [Line("loss", marks)],
        dots=len(marks) < 20,
        x_title="share of the training done",
        y_title="loss",
    )


def trend_chart(
    title: str,
    series: dict[str, dict[dt.date, float | None]],
    y_title: str = "",
    notes: Mapping[dt.date, str] | None = None,
) -> Chart | None:
    """Lines over the days, on an axis from zero so that noise looks like noise. One day alone is no trend.

    A day with a note is ringed.
    """
    known = {name: {day: value for day, value in its.items() if value is not None} for name, its in series.items()}
    days = sorted({day for its in known.values() for day in its})
    if len(days) < 2:
        return None
    values = [0, *(value for its in known.values() for value in its.values())]
    ticks, span = round_ticks(min(values), max(values)), (days[-1] - days[0]).days

    def across(day: dt.date) -> float:
        return _between((day - days[0]).days, 0, span, LEFT + 8, RIGHT)

    def mark(day: dt.date, value: float) -> Mark:
        return Mark(across(day), _height(value, ticks), f"{day}: {amount(value)}", day in noted)

    noted = {day: f"{day:%m-%d}: {note}" for day, note in (notes or {}).items() if day in days}
    lines = [Line(name, [mark(day, its[day]) for day in sorted(its)]) for name, its in known.items() if its]
    labelled = [days[-1] - dt.timedelta(back) for back in range(0, span + 1, math.ceil(span / (_MOST_TICKS - 1)))]
    x_ticks = [Tick(across(day), f"{day:%m-%d}") for day in labelled]
    return Chart(
        title, x_ticks, _y_axis(ticks), lines, dots=True, x_title="data date", y_title=y_title, notes=[*noted.values()]
    )


def degree_chart(title: str, bins: Sequence[int], unit: str = "degree") -> Chart:
    """Bin 0 counts the nodes of degree 0, and bin n those from 2^(n-1) to 2^n - 1. Both axes are logarithmic."""
    first = next((number for number, nodes in enumerate(bins) if nodes), 0)
    width, decades = (RIGHT - LEFT) / max(len(bins) - first, 1), len(str(max(bins, default=0)))
    span = (-0.3, decades)  # from below 10^0, so that a single node still has a bar
    marks, x_ticks = [], []
    for place, number in enumerate(range(first, len(bins))):
        low, high, x = (1 << number) >> 1, (1 << number) - 1, round(LEFT + (place + 0.5) * width, 1)
        if place % math.ceil(34 / width) == 0:
            x_ticks.append(Tick(x, str(low) if low < 10_000 else short(float(f"{low:.2g}"))))
        if nodes := bins[number]:
            degrees = f"{low:,}" if low == high else f"{low:,} to {high:,}"
            marks.append(Mark(x, _height(math.log10(nodes), span), f"degree {degrees}: {nodes:,}"))
    powers = range(0, decades + 1, math.ceil(decades / _MOST_TICKS))
    y_ticks = [Tick(_height(power, span), short(10**power)) for power in powers]
    return Chart(
        title,
        x_ticks,
        y_ticks,
        [Line("nodes", marks)],
        bar_width=round(min(width * 0.8, 40), 1),
        x_title=f"{unit} of a node (log scale)",
        y_title="nodes (log scale)",
    )
