"""The limits on size, on shops of several shapes."""

import datetime as dt

import numpy as np
import pytest

from graphmill.ingest.limits import Size, day_limits, fixed_limits, table_limits

MONDAY = dt.date(2026, 3, 2)
FLAT = (1,) * 7


def shop(level=5000, week=FLAT, noise=0.1, trend=lambda day: 1, burst=1):
    random = np.random.default_rng(0)
    means = [level * week[day % 7] * trend(day) * np.exp(random.normal(0, noise)) for day in range(120)]
    return [Size(MONDAY + dt.timedelta(day), burst * random.poisson(mean / burst)) for day, mean in enumerate(means)]


def history(*rows, first=0):
    return [Size(MONDAY + dt.timedelta(first + day), each) for day, each in enumerate(rows)]


def passes(before, rows):
    return day_limits(before, before[-1].date + dt.timedelta(1), rows).allow(rows)


SHOPS = {
    "steady": shop(noise=0.02),
    "unsteady": shop(noise=0.25),
    "quiet weekends": shop(week=(1, 1, 1, 1, 1, 0.05, 0.05)),
    "quiet Sundays": shop(week=(1, 1, 1, 1, 1, 1.2, 0.05)),
    "closed Saturdays": shop(week=(1, 1, 1, 1, 1, 0, 0.3)),
    "busy weekends": shop(week=(1, 1, 1, 1, 1.3, 2.5, 2.5)),
    "growing": shop(1000, trend=lambda day: 1.02**day),
    "shrinking": shop(50_000, trend=lambda day: 0.99**day),
    "sales": shop(trend=lambda day: 5 if day % 30 > 24 else 1),
}
SMALL_SHOPS = {"tiny": shop(8, noise=0.4), "in bursts": shop(80, burst=5)}


@pytest.mark.parametrize("name", [*SHOPS, *SMALL_SHOPS])
def test_ordinary_days_pass_whichever_weekday_the_pipeline_starts_on(name):
    for start in range(7):
        days = (SHOPS | SMALL_SHOPS)[name][start:]
        assert [day for at, day in enumerate(days) if at and not passes(days[:at], day.rows)] == []


@pytest.mark.parametrize("name", SHOPS)
def test_a_tenth_of_a_weekday_and_a_flood_are_stopped_from_the_second_day_on(name):
    days = SHOPS[name][:24]
    for at, day in enumerate(days):
        if at and day.date.weekday() < 5:
            assert not passes(days[:at], day.rows // 10)
            assert not passes(days[:at], day.rows * 100)


@pytest.mark.parametrize(("rows", "expected"), [(250, True), (0, True), (50, False)])
def test_a_first_weekend_may_be_quiet_or_closed_but_not_next_to_empty(rows, expected):
    assert passes(history(5000, first=4), rows) == expected


def test_a_weekend_that_has_been_busy_may_not_be_quiet():
    assert not passes(history(*[5000] * 12), 250)


def test_a_sale_on_the_first_weekend_does_not_stop_the_second():
    assert passes(history(*[5000] * 5, 20_000, 15_000, *[5000] * 5), 5000)


def test_a_range_that_has_been_shrinking_may_lose_a_third_at_once():
    days = history(*range(1500, 990, -10))
    limits = table_limits(days, days[-1].date + dt.timedelta(1), may_be_quiet=False)
    assert (limits.allow(660), limits.allow(500)) == (True, False)


def test_an_accepted_day_starts_a_new_level_unless_the_old_one_returns():
    old = history(*[5000] * 14)
    accepted = [*old, Size(MONDAY + dt.timedelta(14), 500, accepted=True)]
    for days in range(30):
        assert passes([*accepted, *history(*[500] * days, first=15)], 500)
    assert passes(accepted, 5000)
    assert not passes([*accepted, *history(5000, first=15)], 500)


def test_a_quiet_weekday_is_accepted_once_and_loosens_no_other():
    days = shop(week=(1, 1, 1, 1, 0.1, 0.1, 1))
    days[4] = days[4]._replace(accepted=True)
    assert [at for at in range(1, len(days)) if not passes(days[:at], days[at].rows)] == [4]
    assert not passes(days[:30], 1000)


@pytest.mark.parametrize(
    ("before", "rows", "expected"), [(338, 3, False), (338, 160, False), (338, 250, True), (4, 1, True)]
)
def test_a_table_may_lose_some_rows(before, rows, expected):
    saturday = MONDAY + dt.timedelta(5)
    assert table_limits(history(before), saturday, may_be_quiet=False).allow(rows) == expected


@pytest.mark.parametrize(("rows", "expected"), [(590, False), (600, True), (1400, True), (2700, True), (2900, False)])
def test_a_number_bounds_the_change_from_the_median_or_from_an_accepted_day(rows, expected):
    days = [*history(1000), Size(MONDAY + dt.timedelta(1), 2000, accepted=True)]
    assert fixed_limits(days, rows, 0.4).allow(rows) == expected
