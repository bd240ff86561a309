"""Where and when the DAG's tasks run: their queues and pools, and the tasks that must take turns.

Airflow fails a task that a busy worker leaves in its queue for three `task_queued_timeout`s, and does not retry it. A
task that waits for a pool or for another task is not queued yet, so it can wait for any time.
"""

import os
import zlib
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from airflow.sdk import DAG, conf

from graphmill.config.schema import Config
from graphmill.errors import InputError

_LIMITS = "max_active_tis_per_dag", "max_active_tis_per_dagrun"


def is_mapped_over_hosts(config: Config, model: str) -> bool:
    return config.train.hosts > 1 and not config.train.launch and config.models[model].engine == "distributed"


def tasks_at_once(config: Config) -> int:
    """How many tasks must run at the same time."""
    return config.train.hosts if any(is_mapped_over_hosts(config, model) for model in config.models) else 1


def place(config: Config, kind: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The operator arguments of a kind of task: those given, and its queue and pool."""
    configured = config.train.model_dump(include={"queue", "pool"}, exclude_none=True) if kind == "train" else {}
    arguments = {**configured, **given}
    chosen = {**defaults, **arguments}
    # A task in a pool that does not exist is never scheduled, and a DAG file cannot ask Airflow which ones do.
    pools = os.environ.get("GRAPHMILL_POOLS", "").replace(",", " ").split()
    if not chosen.get("pool") and (name := chosen.get("queue") or kind) in pools:
        arguments["pool"] = name
    return arguments


def priority_of_hosts(config: Config) -> dict[str, Any]:
    """At equal priority, Airflow deals free slots to each pipeline's host 0 first, and so none gets all its hosts."""
    return {"priority_weight": 1000 + zlib.crc32(config.name.encode()) % 9000, "weight_rule": "absolute"}


def make_room_for_hosts(config: Config, config_file: str, settings: dict[str, Any], train: Mapping[str, Any]) -> None:
    """Raise Airflow's default for the DAG's `max_active_tasks`. A limit that the user gave is theirs to raise."""
    if (hosts := tasks_at_once(config)) == 1:
        return
    settings.setdefault("max_active_tasks", conf.getint("core", "max_active_tasks_per_dag") + hosts - 1)
    limits = {"max_active_tasks": settings["max_active_tasks"]} | {name: train.get(name) for name in _LIMITS}
    for name, limit in limits.items():
        if limit is not None and limit < hosts:
            raise InputError(
                f"{config_file}: train.hosts is {hosts}, but the DAG file sets {name} to {limit}. Each host is a task, "
                f"and all must run at the same time.\nRaise {name} to {hosts}, lower train.hosts, or set train.launch."
            )


def take_turns(config: Config, dag: DAG, training: set[str]) -> None:
    """Run the training tasks one after another, where side by side they could fail each other.

    Two models on several hosts could each hold slots that the other needs. A queue with no pool may have one slot.
    """
    in_order = dag.topological_sort()  # type: ignore[no-untyped-call]
    tasks = [task for task in in_order if task.task_id in training]
    is_unguarded = tasks[0].queue != dag.get_task("plan").queue and tasks[0].pool == "default_pool"
    if is_unguarded or tasks_at_once(config) > 1:
        for earlier, later in pairwise(tasks):
            earlier >> later
