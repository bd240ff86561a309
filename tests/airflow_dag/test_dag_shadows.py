"""Shadow models through `airflow dags test`."""

import json

import pytest

import graphmill
from webhook import webhook

pytestmark = pytest.mark.slow

DAY = "2026-06-05"


def test_a_shadow_whose_task_is_killed_holds_up_neither_the_run_nor_the_next_shadow(airflow):
    main = {"algorithm": "fastrp", "dim": 4}
    models = {"lost": {"algorithm": "deepwalk", "dim": 4, "shadow": True}, "later": main | {"shadow": True}}
    airflow.add_day(DAY, "0\t1\n1\t2\n")
    with webhook() as hook:
        settings = {"train": {"launch": ["sh -c 'kill -9 $PPID'"]}, "export": {"shards": 1}, "alerts": {"to": hook.url}}
        airflow.add_config("shadowed.yaml", models=models | {"main": main}, **settings)
        airflow.command("dags", "test", "shadowed", "-c", json.dumps({"date": DAY}))

    states = dict(airflow.query("SELECT task_id, state FROM task_instance WHERE dag_id = 'shadowed'"))
    assert [task for task, state in states.items() if state == "failed"] == ["train_lost"]
    assert [states[task] for task in ("export_lost", "export_later", "publish")] == [
        "upstream_failed",
        *["success"] * 2,
    ]
    assert graphmill.load(airflow.folder / "work/shadowed", "later").version == f"{DAY}.1"
    [alert] = hook.messages
    assert all(words in alert for words in ("published without the shadow lost", "Task train_lost failed"))

    airflow.command("dags", "test", "shadowed", "-c", json.dumps({"date": "2020-01-01"}), expect=1)
    publishes = airflow.query("SELECT state FROM task_instance WHERE dag_id = 'shadowed' AND task_id = 'publish'")
    assert sorted(publishes) == [("success",), ("upstream_failed",)]
