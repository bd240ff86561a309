"""One DAG for each config."""

import datetime as dt
import os
from pathlib import Path

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, task
from airflow.sdk.exceptions import AirflowFailException

from graphmill.airflow.operators import Plan, PlanExport, Publish, Steps, WaitForInput
from graphmill.config.loader import config_files, load_config
from graphmill.config.neural import Gnn
from graphmill.config.schema import Config
from graphmill.errors import InputError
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
| `train_<model>` | Trains one model |
| `evaluate_<model>` | Measures the model, and stops the run if it misses a threshold |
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
    run = (plan := Plan(config_file=config_file, task_id="plan")).output
    walks = Steps(run=run, stages="walks,inherit,labels", task_id="walks")
    (
        wait
        >> plan
        >> Steps(run=run, stages="validate", task_id="validate")
        >> Steps(run=run, stages="graph", task_id="graph")
        >> walks
    )
    shards = PlanExport(run=run, stages="index", task_id="plan_export")
    placement = config.train.model_dump(include={"queue", "pool"}, exclude_none=True)
    trainers = {}
    for model in config.models:
        settings = {"task_id": f"train_{model}", "run": run, "stages": "train", "model": model, **placement}
        mapped = config.train.hosts > 1 and not config.train.launch
        train = Steps.partial(**settings).expand(host=list(range(config.train.hosts))) if mapped else Steps(**settings)
        walks >> train >> Steps(run=run, stages="evaluate", model=model, task_id=f"evaluate_{model}") >> shards
        trainers[model] = train
    for model, its_settings in config.models.items():
        if isinstance(its_settings, Gnn) and its_settings.init_from:
            trainers[its_settings.init_from] >> trainers[model]
    export = Steps.partial(task_id="export", run=run, stages="export").expand(shard=shards.output)
    export >> Publish(run=run, stages="publish", task_id="publish", outlets=[_asset(config)])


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
