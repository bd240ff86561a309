"""Start the DAG `dates` in each of Airflow's ways, and report the data date that its `plan` task froze.

A run's times come from the code that the scheduler, the trigger form's endpoint and backfills use.
"""

import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pendulum
from airflow.api_fastapi.core_api.datamodels.dag_run import TriggerDAGRunPostBody
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

from graphmill.store.run import Run

NOW = pendulum.datetime(2026, 3, 10, 9, 30)


def scheduled(dag: Any) -> dict[str, Any]:
    with patch("airflow.timetables.trigger.utcnow", return_value=NOW):
        info = dag.next_dagrun_info(last_automated_run_info=None)
    return {"logical_date": info.logical_date, "run_after": info.run_after}


def backfill(dag: Any, first: str, last: str) -> dict[str, Any]:
    [info] = dag.iter_dagrun_infos_between(pendulum.parse(first), pendulum.parse(last))
    return {"logical_date": info.logical_date, "run_after": info.run_after}


def form(dag: Any, date: str | None, logical_date: str | None, minute: int) -> dict[str, Any]:
    body = {"conf": {"date": date}, "logical_date": logical_date, "run_after": NOW.add(minutes=minute)}
    run = TriggerDAGRunPostBody.model_validate(body).validate_context(dag)
    return {"logical_date": run["logical_date"], "run_after": run["run_after"], "run_conf": run["conf"]}


def planned_date(dag: Any, run: dict[str, Any]) -> str:
    plan = dag.test(**run, mark_success_pattern="(?!plan$).*").get_task_instance("plan")
    return str(Run.open(plan.xcom_pull("plan")).plan.date)


if __name__ == "__main__":
    dag = DagBag().dags["dates"]
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    runs = {
        "schedule": scheduled(stored),
        "backfill": backfill(stored, "2026-03-03", "2026-03-04"),
        "form with a date": form(stored, "2026-03-04", None, 1),
        "form with a date and a logical date": form(stored, "2026-03-01", "2026-03-08T12:00:00Z", 2),
        "form with a logical date": form(stored, None, "2026-03-08T13:00:00Z", 3),
        "form with a logical date east of UTC": form(stored, None, "2026-03-08T03:00:00+08:00", 4),
        "empty form": form(stored, None, None, 5),
        # What `airflow dags test dates 2026-03-09` passes.
        "dags test with a logical date": {"logical_date": pendulum.datetime(2026, 3, 9)},
    }
    Path(sys.argv[1]).write_text(json.dumps({way: planned_date(dag, run) for way, run in runs.items()}))
