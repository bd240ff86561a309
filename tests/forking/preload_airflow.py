"""What the forks of one Airflow share. It reads its settings as it is imported, so they are the server's."""

# ruff: noqa: F401
import airflow.api_fastapi.execution_api.app
import airflow.api_fastapi.execution_api.routes
import airflow.api_fastapi.execution_api.versions
import airflow.cli.commands.dag_command
import airflow.sdk.execution_time.task_runner
from airflow.sdk.execution_time.supervisor import in_process_api_server

import graphmill.airflow.factory
import graphmill.runner.plan

# `dags test` makes the routes of every version of the tasks' API at its first request, which takes seconds.
in_process_api_server().app._cadwyn_initialize()
