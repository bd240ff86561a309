"""The DAG's tasks. They pass each other the URL of the run's folder, and never data."""

import datetime as dt
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator

from graphmill.airflow.child import no_retry_on_bad_input, run_step
from graphmill.airflow.plugin import report_url
from graphmill.config.dates import data_date
from graphmill.config.loader import load_config
from graphmill.store.log import IncompleteLogError
from graphmill.store.run import Run


def run_date(context: Any) -> dt.date:
    """The `date` parameter, or else the day before the run's time. A manual run may have no logical date."""
    dag_run = context["dag_run"]
    return data_date(context["params"].get("date"), dag_run.logical_date or dag_run.run_after)


class WaitForInput(BaseSensorOperator):
    def __init__(self, *, config_file: str, **settings: Any) -> None:
        super().__init__(mode="reschedule", **settings)  # so that no worker is held between looks
        self.config_file = config_file

    def poke(self, context: Any) -> bool:
        from graphmill.ingest.partitions import missing_inputs

        with no_retry_on_bad_input():
            missing = missing_inputs(load_config(self.config_file), run_date(context))
        for path in missing:
            self.log.info("waiting for %s", path)
        return not missing


class Plan(BaseOperator):
    def __init__(self, *, config_file: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.config_file = config_file

    def execute(self, context: Any) -> str:
        from graphmill.runner.plan import start_run

        with no_retry_on_bad_input():
            reason = context["params"].get("accept_volume")
            return start_run(load_config(self.config_file), run_date(context), reason).folder.url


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
        config = Run.open(self.run).config
        if any(model.topk for model in config.models.values()):
            super().execute(context)
        return list(range(config.export.shards))


class Publish(Steps):
    def execute(self, context: Any) -> str:
        super().execute(context)
        run = Run.open(self.run)
        version = run.published_version() or ""
        context["outlet_events"][context["outlets"][0]].extra = {
            "version": version,
            "date": str(run.plan.date),
            "url": run.versions.folder(version).url,
            "live": run.versions.live() == version,
        }
        return version
