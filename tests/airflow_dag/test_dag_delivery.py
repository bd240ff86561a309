"""What follows `publish`, through `airflow dags test`: a day whose output cannot be written, and a day that stops."""

import json

import pytest
from benchmarks import servers

import graphmill
from webhook import webhook

pytestmark = pytest.mark.slow

DAY, MISSING_DAY = "2026-05-05", "2026-05-06"


@pytest.fixture(scope="module")
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def said(airflow, hook):
    """The output of the first day."""
    (airflow.folder / "count.j2").write_text("{{ nodes.node.count }}")
    (airflow.folder / "deleted.txt").write_text("999\n")
    (airflow.folder / "outputs/count").mkdir(parents=True)
    with servers.redis(airflow.folder / "delivered-redis.log") as cache:
        airflow.env["DELIVERED_URL"] = f"redis://{cache}"
        airflow.add_config(
            "delivered.yaml",
            models={"main": {"algorithm": "fastrp", "dim": 4, "topk": {"similar": {}}}},
            propagate=[{"template": "../count.j2", "output": "../outputs/count"}],
            delete={"node": {"path": "../deleted.txt"}},
            sinks={"cache": {"url": "${DELIVERED_URL}"}},
            alerts={"to": hook.url},
            export={"shards": 1},
            airflow={"retries": 0},
        )
        airflow.add_day(DAY, "".join(f"{a}\t{b}\n" for a in range(8) for b in range(a)))
        yield run(airflow, DAY)


def run(airflow, date):
    return airflow.command("dags", "test", "delivered", "-c", json.dumps({"date": date}), expect=1)


def states(airflow, date):
    rows = airflow.query(
        """SELECT task_id, task_instance.state FROM task_instance JOIN dag_run USING (dag_id, run_id)
           WHERE dag_id = 'delivered' AND json_extract(conf, '$.date') = ?""",
        date,
    )
    return dict(rows)


def events(airflow, dag_id):
    return [
        json.loads(extra) for (extra,) in airflow.query("SELECT extra FROM asset_event WHERE source_dag_id = ?", dag_id)
    ]


def test_a_failed_output_fails_the_run_but_holds_back_neither_the_sinks_nor_the_event(airflow, hook, said):
    assert {task: state for task, state in states(airflow, DAY).items() if state != "success"} == {
        "propagate": "failed"
    }
    assert f"Sink cache serves {DAY}.1: 8 rows loaded" in said
    [event] = events(airflow, "delivered")
    assert (event["version"], event["live"], event["propagated"]) == (f"{DAY}.1", True, False)
    [alert] = (each for each in hook.messages if f"run for {DAY}" in each)
    assert all(words in alert for words in (f"published {DAY}.1, and then failed", "outputs/count"))


def test_a_deletion_does_not_wait_for_a_good_day(airflow, hook, said):
    (airflow.folder / "outputs/count").rmdir()
    (airflow.folder / "deleted.txt").write_text("3\n")

    run(airflow, MISSING_DAY)

    tasks = states(airflow, MISSING_DAY)
    assert (tasks.pop("wait_for_input"), tasks.pop("forget")) == ("failed", "success")
    assert set(tasks.values()) == {"upstream_failed"}
    live = graphmill.load(airflow.folder / "work/delivered")
    assert sorted(live.ids()) == list("0124567")
    assert (airflow.folder / "outputs/count").is_file()
    assert sum(f"run for {MISSING_DAY}" in each for each in hook.messages) == 1
    airflow.command("dags", "test", "delivered.monitor")
    [event] = events(airflow, "delivered.monitor")
    assert (event["version"], event["copy_of"], event["live"]) == (live.version, f"{DAY}.1", True)
