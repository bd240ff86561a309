"""One DAG run under Airflow's scheduler, with Postgres and the LocalExecutor. `python -m benchmarks.scheduler`

It prints when each task ran, and fails unless the run publishes and export tasks overlap.
"""

import argparse
import datetime as dt
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from scripts.local_airflow import AIRFLOW, api_settings, environment, free_port, is_healthy

import graphmill
from benchmarks.results import report
from benchmarks.servers import postgres
from graphmill.runtime.processes import child

_NAME = "scheduled"
_TASKS = "SELECT task_id, map_index, start_date, end_date FROM task_instance ORDER BY start_date"


class Task(NamedTuple):
    name: str
    shard: int
    start: dt.datetime
    end: dt.datetime


def write_job(folder: Path, num_nodes: int, num_shards: int) -> None:
    folder.mkdir()
    ring = (f"{node},{(node + step) % num_nodes}\n" for node in range(num_nodes) for step in (1, 2))
    (folder / "edges.csv").write_text("src,dst\n" + "".join(ring))
    config = {
        "name": _NAME,
        "schedule": None,
        "edges": {"link": {"path": "edges.csv"}},
        "models": {"main": {"algorithm": "deepwalk", "dim": 16, "walks_per_node": 2, "walk_length": 10}},
        "train": {"device": "cpu", "processes": 1},
        "export": {"shards": num_shards},
        "airflow": {"retries": 0},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(config))


def run_dag(folder: Path, database: str, parallelism: int) -> list[Task]:
    import psycopg2

    port = free_port()
    settings = environment() | api_settings(port)
    settings |= {
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__PARALLELISM": str(parallelism),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{database}",
        "GRAPHMILL_CONFIGS": str(folder / "job"),
    }
    services: dict[str, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:
        connection = stack.enter_context(closing(psycopg2.connect(f"postgresql://{database}")))
        connection.autocommit = True

        def query(sql: str) -> list[Any]:
            with connection.cursor() as cursor:
                cursor.execute(sql)
                return list(cursor)

        def start(*words: str) -> subprocess.Popen[bytes]:
            log = stack.enter_context((folder / f"{words[0]}.log").open("ab"))
            return stack.enter_context(child([*AIRFLOW, *words], settings, cwd=folder, stdout=log, stderr=log))

        def command(*words: str) -> None:
            if start(*words).wait():
                sys.exit(f"error: airflow {' '.join(words)} failed. See {folder}/{words[0]}.log")

        def wait_until(happened: Callable[[], object]) -> None:
            while not happened():
                for name, service in services.items():
                    if service.poll() is not None:
                        sys.exit(f"error: Airflow's {name} has stopped. See {folder}/{name}.log")
                time.sleep(1)

        command("db", "migrate")
        command("dags", "reserialize")  # the DAG never changes, so it needs no DAG processor
        command("dags", "trigger", _NAME)
        services["api-server"] = start("api-server")
        wait_until(lambda: is_healthy(port, "metadatabase"))
        services["scheduler"] = start("scheduler", "--skip-serve-logs")
        wait_until(lambda: query("SELECT 1 FROM dag_run WHERE state IN ('success', 'failed')"))
        if query("SELECT 1 FROM dag_run WHERE state = 'failed'"):
            sys.exit(f"error: the DAG's run failed. See {folder}/scheduler.log, and the tasks' logs in airflow/ there.")
        return [Task(*row) for row in query(_TASKS)]


def most_at_once(task: Task, tasks: list[Task]) -> int:
    """The most tasks that ran at one moment of this one, itself included."""
    moments = [other.start for other in tasks if task.start <= other.start < task.end]
    return max(sum(other.start <= moment < other.end for other in tasks) for moment in moments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    if arguments.shards < 2:
        parser.error(f"--shards is {arguments.shards}, and it takes two tasks to overlap. Give 2 or more.")
    if missing := [name for name in ("airflow", "pyspark", "psycopg2", "asyncpg") if not find_spec(name)]:
        sys.exit(f'error: {", ".join(missing)} cannot be imported. In a checkout, run: pip install ".[all,bench]"')
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(tempfile.mkdtemp(prefix="graphmill-scheduler-"))  # kept after a failure, for its logs
    write_job(folder / "job", arguments.nodes, arguments.shards)
    with postgres(folder / "postgres.log") as database:
        tasks = run_dag(folder, database, parallelism=arguments.shards)
    if (published := len(graphmill.load(folder / "job/work" / _NAME).ids())) != arguments.nodes:
        sys.exit(f"error: {published} of {arguments.nodes} nodes were published. See {folder}")
    rows = [
        {
            "task": task.name if task.shard < 0 else f"{task.name} {task.shard}",
            "from second": round((task.start - tasks[0].start).total_seconds(), 1),
            "to second": round((task.end - tasks[0].start).total_seconds(), 1),
            "tasks at once": most_at_once(task, tasks),
        }
        for task in tasks
    ]
    report(rows, arguments.json)
    exports = [task for task in tasks if task.name == "export"]
    if max(most_at_once(task, exports) for task in exports) < 2:
        sys.exit(f"error: no two export tasks overlapped. See {folder}/scheduler.log")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
