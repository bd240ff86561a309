"""The real DAG through `airflow dags test`: a good day, and then a bad one."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from benchmarks import servers
from benchmarks.serving import publish_lists

import graphmill
from airflow_dag.instance import Airflow
from graphmill.store.location import Location
from graphmill.store.run_status import read_statuses
from graphmill.store.versions import Versions
from webhook import webhook

pytestmark = pytest.mark.slow

GOOD, BAD = "2026-04-05", "2026-04-06"


@pytest.fixture(scope="module")
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def said(airflow: Airflow, hook):
    """The output of the good day."""
    with servers.redis(airflow.folder / "redis.log") as cache:
        airflow.env["CACHE_URL"] = f"redis://{cache}"
        models = {"main": {"algorithm": "deepwalk", "dim": 4, "topk": {"similar": {}}}}
        delivery = {"sinks": {"cache": {"url": "${CACHE_URL}"}}, "alerts": {"to": hook.url}}
        airflow.add_config("daily.yaml", max_id=2, export={"shards": 2}, models=models, **delivery)
        airflow.add_day(GOOD, "0\t1\n1\t2\n")
        return airflow.command("dags", "test", "daily", "-c", json.dumps({"date": GOOD}))


@pytest.fixture(scope="module")
def home(airflow: Airflow, said: str) -> Path:
    """The folder of a DAG that has run the good day."""
    return airflow.folder / "work/daily"


def tasks_of(airflow: Airflow, date: str) -> list[Any]:
    return airflow.query(
        """SELECT task_id, map_index, task_instance.state, try_number
           FROM task_instance JOIN dag_run USING (dag_id, run_id)
           WHERE dag_id = 'daily' AND json_extract(conf, '$.date') = ?""",
        date,
    )


def asset_events(airflow: Airflow, dag_id: str = "daily") -> list[Any]:
    rows = airflow.query(
        """SELECT name, uri, asset_event.extra FROM asset_event JOIN asset ON asset.id = asset_id
           WHERE source_dag_id = ?""",
        dag_id,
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


def test_a_bad_day_fails_without_a_retry_and_leaves_the_live_version(airflow: Airflow, home: Path, hook) -> None:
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
    [alert] = (each for each in hook.messages if each.startswith("graphmill daily"))
    assert all(words in alert for words in (f"{BAD} stopped", "987654", f"Live: version {GOOD}.1", "report.html"))


def test_publish_links_to_the_report(airflow: Airflow, home: Path) -> None:
    [(link,)] = airflow.query(
        "SELECT value FROM xcom WHERE dag_id = 'daily' AND task_id = 'publish' AND key = '_link_ReportLink'"
    )
    assert json.loads(link) == f"/graphmill/daily/versions/{GOOD}.1/report.html"


def test_the_logs_say_what_was_done(said: str) -> None:
    lines = [
        f"The data date is {GOOD}: the run's date parameter gives it",
        "link: 2 rows read, 2 accepted",
        "nodes: 3 node",
        "pairs in",
        "gate passed",
        f"version {GOOD}.1 is live",
        f"Sink cache serves {GOOD}.1: 3 rows loaded",
    ]
    assert [line for line in lines if line not in said] == []


def test_the_monitor_announces_a_rollback_once_and_a_stale_version(airflow: Airflow, hook) -> None:
    airflow.add_config("watched.yaml", alerts={"to": hook.url, "stale_hours": 1e-9})
    home = airflow.folder / "work/watched"
    first, _ = (publish_lists(home, date, 1) for date in (GOOD, BAD))
    Versions(Location(str(home))).roll_back(first)
    for _ in range(2):
        airflow.command("dags", "test", "watched.monitor")
    [(name, _, extra)] = asset_events(airflow, "watched.monitor")
    assert (name, extra["version"], extra["live"], extra["rollback"]) == ("graphmill.watched", first, True, True)
    assert sum("watched: the live version is stale" in each for each in hook.messages) == 1


def test_a_day_that_never_comes_is_called_late_and_fails_at_the_deadline(airflow: Airflow, hook) -> None:
    alerts = {"to": hook.url, "late_hours": 1e-9}
    airflow.add_config("late.yaml", wait={"hours": 0.001, "poll_seconds": 1}, alerts=alerts)
    said = airflow.command("dags", "test", "late", expect=1)
    assert all(words in said for words in ("for up to 0.001 hours", "To cancel it, mark this run as failed"))
    [status] = read_statuses(Location(str(airflow.folder / "work/late"))).values()
    assert (status.wait, "have not come" in status.reason) == (None, True)
    late, stopped = (each for each in hook.messages if each.startswith("graphmill late"))
    assert "is late" in late
    assert all(words in stopped for words in ("Sensor has timed out", "have not come", "Live: no version yet"))
    assert not (airflow.folder / "work/late/runs").exists()


@pytest.mark.parametrize(("date", "words"), [("2020-01-01", "There is input for"), ("02/30/2026", "as YYYY-MM-DD")])
def test_a_hopeless_date_fails_at_once(airflow: Airflow, home: Path, date: str, words: str) -> None:
    assert words in airflow.command("dags", "test", "daily", "-c", json.dumps({"date": date}), expect=1)
    assert ("wait_for_input", -1, "failed", 1) in tasks_of(airflow, date)


def test_hosts_that_airflow_cannot_run_together_are_refused_with_no_retry(airflow: Airflow, home: Path) -> None:
    shutil.copytree(home / "stages", airflow.folder / "work/pair/stages", ignore=shutil.ignore_patterns("train-*"))
    airflow.add_config("pair.yaml", max_id=2, train={"hosts": 2, "join_seconds": 0.1})
    said = airflow.command("dags", "test", "pair", "-c", json.dumps({"date": GOOD}), expect=1)
    assert 'The pool "default_pool", the workers of the queue "default" and core.parallelism each need 2' in said
    tasks = airflow.query(
        "SELECT state, try_number FROM task_instance WHERE dag_id = 'pair' AND task_id = 'train_main'"
    )
    assert tasks == [("failed", 1)] * 2


def test_a_task_that_hangs_is_stopped_at_its_limit(airflow: Airflow, home: Path) -> None:
    shutil.copytree(home / "stages", airflow.folder / "work/hung/stages", ignore=shutil.ignore_patterns("train-*"))
    train = {"launch": ["sh -c 'sleep 300'"]}
    airflow.add_config("hung.yaml", max_id=2, train=train, airflow={"timeout_hours": 0.004, "retries": 0})
    assert "AirflowTaskTimeout" in airflow.command("dags", "test", "hung", "-c", json.dumps({"date": GOOD}), expect=1)
