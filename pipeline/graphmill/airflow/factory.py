"""One DAG for each config."""

import datetime as dt
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronTriggerTimetable, Param, task
from airflow.sdk.exceptions import AirflowFailException

from graphmill.airflow import placement
from graphmill.airflow.hosts import Host
from graphmill.airflow.links import asset_of, home_url
from graphmill.airflow.operators import (
    PROPAGATE,
    Forget,
    Plan,
    PlanExport,
    Publish,
    Steps,
    SyncSink,
    WaitForInput,
    alert_on_failure,
    alert_on_timeout,
    note_trial_failure,
)
from graphmill.config.description import describe_config
from graphmill.config.loader import config_files, load_config
from graphmill.config.schema import Config
from graphmill.errors import InputError, suggest
from graphmill.runner.alerts import alert_on_broken_config
from graphmill.runner.stages import STAGES, StageType, Step, is_trial, models_in_order, place_of
from graphmill.runtime.terminal import printable_lines

TaskArgs = Mapping[str, Mapping[str, Any]]

_KINDS = ("wait", "plan", "spark", "train", "evaluate", "export", "shadow", "publish", "sink", "forget")
_TASKS = """
### Tasks

| task | does |
| --- | --- |
| `wait_for_input` | Looks for the day's files until they come, without holding a worker |
| `plan` | Freezes the config and the list of input files for the data date |
| `validate` | Checks every row, and quarantines the bad ones |
| `graph`, `walks` | Build the sharded graph, sample it, and fit the lists' baselines, in Spark |
| `inner_<model>` | Trains a member of a blend without the latest period, on which the blend learns to rank |
| `train_<model>` | Trains one model |
| `evaluate_<model>` | Measures the model, and stops the run if it misses a threshold |
| `refit_<model>` | Lets the model learn from what was held out, before it is published |
| `plan_export`, `export` | Write the version's vectors and lists, one task for each shard |
| `walks_<shadow>` to `after_<shadow>` | Make a shadow model. If one fails, the version goes without that model |
| `publish` | Verifies every file, switches `current.json`, and emits the Asset event |
| `sink_<name>` | Brings one Postgres or Redis server to the live version |
| `propagate` | Fails the run if the version's `propagate` outputs cannot be written |
| `forget` | Takes deleted IDs out of the live version, however the run has ended |

The **Report** button of `publish`, or of the task that failed, opens the run's report.
A task whose work is done already ends at once, so it is always safe to clear one or to trigger a date again.
After changing the config or the input, trigger a new run, or clear this one from `plan`.
"""


def make_dags(folder: str | os.PathLike[str], *, task_args: TaskArgs | None = None, **dag_args: Any) -> list[DAG]:
    """Make a DAG for each YAML file in `folder`, with the arguments of `make_dag`.

    A file that is not a valid config gets a DAG tagged `broken`, which shows the error and fails daily. The others
    keep running.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Set GRAPHMILL_CONFIGS to the folder of your configs.")
    _check_kinds(task_args or {})
    dags: dict[str, DAG] = {}
    for path in config_files(folder):
        try:
            dag = make_dag(path, task_args=task_args, **dag_args)
            if dag.dag_id in dags:
                raise InputError(f'{path}: another config has the name "{dag.dag_id}". Give each its own.')
        except InputError as error:
            dag = _broken_dag(path, printable_lines(str(error)), dag_args)
        dags[dag.dag_id] = dag
    return list(dags.values())


def make_dag(config_file: str | os.PathLike[str], *, task_args: TaskArgs | None = None, **dag_args: Any) -> DAG:
    """Make the DAG of one config. Its id is the config's `name`.

    `dag_args` go to Airflow's `DAG`. Its `tags`, `params` and `default_args` are added to graphmill's own.
    `task_args` has operator arguments for each kind of task: `wait`, `plan`, `spark`, `train`, `evaluate`, `export`,
    `publish`, `sink` and `forget`. Those under `shadow` are added for every task of a shadow model.
    """
    _check_kinds(task_args := task_args or {})
    path = Path(config_file).absolute()
    config = load_config(path)
    # As plain text, since the form's date picker sends an impossible date as no date at all.
    date = Param(
        None,
        type=["null", "string"],
        title="Data date",
        description="The day whose data to read, written as YYYY-MM-DD. "
        f"Left empty, it is the day before the logical date, in {config.timezone}.",
    )
    accept_volume = Param(
        None,
        type=["null", "string"],
        title="Accept an unusual volume",
        description="A reason lets the day past the volume gate, and is recorded with the version.",
    )
    accept_quality = Param(
        None,
        type=["null", "string"],
        title="Accept unusual lists",
        description="A reason lets the lists past the default gates on quality, and is recorded with the version.",
    )
    params = {"date": date, "accept_volume": accept_volume, "accept_quality": accept_quality}
    defaults = {
        "retries": config.airflow.retries,
        "retry_delay": dt.timedelta(minutes=1),
        "execution_timeout": dt.timedelta(hours=config.airflow.timeout_hours),
        **dag_args.get("default_args", {}),
    }
    settings = {
        "schedule": timetable_of(path, config),
        "start_date": dt.datetime(2000, 1, 1, tzinfo=dt.UTC),
        "catchup": False,
        "max_active_runs": 1,
        "description": f"Makes {', '.join(config.lists or config.models)} from {', '.join(config.inputs)}",
        "doc_md": _page(config),
        "auto_register": False,
        **dag_args,
        "params": {**params, **dag_args.get("params", {})},
        "default_args": defaults,
        "tags": {"graphmill", *dag_args.get("tags", ())},
    }
    if settings.get("dagrun_timeout"):  # which skips the tasks, so that none fails

        def alert(context: Any) -> None:
            alert_on_timeout(config, context)

        settings["on_failure_callback"] = [alert, *_callbacks(settings)]
    arguments = partial(_arguments, config, defaults, task_args)
    placement.make_room_for_hosts(config, str(path), settings, defaults | arguments("train"))
    with DAG(config.name, **settings) as dag:
        _wire_stages(dag, config, str(path), arguments)
        _wire_trials(dag, config, str(path), partial(_trial_arguments, config, defaults, task_args))
        _wire_delivery(dag, config, str(path), arguments)
    return dag


def _check_kinds(task_args: TaskArgs) -> None:
    for kind in (kind for kind in task_args if kind not in _KINDS):
        raise InputError(f'task_args: there is no kind of task "{kind}". {suggest(kind, _KINDS)}')


def _arguments(config: Config, defaults: dict[str, Any], task_args: TaskArgs, kind: str) -> dict[str, Any]:
    arguments = placement.place(config, kind, defaults, task_args.get(kind, {}))

    def alert(context: Any) -> None:
        alert_on_failure(config, context)

    arguments["on_failure_callback"] = [alert, *_callbacks(defaults | arguments)]
    return arguments


def _trial_arguments(
    config: Config, defaults: dict[str, Any], task_args: TaskArgs, kind: str, model: str
) -> dict[str, Any]:
    """Publishing waits for a trial, so by default it has no retry."""
    given = {**task_args.get(kind, {}), "retries": 0, **task_args.get("shadow", {})}
    arguments = placement.place(config, kind, defaults, given)

    def note(context: Any) -> None:
        note_trial_failure(model, context)

    return arguments | {"on_failure_callback": [note, *_callbacks(defaults | arguments)]}


def _callbacks(arguments: dict[str, Any]) -> list[Any]:
    given = arguments.get("on_failure_callback") or []
    return [given] if callable(given) else list(given)


def _page(config: Config) -> str:
    lines = [
        f"[The pipeline's home page]({home_url(config.name)}) has what is live, each version's report, and a look-up."
    ]
    for heading, sentences in describe_config(config).items():
        escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(each.split())) for each in sentences)
        lines += ["", f"### {heading}", "", *(f"- {each}" for each in escaped)]
    return "\n".join([*lines, _TASKS])


def timetable_of(path: Path, config: Config) -> CronTriggerTimetable | None:
    # Named outright, since Airflow's own settings can give a cron string data intervals, and so another date.
    if (schedule := config.schedule) is None:
        return None
    from croniter import croniter

    if not croniter.is_valid(schedule):
        raise InputError(f'{path}: schedule "{schedule}" is not a cron expression. Write it like "0 2 * * *", or null.')
    return CronTriggerTimetable(schedule, timezone=config.timezone)


def _wire_stages(dag: DAG, config: Config, config_file: str, arguments: Callable[[str], dict[str, Any]]) -> None:
    waiting: dict[str, Any] = {"poke_interval": config.wait.poll_seconds, "timeout": config.wait.hours * 3600}
    wait = WaitForInput(config_file=config_file, task_id="wait_for_input", **waiting | arguments("wait"))
    plan = Plan(config_file=config_file, task_id="plan", **arguments("plan"))
    wait >> plan
    tasks: dict[str, dict[str | None, Any]] = {}  # by stage, and then by model if each has a task of its own
    for task_id, rows in groupby(STAGES.values(), lambda stage: stage.task):
        stages = list(rows)
        upstream = [tasks[name] for stage in stages for name in stage.needs if name in tasks] or [{None: plan}]
        wanted = (name for name in config.models if stages[0].in_config(config, name)) if "{model}" in task_id else ()
        models = [name for name in wanted if not is_trial(config, Step(stages[0].name, name))]
        made: dict[str | None, Any] = {}
        for model in models if "{model}" in task_id else [None]:
            before = dict.fromkeys(
                task for each in upstream for task in ([each[model]] if model in each else each.values())
            )
            settings = {"run": plan.output, **arguments(_kind_of(config, stages[0], model))}
            settings["task_id"] = task_id.format(model=model)
            made[model] = _task(config, config_file, stages, model, next(iter(before)), settings)
            made[model].set_upstream(list(before))
        tasks |= {stage.name: made for stage in stages}
    for model, algorithm in config.models.items():
        for stage, earlier in product(("inner", "train"), algorithm.inputs().models):
            if model in tasks[stage]:
                tasks[stage][earlier] >> tasks[stage][model]
    training: dict[str, set[str]] = {}  # by kind
    for row in (each for each in STAGES.values() if each.runs_in == "hosts"):
        for model, each in tasks[row.name].items():
            training.setdefault(_kind_of(config, row, model), set()).add(each.task_id)
    for task_ids in training.values():
        placement.take_turns(config, dag, task_ids)


def _wire_trials(dag: DAG, config: Config, config_file: str, arguments: Callable[[str, str], dict[str, Any]]) -> None:
    """Each shadow has a chain of tasks of its own, between the export and `publish`.

    The chains take turns, so that none takes memory or slots from another model. Each ends in a task that succeeds
    however the chain has ended. `publish` still needs `export`, so a regular model's failure stops it.
    """
    export = dag.get_task("export")
    before: list[Any] = [export]
    for model in models_in_order(config):
        own = (each for each in STAGES.values() if each.scope == "model" and each.in_config(config, model))
        trial = [stage for stage in own if is_trial(config, Step(stage.name, model))]
        for task_id, rows in groupby(trial, lambda stage: stage.task):
            stages = list(rows)
            settings = {"run": dag.get_task("plan").output, **arguments(_kind_of(config, stages[0], model), model)}
            settings["task_id"] = task_id.format(model=model) if "{model}" in task_id else f"{task_id}_{model}"
            made = _task(config, config_file, stages, model, None, settings)
            made.set_upstream(before)
            before = [made]
        if trial:
            end = EmptyOperator(task_id=f"after_{model}", trigger_rule="all_done")
            end.set_upstream(before)
            end >> dag.get_task("publish")
            before = [export, end]


def _wire_delivery(dag: DAG, config: Config, config_file: str, arguments: Callable[[str], dict[str, Any]]) -> None:
    publish = dag.get_task("publish")
    for sink in config.sinks:
        publish >> SyncSink(config_file=config_file, sink=sink, task_id=f"sink_{sink}", **arguments("sink"))
    if any(entry.output for entry in config.propagate):
        # Publishing again only finishes what was left undone.
        settings: dict[str, Any] = arguments("publish") | {"outlets": []}
        publish >> Steps(run=dag.get_task("plan").output, stages="publish", task_id=PROPAGATE, **settings)
    if config.delete:
        # A teardown runs however the tasks before it have ended, and has no say in the run's state.
        last = dag.leaves
        Forget(config_file=config_file, task_id="forget", **arguments("forget")).as_teardown().set_upstream(last)


def _kind_of(config: Config, stage: StageType, model: str | None) -> str:
    if stage.task in ("plan_export", "export"):
        return "export"
    return {"spark": "spark", "workers": "spark", "hosts": "train"}.get(place_of(config, stage, model)) or stage.name


def _task(
    config: Config, config_file: str, stages: list[StageType], model: str | None, before: Any, settings: dict[str, Any]
) -> Any:
    stage = stages[0]
    settings["stages"] = ",".join(each.name for each in stages)
    if stage.scope == "shard":
        return Steps.partial(**settings).expand(shard=before.output)
    if stage.runs_in == "hosts" and placement.is_mapped_over_hosts(config, str(model)):
        settings = placement.priority_of_hosts(config) | settings
        return Host.partial(**settings, model=model).expand(host=list(range(config.train.hosts)))
    if not stage.folder:
        outlets = [asset_of(config), *settings.pop("outlets", ())]
        return Publish(**settings, config_file=config_file, outlets=outlets)
    return (PlanExport if settings["task_id"] == "plan_export" else Steps)(**settings, model=model)


def broken_dag_id(path: Path) -> str:
    return "broken_" + "".join(char if char.isalnum() else "_" for char in path.name)


def _broken_dag(path: Path, message: str, dag_args: dict[str, Any]) -> DAG:
    def report_error() -> None:
        alert_on_broken_config(path, message)
        raise AirflowFailException(message)

    page = "\n".join(f"    {line}" for line in message.splitlines())
    with DAG(
        broken_dag_id(path),
        schedule="@daily",
        is_paused_upon_creation=False,  # paused, it would hide that the real DAG no longer runs
        tags={"graphmill", "broken", *dag_args.get("tags", ())},
        doc_md=page,
        auto_register=False,
        **{key: dag_args[key] for key in ("default_args", "on_failure_callback", "access_control") if key in dag_args},
    ) as dag:
        task(report_error)()
    return dag
