"""Parse the DAG folder as Airflow does, and describe what came of it."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

from graphmill.airflow import make_dag
from graphmill.errors import InputError


def describe_task(task: Any) -> dict[str, Any]:
    mapped = task.expand_input.value if task.is_mapped else {}
    return {
        "upstream": sorted(task.upstream_task_ids),
        "mapped": {name: over if isinstance(over, list) else over.operator.task_id for name, over in mapped.items()},
        "queue": task.queue,
        "pool": task.pool,
        "priority": task.priority_weight,
        "hours": task.execution_timeout and task.execution_timeout.total_seconds() / 3600,
        "owner": task.owner,
        "executor_config": task.executor_config,
        "on_failure": [each.__name__ for each in task.on_failure_callback or ()],
        "retries": task.retries,
        "sensor": [task.mode, task.timeout] if hasattr(task, "poke") else None,
        "trigger_rule": task.trigger_rule.value,
        "outlets": {asset.name: asset.uri for asset in task.outlets},
    }


def describe(dag: Any) -> dict[str, Any]:
    DagSerialization.to_dict(dag)  # the scheduler knows a DAG only in this form
    return {
        "tasks": {task.task_id: describe_task(task) for task in dag.tasks},
        "leaves": [task.task_id for task in dag.leaves],
        "cron": getattr(dag.timetable, "expression", None),
        "timezone": str(getattr(dag.timetable, "timezone", None)),
        "catchup": dag.catchup,
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
        "starts_paused": dag.is_paused_upon_creation,
        "tags": sorted(dag.tags),
        "page": dag.doc_md,
    }


def made(file: str, pools: str = "", **arguments: Any) -> dict[str, Any] | str:
    with patch.dict(os.environ, GRAPHMILL_POOLS=pools):
        try:
            return describe(make_dag(Path(os.environ["GRAPHMILL_CONFIGS"], file), **arguments))
        except InputError as error:
            return str(error)


if __name__ == "__main__":
    bag = DagBag()
    custom = make_dag(
        Path(os.environ["GRAPHMILL_CONFIGS"], "served.yaml"),
        tags=["ours"],
        default_args={"owner": "recs", "queue": "small", "on_failure_callback": print},
        task_args={"spark": {"pool": "spark"}, "export": {"executor_config": {"a": 1}, "on_failure_callback": [repr]}},
    )
    result = {
        "custom": describe(custom),
        "pooled": made("queued.yaml", "gpu,spark", task_args={"export": {"queue": "gpu"}, "plan": {"queue": "small"}}),
        "own pool": made("hosts.yaml", "gpu,spark", default_args={"pool": "ours"}),
        "refusals": [
            made("hosts.yaml", max_active_tasks=2),
            made("hosts.yaml", task_args={"train": {"max_active_tis_per_dag": 2}}),
        ],
        "errors": bag.import_errors,
        "dags": {dag_id: describe(dag) for dag_id, dag in bag.dags.items()},
        "modules": sorted(sys.modules),
    }
    Path(sys.argv[1]).write_text(json.dumps(result))
