"""Parse the DAG folder as Airflow does, and describe what came of it."""

import json
import sys
from pathlib import Path
from typing import Any

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization


def describe_task(task: Any) -> dict[str, Any]:
    mapped = task.expand_input.value if task.is_mapped else {}
    return {
        "upstream": sorted(task.upstream_task_ids),
        "mapped": {name: over if isinstance(over, list) else over.operator.task_id for name, over in mapped.items()},
        "queue": task.queue,
        "pool": task.pool,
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
        "catchup": dag.catchup,
        "max_active_runs": dag.max_active_runs,
        "starts_paused": dag.is_paused_upon_creation,
        "tags": sorted(dag.tags),
        "page": dag.doc_md,
    }


if __name__ == "__main__":
    bag = DagBag()
    result = {
        "errors": bag.import_errors,
        "dags": {dag_id: describe(dag) for dag_id, dag in bag.dags.items()},
        "modules": sorted(sys.modules),
    }
    Path(sys.argv[1]).write_text(json.dumps(result))
