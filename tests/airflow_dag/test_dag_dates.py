"""Which day each way of starting a run reads. The clock stands at 09:30 UTC on 10 March."""

import datetime as dt
from typing import Any

import pytest

from airflow_dag.instance import Airflow
from graphmill.config.dates import data_date
from graphmill.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def planned(airflow: Airflow) -> Any:
    airflow.add_config("dates.yaml", schedule="0 2 * * *")
    for day in range(1, 11):
        airflow.add_day(f"2026-03-{day:02d}", "0\t1\n")
    return airflow.probe("trigger.py")


@pytest.mark.parametrize(
    ("way", "date"),
    [
        ("schedule", "2026-03-09"),
        ("backfill", "2026-03-02"),
        ("form with a date", "2026-03-04"),
        ("form with a date and a logical date", "2026-03-01"),
        ("form with a logical date", "2026-03-07"),
        ("form with a logical date east of UTC", "2026-03-06"),
        ("empty form", "2026-03-09"),
        ("dags test with a logical date", "2026-03-08"),
    ],
)
def test_a_run_reads_the_given_date_or_else_the_day_before_its_time(planned: Any, way: str, date: str) -> None:
    assert planned[way] == date


@pytest.mark.parametrize(("zone", "day"), [("UTC", 9), ("Asia/Shanghai", 10), ("America/Los_Angeles", 9)])
def test_the_day_that_ended_last_is_the_time_zones(zone: str, day: int) -> None:
    assert data_date(None, zone, dt.datetime(2026, 3, 10, 18, tzinfo=dt.UTC)) == dt.date(2026, 3, day)


@pytest.mark.parametrize(("given", "why"), [("2026-02-30", "February 2026 has 28 days"), ("2026-30-01", "12 months")])
def test_a_date_that_is_well_written_may_still_be_no_day(given: str, why: str) -> None:
    with pytest.raises(InputError, match=f"there is no such day.*{why}"):
        data_date(given, "UTC")
