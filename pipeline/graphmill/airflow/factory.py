"""One DAG for each config."""

import datetime as dt
import os
from itertools import groupby, product
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, task
from airflow.sdk.exceptions import AirflowFailException

from graphmill.airflow.operators import Plan, PlanExport, Publish, Steps, WaitForInput
from graphmill.config.loader import config_files, load_config
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.runner.stages import STAGES, StageType
from graphmill.runtime.terminal import printable_lines
from graphmill.store.run import home_of

_PAGE = """
Turns the inputs **{relations}** into the embeddings **{models}**, and publishes them.

| task | does |
| --- | --- |
| `wait_for_input` | Looks for the day's files until they come, without holding a worker |
| `plan` | Freezes the config and the list of input files for the data date |
| `validate` | Checks every row, and quarantines the bad ones |
| `graph`, `walks` | Build the sharded graph, and sample it, in Spark |
| `inner_<model>` | Trains a member of a blend without the latest period, on which the blend learns to rank |
| `train_<model>` | Trains one model |
| `evaluate_<model>` | Measures the model, and stops the run if it misses a threshold |
| `refit_<model>` | Lets the model learn from what was held out, before it is published |
| `plan_export`, `export` | Write the version's vectors and lists, one task for each shard |
| `publish` | Verifies every file, switches `current.json`, and emits the Asset event |

The **Report** button of `publish`, or of the task that failed, opens the run's report.
A task whose work is done already ends at once, so it is always safe to clear one or to trigger a date again.
After changing the config or the input, trigger a new run, or clear this one from `plan`.
"""


def make_dags(folder: str | os.PathLike[str]) -> list[DAG]:
    """Make a DAG for each YAML file in `folder`.

    A file that is not a valid config gets a DAG tagged `broken`, which shows the error and fails daily. The others
    keep running.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Set GRAPHMILL_CONFIGS to the folder of your configs.")
    dags: dict[str, DAG] = {}
    for path in config_files(folder):
        try:
            dag = make_dag(path)
            if dag.dag_id in dags:
                raise InputError(f'{path}: another config has the name "{dag.dag_id}". Give each its own.')
        except InputError as error:
            dag = _broken_dag(path, printable_lines(str(error)))
        dags[dag.dag_id] = dag
    return list(dags.values())


def make_dag(config_file: str | os.PathLike[str]) -> DAG:
    """Make the DAG of one config. Its id is the config's `name`."""
    path = Path(config_file).absolute()
    config = load_config(path)
    date = Param(
        None,
        type=["null", "string"],
        format="date",
        title="Data date",
        description="The day whose data to read. Left empty, it is the day before the logical date, in UTC.",
    )
    accept_volume = Param(
        None,
        type=["null", "string"],
        title="Accept an unusual volume",
        description="A reason lets the day past the volume gate, and is recorded with the version.",
    )
    dag = DAG(
        config.name,
        schedule=_timetable(path, config.schedule),
        start_date=dt.datetime(2000, 1, 1, tzinfo=dt.UTC),
        catchup=False,
        max_active_runs=1,
        params={"date": date, "accept_volume": accept_volume},
        default_args={"retries": config.airflow.retries, "retry_delay": dt.timedelta(minutes=1)},
        tags={"graphmill"},
        description=f"Graph embeddings: {', '.join(config.models)}",
        doc_md=_PAGE.format(relations=", ".join(config.inputs), models=", ".join(config.models)),
        auto_register=False,
    )
    with dag:
        _wire(config, str(path))
    return dag


def _timetable(path: Path, schedule: str | None) -> CronTriggerTimetable | None:
    # Named outright, since Airflow's own settings can give a cron string data intervals, and so another date.
    if schedule is None:
        return None
    from croniter import croniter

    if not croniter.is_valid(schedule):
        raise InputError(f'{path}: schedule "{schedule}" is not a cron expression. Write it like "0 2 * * *", or null.')
    return CronTriggerTimetable(schedule, timezone="UTC")


def _wire(config: Config, config_file: str) -> None:
    wait = WaitForInput(
        config_file=config_file,
        task_id="wait_for_input",
        poke_interval=config.wait.poll_seconds,
        timeout=config.wait.hours * 3600,
    )
    plan = Plan(config_file=config_file, task_id="plan")
    wait >> plan
    tasks: dict[str, dict[str | None, Any]] = {}  # by stage, and then by model if each has a task of its own
    for task_id, rows in groupby(STAGES.values(), lambda stage: stage.task):
        stages = list(rows)
        upstream = [tasks[name] for stage in stages for name in stage.needs] or [{None: plan}]
        models = [name for name in config.models if stages[0].in_config(config, name)]
        made: dict[str | None, Any] = {}
        for model in models if "{model}" in task_id else [None]:
            before = dict.fromkeys(
                task for each in upstream for task in ([each[model]] if model in each else each.values())
            )
            made[model] = _task(config, stages, model, plan.output, next(iter(before)))
            made[model].set_upstream(list(before))
        tasks |= {stage.name: made for stage in stages}
    for model, settings in config.models.items():
        for stage, earlier in product(("inner", "train"), settings.inputs().models):
            if model in tasks[stage]:
                tasks[stage][earlier] >> tasks[stage][model]


def _task(config: Config, stages: list[StageType], model: str | None, run: Any, before: Any) -> Any:
    stage, train = stages[0], config.train
    settings = {"task_id": stage.task.format(model=model), "run": run, "stages": ",".join(each.name for each in stages)}
    if stage.scope == "shard":
        return Steps.partial(**settings).expand(shard=before.output)
    if stage.runs_in == "hosts":
        settings |= train.model_dump(include={"queue", "pool"}, exclude_none=True)
        if train.hosts > 1 and not train.launch and config.models[str(model)].engine == "distributed":
            return Steps.partial(**settings, model=model).expand(host=list(range(train.hosts)))
    if not stage.folder:
        return Publish(**settings, outlets=[_asset(config)])
    return (PlanExport if stage.task == "plan_export" else Steps)(**settings, model=model)


def _asset(config: Config) -> Asset:
    # Airflow's HDFS provider refuses a URL with no host, and "default" is Hadoop's name for that.
    home = home_of(config).url.replace("hdfs:///", "hdfs://default/", 1)
    uri = f"{home if '://' in home else Path(home).as_uri()}/current.json"
    try:
        return Asset(name=f"graphmill.{config.name}", uri=uri)
    except ValueError as error:
        raise InputError(f'workdir "{config.workdir}" is not a URL that Airflow accepts: {error}.') from None


def _broken_dag(path: Path, message: str) -> DAG:
    def report_error() -> None:
        raise AirflowFailException(message)

    name = "".join(char if char.isalnum() else "_" for char in path.name)
    page = "\n".join(f"    {line}" for line in message.splitlines())
    with DAG(
        f"broken_{name}",
        schedule="@daily",
        is_paused_upon_creation=False,  # paused, it would hide that the real DAG no longer runs
        tags={"graphmill", "broken"},
        doc_md=page,
        auto_register=False,
    ) as dag:
        task(report_error)()
    return dag
