"""The pages under `/graphmill/`. Each needs Airflow's login and the right to read the DAG, and none changes a thing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from graphmill.airflow.links import PREFIX, airflow_url, home_url
from graphmill.config.loader import config_files, load_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError
from graphmill.report.page import render, render_message
from graphmill.report.site import NoSuchPageError, Site

# The pages show what comes from storage, so they get no scripts.
_SANDBOX = "sandbox allow-same-origin"
_MAY_READ = [Depends(requires_access_dag("GET"))]

app = FastAPI(openapi_url=None)


def _respond(page: str | bytes, status: int = 200, kind: str = "text/html", sandbox: str = _SANDBOX) -> Response:
    headers = {"Content-Security-Policy": sandbox, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return Response(page, status, headers, kind)


def _configs() -> Iterator[Config]:
    for file in config_files(folder) if (folder := os.environ.get("GRAPHMILL_CONFIGS")) else ():
        with suppress(GraphmillError):  # which its DAG reports
            yield load_config(file)


def _site(config: Config) -> Site:
    return Site(config, home_url(config.name), airflow_url(f"/dags/{config.name}"))


def _site_of(dag_id: str) -> Site:
    if config := next((each for each in _configs() if each.name == dag_id), None):
        return _site(config)
    raise HTTPException(
        404, f'No valid config in the folder that GRAPHMILL_CONFIGS names here has the name "{dag_id}".'
    )


@app.get("/")
def index(request: Request, user: GetUserDep) -> Response:
    sites = []
    for config in _configs():
        with suppress(HTTPException):
            requires_access_dag("GET", param_dag_id=config.name)(request, user)
            sites.append(_site(config))
    return _respond(render("index.html", sites=sites, airflow_url=airflow_url("/")))


@app.get("/{dag_id}", dependencies=_MAY_READ)
def without_slash(dag_id: str) -> Response:
    return RedirectResponse(_site_of(dag_id).url)


@app.get("/{dag_id}/", dependencies=_MAY_READ)
def home(dag_id: str, id: str = "") -> Response:
    return _respond(_site_of(dag_id).home_page(id), sandbox=f"{_SANDBOX} allow-forms")


@app.get("/{dag_id}/{path:path}", dependencies=_MAY_READ)
def stored(dag_id: str, path: str) -> Response:
    site = _site_of(dag_id)
    try:
        return _respond(site.stored_page(path), kind="text/css" if path.endswith(".css") else "text/html")
    except NoSuchPageError as error:
        heading, text = error.args
        return _respond(render_message(heading, text, {f"What is live in {dag_id}": site.url}), 404)


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> Response:
    target = f"{request.url.path}?{request.url.query}".rstrip("?")
    login = {"Log in": airflow_url(f"/api/v2/auth/login?{urlencode({'next': target})}")}
    pipelines = {"All pipelines": airflow_url(f"{PREFIX}/")}
    if error.status_code == 401 or "JWT" in error.detail:
        page = render_message("You are not logged in", "These pages are behind Airflow's login.", login)
    elif error.status_code == 403:
        page = render_message(
            "You may not read this DAG", "Ask for that right, or log in as another user.", login | pipelines
        )
    else:
        page = render_message("No such page", error.detail, pipelines)
    return _respond(page, error.status_code)


@app.exception_handler(GraphmillError)
@app.exception_handler(OSError)
def unreadable(_: Request, error: Exception) -> Response:
    return _respond(
        render_message("The workdir cannot be read", str(error), {"All pipelines": airflow_url(f"{PREFIX}/")}), 503
    )
