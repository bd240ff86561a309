"""Serves the reports from Airflow's API server, behind its login, since a browser cannot open the workdir."""

import os
import re
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import conf
from airflow.sdk.plugins_manager import AirflowPlugin

from graphmill.config.loader import config_files, load_config
from graphmill.errors import GraphmillError
from graphmill.store.run import home_of

_PREFIX = "/graphmill"
# Reports and Data Docs, and nothing else of the workdir.
_SERVED = re.compile(
    r"(versions/[\d-]+\.\d+|runs/[\d-]+/\w+)/report\.html|stages/validate-\w+/\w+/data_docs(/\w[\w.-]*)+\.(html|css)"
)
# The pages come from storage, so they get no scripts and none of the Airflow session.
_HEADERS = {"Content-Security-Policy": "sandbox allow-same-origin", "X-Content-Type-Options": "nosniff"}


def report_url(dag_id: str, folder: str) -> str:
    base = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
    return f"{base}{_PREFIX}/{dag_id}/{folder}/report.html"


def read_page(dag_id: str, path: str) -> bytes | None:
    folder = os.environ.get("GRAPHMILL_CONFIGS")
    for file in config_files(folder) if folder and _SERVED.fullmatch(path) else ():
        try:
            if (config := load_config(file)).name == dag_id:
                return (home_of(config) / path).read()
        except (GraphmillError, FileNotFoundError):
            continue
    return None


class _Pages:
    """An ASGI app. Every Airflow process loads plugins, so the web framework is imported on the first request."""

    @cached_property
    def _app(self) -> Any:
        from airflow.api_fastapi.core_api.security import requires_access_dag
        from fastapi import Depends, FastAPI, HTTPException, Response

        app = FastAPI(openapi_url=None)

        @app.get("/{dag_id}/{path:path}", dependencies=[Depends(requires_access_dag("GET"))])
        def page(dag_id: str, path: str) -> Response:
            if (data := read_page(dag_id, path)) is None:
                raise HTTPException(404, "No such report. The API server needs GRAPHMILL_CONFIGS and the workdir.")
            return Response(data, headers=_HEADERS, media_type="text/css" if path.endswith(".css") else "text/html")

        return app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "graphmill"
    fastapi_apps = [{"name": "graphmill reports", "app": _Pages(), "url_prefix": _PREFIX}]
