"""The DAG's tasks. They pass each other the URL of the run's folder, and never data."""

import datetime as dt
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSensorTimeout

from graphmill.airflow.child import no_retry_on_bad_input, run_python, run_step
from graphmill.airflow.links import announce, report_url, whole_url
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError, InputError
from graphmill.runner.alerts import Alerter
from graphmill.runner.shadows import record_crash
from graphmill.runtime.usage import format_bytes
from graphmill.store.log import IncompleteLogError
from graphmill.store.run import Run, home_of
from graphmill.store.run_status import Wait, clear_status, record_stop, record_wait

PROPAGATE = "propagate"
_AWAITED_DAYS = 3  # the data of an older date is not on its way
_WAITING = (
    "It looks every %g s for up to %g hours (wait.hours), and fails at %s UTC. "
    "Later runs queue behind it. To cancel it, mark this run as failed."
)


def run_date(config: Config, context: Any) -> dt.date:
    """The `date` parameter, or else the day before the run's time. A manual run may have no logical date."""
    dag_run, given = context["dag_run"], context["params"].get("date")
    return data_date(given and given.strip(), config.timezone, dag_run.logical_date or dag_run.run_after)


def alerter_of(config: Config) -> Alerter:
    return Alerter(config, lambda folder: whole_url(report_url(config.name, folder)))


def alert_on_failure(config: Config, context: Any) -> None:
    """Airflow calls this once a task has no retry left. It tells the home page too."""
    task, dag_run, run = context["ti"], context["dag_run"], None
    date: object = context["params"].get("date")
    with suppress(Exception):  # either may be what has failed
        date = run_date(config, context)
        run = Run.open(task.xcom_pull("plan"))
    # A bad config or delete list stops `forget` too, and the task that met it first has said so.
    is_bad_input = isinstance(context.get("exception"), AirflowFailException)
    has_own_alert = task.task_id.startswith("sink_") or (task.task_id == "forget" and not is_bad_input)
    once_for = dag_run.run_id, dag_run.clear_number, str(dag_run.start_date), has_own_alert and task.task_id
    if not task.task_id.startswith("sink_"):  # which the page shows from the sink's own state
        record_stop(config, date, _cause(context), run, replace=task.task_id != "forget")
    alerter_of(config).stopped(date, _cause(context), run, once_for)


def note_trial_failure(model: str, context: Any) -> None:
    """A task that timed out or was killed could not say so itself. The alert comes from `publish`."""
    record_crash(Run.open(context["ti"].xcom_pull("plan")), model, _cause(context))


def _cause(context: Any) -> str:
    why = context.get("exception") or "its worker was lost, or it was stopped."
    return f"Task {context['ti'].task_id} failed: {why}"


def alert_on_timeout(config: Config, context: Any) -> None:
    if context.get("reason") == "timed_out":
        date, cause = context["dag_run"].run_id, "It took longer than the DAG's dagrun_timeout."
        with suppress(Exception):  # the date may be what is wrong
            date = run_date(config, context)
        record_stop(config, date, cause, None)
        alerter_of(config).stopped(date, cause, None)


class ConfigTask(BaseOperator):
    """A task that reads the config as it is now, and not as the run's plan froze it."""

    def __init__(self, *, config_file: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.config_file = config_file


class WaitForInput(ConfigTask, BaseSensorOperator):
    def __init__(self, **settings: Any) -> None:
        super().__init__(mode="reschedule", **settings)  # so that no worker is held between looks
        self._missing: list[str] = []

    def execute(self, context: Any) -> Any:
        try:
            return super().execute(context)
        except AirflowSensorTimeout as error:
            raise AirflowSensorTimeout(f"{error} These have not come: {', '.join(self._missing)}") from None

    def poke(self, context: Any) -> bool:
        from graphmill.ingest.partitions import missing_inputs

        with no_retry_on_bad_input():
            date = run_date(config := load_config(self.config_file), context)
            self.log.info("The data date is %s: %s.", date, _source_of_date(config, context))
            self._missing = missing_inputs(config, date)
            if not self._missing:
                self.log.info("Its input is there.")
                clear_status(home_of(config), date)
                return True
            _require_awaitable(config, date, self._missing[0])
        for path in self._missing:
            self.log.info("waiting for %s", path)
        now, since = dt.datetime.now(dt.UTC), context["ti"].get_first_reschedule_date(context)
        wait = Wait(
            dag_run=context["dag_run"].run_id,
            since=since or now,
            next_look=now + dt.timedelta(seconds=self.poke_interval),
            deadline=(since or now) + dt.timedelta(seconds=self.timeout),
        )
        self.log.info(_WAITING, self.poke_interval, self.timeout / 3600, f"{wait.deadline:%Y-%m-%d %H:%M}")
        record_wait(config, date, self._missing, wait)
        if since:
            alerter_of(config).late(date, self._missing, (now - since) / dt.timedelta(hours=1))
        return False


def _source_of_date(config: Config, context: Any) -> str:
    if (context["params"].get("date") or "").strip():
        return "the run's date parameter gives it"
    time = "logical date" if context["dag_run"].logical_date else "start"
    return f"the date parameter is empty, so it is the day before the run's {time}, in {config.timezone}"


def _require_awaitable(config: Config, date: dt.date, missing: str) -> None:
    from graphmill.ingest.partitions import dates_with_input

    age, waits = (data_date(None, config.timezone) - date).days + 1, config.wait.hours / 24
    if not -1 - waits <= age <= _AWAITED_DAYS + waits:
        dates = dates_with_input(config)
        known = f"There is input for {len(dates)} dates from {dates[0]} to {dates[-1]}. The latest: " if dates else ""
        raise InputError(
            f"{missing} is not there, and {date} is too far from today to wait for.\n"
            f"{known}{', '.join(dates[-7:]) or 'No date was found beside it. Check the path'}."
        )


class Plan(ConfigTask):
    def execute(self, context: Any) -> str:
        from graphmill.runner.plan import start_run

        with no_retry_on_bad_input():
            config = load_config(self.config_file)
            reasons = (context["params"].get(name) for name in ("accept_volume", "accept_quality"))
            run = start_run(config, run_date(config, context), *reasons)
        for name, partitions in run.plan.inputs.items():
            sizes = [file.size for each in partitions for file in each.files]
            self.log.info("%s for %s: %d files of %s", name, run.plan.date, len(sizes), format_bytes(sum(sizes)))
        self.log.info("The previous version is %s. The run's folder: %s", run.plan.previous or "none", run.folder)
        return run.folder.url


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Airflow asks when the task ends. A task that left no report gets no button."""
        run = Run.open(operator.run)
        with suppress(IncompleteLogError):  # which the task itself has reported
            if version := run.published_version():
                return report_url(run.config.name, f"versions/{version}")
        return report_url(run.config.name, run.path) if run.report_file.exists() else ""


class Steps(BaseOperator):
    """Carries out the run's steps of some stages, in a child process."""

    template_fields = ("run",)
    operator_extra_links = (ReportLink(),)

    def __init__(
        self,
        *,
        run: Any,
        stages: str,
        model: str | None = None,
        shard: int | None = None,
        host: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.run, self.stages, self.model, self.shard, self.host = run, stages, model, shard, host

    def execute(self, context: Any) -> Any:
        run_step(self.run, self.stages, model=self.model, shard=self.shard, host=self.host)


class PlanExport(Steps):
    """Builds the indexes that the shards share, and lists the shards."""

    def execute(self, context: Any) -> list[int]:
        run = Run.open(self.run)
        if run.config.lists:
            super().execute(context)
        self.log.info("The export has %d shards, and %d lists.", run.export_shards, len(run.config.lists))
        return list(range(run.export_shards))


class Publish(ConfigTask, Steps):
    def execute(self, context: Any) -> str:
        run, extra = Run.open(self.run), {}
        try:
            super().execute(context)
        except AirflowException:
            if PROPAGATE not in self.downstream_task_ids or not run.published_version():
                raise
            # Failing here would hold back the sinks and the event of a version that is live.
            run.versions.sync_copies()  # unless it is current.json that could not be written
            self.log.warning("The task %s tries the outputs again, and fails the run if it must.", PROPAGATE)
            extra["propagated"] = False
        version, live = run.published_version() or "", run.versions.live()
        if run.versions.original_of(live) == version:
            version = live  # which may be a cleaned copy
        announce(context, run.versions, version, **extra)
        with suppress(GraphmillError):  # a config that was broken since the plan
            alerter_of(load_config(self.config_file)).after_publishing(run)
        return version


class SyncSink(ConfigTask):
    """Brings a sink to the live version, whichever that is by now."""

    def __init__(self, *, sink: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.sink = sink

    def execute(self, context: Any) -> None:
        run_python(["-m", "graphmill", "sync", self.config_file, f"--sink={self.sink}"], self.task_id)


class Forget(ConfigTask):
    """Takes deleted IDs out of what is live, so that a deletion does not wait for a good day."""

    def execute(self, context: Any) -> None:
        command = ["-m", "graphmill", "forget", self.config_file]
        with suppress(InputError):  # an impossible date is no reason to wait, and the command has its own default
            command.append(f"--date={run_date(load_config(self.config_file), context)}")
        run_python(command, self.task_id)
