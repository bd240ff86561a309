"""The real DAG through `airflow dags test`: a good day, and then a bad one."""

import json
from pathlib import Path
from typing import Any

import pytest

import graphmill
from airflow_dag.instance import Airflow

pytestmark = pytest.mark.slow

GOOD, BAD = "2026-04-05", "2026-04-06"


@pytest.fixture(scope="module")
def home(airflow: Airflow) -> Path:
    """The folder of a DAG that has run the good day."""
    airflow.add_config("daily.yaml", max_id=2, export={"shards": 2})
    airflow.add_day(GOOD, "0\t1\n1\t2\n")
    airflow.command("dags", "test", "daily", "-c", json.dumps({"date": GOOD}))
    return airflow.folder / "work/daily"


def tasks_of(airflow: Airflow, date: str) -> list[Any]:
    return airflow.query(
        """SELECT task_id, map_index, task_instance.state, try_number
           FROM task_instance JOIN dag_run USING (dag_id, run_id)
           WHERE dag_id = 'daily' AND json_extract(conf, '$.date') = ?""",
        date,
    )


def asset_events(airflow: Airflow) -> list[Any]:
    rows = airflow.query(
        """SELECT name, uri, asset_event.extra FROM asset_event JOIN asset ON asset.id = asset_id
           WHERE source_dag_id = 'daily'"""
    )
    return [(name, uri, json.loads(extra)) for name, uri, extra in rows]


def test_a_good_day_is_published_by_one_export_task_for_each_shard(airflow: Airflow, home: Path) -> None:
    tasks = tasks_of(airflow, GOOD)
    assert {(state, tries) for _, _, state, tries in tasks} == {("success", 1)}
    assert sorted(index for task_id, index, _, _ in tasks if task_id == "export") == [0, 1]
    embeddings = graphmill.load(home)
    assert (embeddings.version, sorted(embeddings.ids())) == (f"{GOOD}.1", [0, 1, 2])


def test_the_asset_event_names_the_version(airflow: Airflow, home: Path) -> None:
    extra = {"version": f"{GOOD}.1", "date": GOOD, "url": f"{home}/versions/{GOOD}.1", "live": True}
    assert asset_events(airflow) == [("graphmill.daily", (home / "current.json").as_uri(), extra)]


def test_a_bad_day_fails_without_a_retry_and_leaves_the_live_version(airflow: Airflow, home: Path) -> None:
    airflow.add_day(BAD, "0\t1\n1\t987654\n")
    pointer, events = (home / "current.json").read_bytes(), asset_events(airflow)

    said = airflow.command("dags", "test", "daily", "-c", json.dumps({"date": BAD}), expect=1)

    assert "edges.tsv line 2: 987654" in said
    tasks = {task_id: (state, tries) for task_id, _, state, tries in tasks_of(airflow, BAD)}
    assert tasks.pop("wait_for_input") == ("success", 1)
    assert (tasks.pop("plan"), tasks.pop("validate")) == (("success", 1), ("failed", 1))
    assert set(tasks.values()) == {("upstream_failed", 0)}
    assert (home / "current.json").read_bytes() == pointer
    assert asset_events(airflow) == events
    [(link,)] = airflow.query("SELECT value FROM xcom WHERE task_id = 'validate' AND value LIKE '%report.html%'")
    assert "987654" in (home / json.loads(link).removeprefix("/graphmill/daily/")).read_text()


def test_publish_links_to_the_report_and_the_plugin_serves_nothing_else(airflow: Airflow, home: Path) -> None:
    [(link,)] = airflow.query("SELECT value FROM xcom WHERE task_id = 'publish' AND key = '_link_ReportLink'")
    assert json.loads(link) == f"/graphmill/daily/versions/{GOOD}.1/report.html"
    docs = next(home.glob("stages/validate-*/*/data_docs/index.html")).relative_to(home)
    paths = [
        f"versions/{GOOD}.1/report.html",
        str(docs),
        f"versions/{GOOD}.1/stats.json",
        f"{docs.parent}/../../x.html",
    ]
    assert airflow.probe("pages.py", *paths) == {"served": [True, True, False, False], "without_login": 401}


def test_a_day_that_never_comes_fails_at_the_deadline(airflow: Airflow) -> None:
    airflow.add_config("late.yaml", wait={"hours": 0.0003, "poll_seconds": 1})
    said = airflow.command("dags", "test", "late", "-c", '{"date": "2020-01-01"}', expect=1)
    assert "waiting for" in said
    assert "Sensor has timed out" in said
    assert not (airflow.folder / "work/late").exists()
