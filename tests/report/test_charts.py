"""The page's numbers, charts and map, none of which needs a run."""

import datetime as dt
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphmill.report import charts, numbers
from graphmill.report.degrees import measure_degrees
from graphmill.report.layout import lay_out
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType
from graphmill.store.parts import TableWriter

MON, TUE, WED, THU, FRI = (dt.date(2026, 3, 2) + dt.timedelta(day) for day in range(5))


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (numbers.amount, 1234567, "1,234,567"),
        (numbers.amount, 0.123456, "0.1235"),
        (numbers.amount, None, numbers.DASH),
        (numbers.score, 0, "0.000"),
        (numbers.score, math.nan, numbers.DASH),
        (numbers.short, 2_500_000, "2.5M"),
        (numbers.percent, 1e-7, "<0.1%"),
        (numbers.percent, 0.99999, ">99.9%"),
        (numbers.percent, 0.25, "25%"),
        (numbers.duration, 59.99, "1 min 0 s"),
        (numbers.duration, 7380, "2 h 3 min"),
    ],
)
def test_numbers(write, value, text):
    assert write(value) == text


def test_a_change_needs_something_to_compare_with():
    assert [numbers.change(110, before) for before in (100, 110, 0, None)] == ["+10%", "no change", "", ""]


def test_a_change_too_near_a_bound_is_put_in_words():
    words = ["down less than 0.1%", "up less than 0.1%", "down more than 99.9%"]
    assert [numbers.change(now, 100_000) for now in (99_999, 100_001, 1)] == words


def test_a_long_id_keeps_both_ends():
    text = numbers.clipped("start" + "x" * 5000 + "end")
    assert (len(text), text[:5], text[-3:]) == (48, "start", "end")


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12))
def test_a_few_ticks_cover_any_range(low, span):
    ticks, slack = charts.round_ticks(low, low + span), 1e-9 * (1 + abs(low) + span)
    assert 2 <= len(set(ticks)) == len(ticks) <= 7
    assert ticks[0] - slack <= low <= low + span <= ticks[-1] + slack


def test_a_loss_curve_falls_from_left_to_right():
    first, last = charts.loss_chart([(0, 4.0), (0.5, math.nan), (1, 2.0)]).lines[0].marks
    assert (first[:2], last[:2]) == ((charts.LEFT, charts.TOP), (charts.RIGHT, charts.BOTTOM))
    assert charts.loss_chart([(1, 2.0)]).dots
    assert charts.loss_chart([]) is None


def test_a_trend_goes_by_the_calendar_and_skips_what_is_unknown():
    (line,) = charts.trend_chart("", {"model": {MON: 1, TUE: 2, WED: None, FRI: 4}, "other": {MON: None}}).lines
    monday, tuesday, friday = line.marks
    assert friday.x - tuesday.x == pytest.approx(3 * (tuesday.x - monday.x), abs=0.3)
    assert (friday.y, friday.tip) == (charts.TOP, "2026-03-06: 4")
    assert charts.trend_chart("", {"model": {MON: None, THU: 1}}) is None


def test_degrees_are_counted_across_parts(tmp_path):
    root, degrees = Location(str(tmp_path)), [1024, 1023, 8, 7, 4, 3, 1, 0, 0]
    writer = TableWriter(root, "nodes", part_bytes=1)
    for batch in pa.table({"id": list("abcdefghi"), "degree": degrees}).to_batches(2):
        writer.add(batch)
    found = measure_degrees(root, NodeType(name="item", first_row=0, count=9, integer=False, parts=writer.close()))
    assert (found.median, found.mean, found.isolated) == (4, 230, 2)
    assert found.hubs == list(zip("abcde", degrees, strict=False))
    assert [mark.tip.removeprefix("degree ") for mark in found.chart.lines[0].marks] == [
        *("0: 2", "1: 1", "2 to 3: 1", "4 to 7: 2", "8 to 15: 1", "512 to 1,023: 1", "1,024 to 2,047: 1")
    ]
    assert all(charts.TOP <= mark.y < charts.BOTTOM for mark in found.chart.lines[0].marks)


def test_the_map_keeps_more_communities_apart_than_a_projection_could():
    random, community = np.random.default_rng(0), np.arange(200) % 20
    points = lay_out(np.eye(32)[community] + random.normal(0, 0.08, (200, 32)))
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(200)
    assert (community[distances.argmin(1)] == community).mean() > 0.95


@pytest.mark.parametrize("size", [1, 2, 3, 12, 40])
def test_few_or_repeated_vectors_stay_on_the_map(size):
    points = lay_out(np.array([[1, 0], [0, 1], [-1, 0]], np.float32)[np.arange(size) % 3])
    assert points.shape == (size, 2)
    assert (np.abs(points - 0.5) <= 0.501).all()


def test_collapsed_vectors_are_one_point():
    assert np.ptp(lay_out(1 + np.random.default_rng(0).normal(0, 1e-4, (50, 8)))) == 0
