"""A small DAG beside each pipeline, for what happens between its runs: a rollback, and a version that goes stale."""

import datetime as dt
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable
from airflow.sdk.exceptions import AirflowSkipException

from graphmill.airflow.child import no_retry_on_bad_input
from graphmill.airflow.links import announce, asset_of
from graphmill.airflow.operators import ConfigTask, alerter_of
from graphmill.config.loader import config_files, load_config
from graphmill.errors import InputError
from graphmill.store.run import home_of
from graphmill.store.versions import Versions

_PAGE = """
Every ten minutes, this announces a rollback of `{name}`, or a cleaned copy, to the DAGs that listen for its Asset. It
also sends an alert if the live version is stale. The task is skipped when there is nothing to announce.
"""


class Watch(ConfigTask):
    def execute(self, context: Any) -> str:
        with no_retry_on_bad_input():
            config = load_config(self.config_file)
            alerter_of(config).if_stale()
            live = (versions := Versions(home_of(config))).history().live
        for rollback in versions.log.rollbacks()[-1:]:
            events = context["inlet_events"][self.inlets[0]].after(rollback.at.isoformat())
            if live and live == rollback.version and not any(each.extra.get("version") == live for each in events):
                self.log.info("announcing the rollback to %s, made at %s", live, rollback.at)
                announce(context, versions, live, rollback=True)
                return live
        raise AirflowSkipException(f"{live or 'No version'} is live, and there is no rollback to announce.")


def make_monitors(path: str | os.PathLike[str], **dag_args: Any) -> list[DAG]:
    """Make the DAG `<name>.monitor` for a config, or for each valid config in a folder. `dag_args` go to each `DAG`.

    It announces a rollback to the DAGs that listen for the pipeline's Asset, and sends the alert on a stale version.
    """
    dags: dict[str, DAG] = {}
    for file in config_files(path) if Path(path).is_dir() else [Path(path)]:
        with suppress(InputError):  # which the pipeline's own DAG reports
            config = load_config(file)
            settings: dict[str, Any] = {
                "schedule": CronTriggerTimetable("*/10 * * * *", timezone="UTC"),
                "start_date": dt.datetime(2000, 1, 1, tzinfo=dt.UTC),
                "catchup": False,
                "max_active_runs": 1,
                "is_paused_upon_creation": False,  # a paused pipeline is one of the things to notice
                "tags": {"graphmill", "monitor"},
                "doc_md": _PAGE.format(name=config.name),
            }
            with DAG(f"{config.name}.monitor", auto_register=False, **settings | dag_args) as dag:
                assets, limit = [asset_of(config)], dt.timedelta(minutes=10)
                Watch(
                    task_id="watch",
                    config_file=str(file.absolute()),
                    inlets=assets,
                    outlets=assets,
                    execution_timeout=limit,
                )
            dags.setdefault(config.name, dag)
    return list(dags.values())
