"""`make demo`: two days of the example's DAG through `airflow dags test`, with one line for each task."""

import datetime as dt
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
from local_airflow import AIRFLOW, EXAMPLE, HOME, environment, generate_data, log_file, migrate, short
from rich.console import Console

import graphmill
from graphmill.cli.summary import describe_model
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.runtime.processes import child
from graphmill.store.run import home_of
from graphmill.store.versions import Versions

CONFIG = EXAMPLE / "shop.yaml"
PRODUCT = "brewick-espresso-machine"

_TASK = re.compile(r"\[DAG TEST\] (starting|end task) task_id=(\S+) map_index=(-?\d+)")
_LOGGED = re.compile(r"(?P<timestamp>\S+Z) \[(?P<level>\w+) *\] (?P<event>.*?)(?: +\[(?:airflow\S*|task)\] .*)?")
_ERROR = re.compile(r"^[\w.]*Airflow(?:Fail)?Exception: (.*?)(?=^\d{4}-\d\d-\d\dT|\Z)", re.MULTILINE | re.DOTALL)

console = Console(highlight=False, markup=False, soft_wrap=True)


class Attempt(NamedTuple):
    state: str
    seconds: float
    log: Path  # where Airflow's UI looks, by its default log_filename_template


def newest_attempt(dag_id: str, task_id: str, map_index: str) -> Attempt:
    query = """SELECT state, coalesce(duration, 0), run_id, try_number FROM task_instance
               WHERE dag_id = ? AND task_id = ? AND map_index = ? ORDER BY start_date DESC"""
    with closing(sqlite3.connect(HOME / "airflow.db")) as database:
        state, seconds, run_id, number = database.execute(query, (dag_id, task_id, map_index)).fetchone()
    task = f"task_id={task_id}" if map_index == "-1" else f"task_id={task_id}/map_index={map_index}"
    return Attempt(state, seconds, HOME / f"logs/dag_id={dag_id}/run_id={run_id}/{task}/attempt={number}.log")


def keep_log(attempt: Attempt, lines: list[str]) -> None:
    """`airflow dags test` only prints what a task logs, so the UI would find no file."""
    attempt.log.parent.mkdir(parents=True, exist_ok=True)
    with attempt.log.open("a") as file:  # a sensor's looks share one attempt
        file.writelines(map(as_record, lines))


def as_record(line: str) -> str:
    """The line in the JSON of a task's log. One that only continues a message stays as it is."""
    found = _LOGGED.fullmatch(line.rstrip())
    return f"{json.dumps(found.groupdict())}\n" if found else line


def run_dag(dag_id: str, date: dt.date) -> None:
    conf, log = json.dumps({"date": str(date)}), log_file(f"demo-{date}")
    console.print(f"\nairflow dags test {dag_id} -c '{conf}'", style="bold")
    command = [*AIRFLOW, "dags", "test", dag_id, "-c", conf]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    lines: list[str] = []  # since the last task started or ended
    with (
        log.open("w", buffering=1) as output,
        console.status("starting Airflow") as status,
        child(command, environment(), text=True, errors="replace", **streams) as process,
    ):
        for line in process.stdout or ():
            output.write(line)
            lines.append(line)
            if not (found := _TASK.search(line)):
                continue
            event, task_id, map_index = found.groups()
            name = task_id if map_index == "-1" else f"{task_id} {map_index}"
            status.update(name)
            if event == "end task":
                attempt = newest_attempt(dag_id, task_id, map_index)
                keep_log(attempt, lines)
                console.print(f"  {name:<16}{attempt.state:<9}{attempt.seconds:4.0f} s")
            lines.clear()
        failed = process.wait()
    if failed:
        reasons = _ERROR.findall(log.read_text()) or ["the DAG failed."]
        sys.exit(f"error: {reasons[-1].strip()}\nAirflow's log: {short(log)}")


def show_training(versions: Versions, date: dt.date) -> None:
    version = versions.history().good(before=date + dt.timedelta(1))[-1]
    for name, model in versions.manifest(version).models.items():
        for line in describe_model(model, json.loads((versions.folder(version) / f"{name}/metrics.json").read())):
            console.print(f"  {line}")


def show_result(versions: Versions) -> None:
    embeddings = graphmill.load(versions.home.url, "walks")
    console.print(f"\nNearest to {PRODUCT}, in version {embeddings.version}", style="bold")
    for sku, score in embeddings.similar(PRODUCT, "item", k=8):
        console.print(f"  {score:.3f}  {sku}")
    version = short(versions.folder(embeddings.version).url)
    [first] = pq.read_table(f"{version}/lists/topk/for_user")[:1].to_pylist()
    console.print(f"\nRecommended to {first['id']}, who has clicked none of them", style="bold")
    for sku, reason in zip(first["neighbors"][:4], first["because"], strict=False):
        console.print(f"  {sku}{f', because of {reason}' if reason else ''}")
    console.print("\nFiles", style="bold")
    console.print(f"  report           {version}/report.html")
    console.print(f"  lists            {version}/lists/topk/")
    console.print(f"  embeddings       {version}/walks/embeddings/")
    console.print(f"  ranker's config  {version}/configs/config.yaml")
    console.print(f"  Airflow's logs   {short(HOME)}/logs/")
    console.print(f"\nTry: .venv/bin/graphmill similar {short(CONFIG)} pinewick-tent --model walks\nOr:  make ui")


def main() -> None:
    config = load_config(CONFIG)
    yesterday = data_date(None, config.timezone)
    generate_data()
    with console.status("setting up Airflow's database"):
        migrate()
    for date in (yesterday - dt.timedelta(1), yesterday):
        run_dag(config.name, date)
        show_training(Versions(home_of(config)), date)
    show_result(Versions(home_of(config)))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run goes on from the last finished stage.")
