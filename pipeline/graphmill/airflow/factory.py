"""One DAG for each config. Tasks pass each other the URL of the run's folder, and never data."""

import datetime as dt
import os
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from graphmill.airflow.child import no_retry_on_bad_input, run_step
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.store.run import Run, home_of

_PAGE = """
Turns the relations **{relations}** into the embeddings **{models}**, and publishes them.

| task | does |
| --- | --- |
| `plan` | Freezes the config and the list of input files for the data date |
| `validate` | Checks every row, and quarantines the bad ones |
| `graph`, `walks` | Build the sharded graph, and sample it, in Spark |
| `train_<model>` | Trains one model with torchrun |
| `plan_export`, `export` | Write the version's files, one task for each shard |
| `publish` | Verifies every file, switches `current.json`, and emits the Asset event |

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
    for path in sorted(path for path in Path(folder).glob("[!.]*") if path.suffix in (".yaml", ".yml")):
        try:
            dag = make_dag(path)
            if dag.dag_id in dags:
                raise InputError(f'{path}: another config has the name "{dag.dag_id}". Give each its own.')
        except InputError as error:
            dag = _broken_dag(path, str(error))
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
    dag = DAG(
        config.name,
        schedule=_timetable(path, config.schedule),
        start_date=dt.datetime(2000, 1, 1, tzinfo=dt.UTC),
        catchup=False,
        max_active_runs=1,
        params={"date": date},
        default_args={"retries": config.airflow.retries, "retry_delay": dt.timedelta(minutes=1)},
        tags={"graphmill"},
        description=f"Graph embeddings: {', '.join(config.models)}",
        doc_md=_PAGE.format(relations=", ".join(config.edges), models=", ".join(config.models)),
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
    def step(task_id: str, **settings: Any) -> Any:
        return task(task_id=task_id, **settings)(_step)

    run: Any = task(task_id="plan")(_plan)(config_file)
    walks = step("validate")(run, "validate") >> step("graph")(run, "graph") >> step("walks")(run, "walks")
    shards = task(task_id="plan_export")(_plan_export)(run)
    placement = {key: value for key, value in config.train.model_dump(include={"queue", "pool"}).items() if value}
    for model in config.models:
        trainer = step(f"train_{model}", **placement)
        if config.train.hosts > 1 and not config.train.launch:
            trained = trainer.partial(run=run, stage="train", model=model).expand(host=list(range(config.train.hosts)))
        else:
            trained = trainer(run, "train", model)
        walks >> trained >> shards
    exported = step("export").partial(run=run, stage="export").expand(shard=shards)
    exported >> task(task_id="publish", outlets=[_asset(config)])(_publish)(run)


def _asset(config: Config) -> Asset:
    home = home_of(config).url
    uri = f"{home if '://' in home else Path(home).as_uri()}/current.json"
    try:
        return Asset(name=f"graphmill.{config.name}", uri=uri)
    except ValueError as error:
        raise InputError(f'workdir "{config.workdir}" is not a URL that Airflow accepts: {error}.') from None


def run_date(context: Any) -> dt.date:
    """The `date` parameter, or else the day before the run's time. A manual run may have no logical date."""
    dag_run = context["dag_run"]
    return data_date(context["params"].get("date"), dag_run.logical_date or dag_run.run_after)


def _plan(config_file: str) -> str:
    from graphmill.ingest.plan import start_run

    with no_retry_on_bad_input():
        return start_run(load_config(config_file), run_date(get_current_context())).folder.url


def _step(run: str, stage: str, model: str | None = None, shard: int | None = None, host: int | None = None) -> None:
    run_step(run, stage, model=model, shard=shard, host=host)


def _plan_export(run: str) -> list[int]:
    return list(range(Run.open(run).config.export.shards))


def _publish(run: str) -> str:
    run_step(run, "publish")
    this, context = Run.open(run), get_current_context()
    version = this.published_version() or ""
    context["outlet_events"][context["outlets"][0]].extra = {
        "version": version,
        "date": str(this.plan.date),
        "url": this.versions.folder(version).url,
        "live": this.versions.live() == version,
    }
    return version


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
