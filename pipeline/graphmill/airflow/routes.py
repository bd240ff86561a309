"""The pages under `/graphmill/`. Each needs Airflow's login and the right to read the DAG, and none changes a thing."""

from contextlib import suppress
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models import DagRun
from airflow.utils.state import State
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from graphmill.airflow.links import PREFIX, airflow_url, home_url
from graphmill.airflow.pipelines import Pipeline, find_pipelines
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


def _airflow_link(request: Request, path: str) -> str | None:
    """None in Airflow's frame, which no link can leave, and which has Airflow's side bar beside it."""
    return None if request.headers.get("Sec-Fetch-Dest") == "iframe" else airflow_url(path)


def _site(request: Request, pipeline: Pipeline) -> Site:
    if not pipeline.config:
        raise HTTPException(503, pipeline.error)
    dag_url = _airflow_link(request, f"/dags/{pipeline.name}")
    runs = (each for state in State.unfinished_dr_states for each in DagRun.find(pipeline.name, state=state))
    return Site(pipeline.config, home_url(pipeline.name), dag_url, {each.run_id for each in runs}, pipeline.error)


def _site_of(request: Request, dag_id: str) -> Site:
    if pipeline := find_pipelines().get(dag_id):
        return _site(request, pipeline)
    raise HTTPException(404, f'No config in the folder that GRAPHMILL_CONFIGS names here has the name "{dag_id}".')


@app.get("/")
def index(request: Request, user: GetUserDep) -> Response:
    sites, errors = [], {}
    for name, pipeline in find_pipelines().items():
        with suppress(HTTPException):
            requires_access_dag("GET", param_dag_id=name)(request, user)
            if pipeline.config:
                sites.append(_site(request, pipeline))
            else:
                errors[name] = pipeline.error
    return _respond(render("index.html", sites=sites, errors=errors, airflow_url=_airflow_link(request, "/")))


@app.get("/{dag_id}", dependencies=_MAY_READ)
def without_slash(request: Request, dag_id: str) -> Response:
    return RedirectResponse(_site_of(request, dag_id).url)


@app.get("/{dag_id}/", dependencies=_MAY_READ)
def home(request: Request, dag_id: str, id: str = "", type: str = "") -> Response:
    return _respond(_site_of(request, dag_id).home_page(id, type), sandbox=f"{_SANDBOX} allow-forms")


@app.get("/{dag_id}/{path:path}", dependencies=_MAY_READ)
def stored(request: Request, dag_id: str, path: str) -> Response:
    site = _site_of(request, dag_id)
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
    if error.status_code == 503:
        page = render_message("The config is not valid, and gives no workdir to read", error.detail, pipelines)
    elif error.status_code == 401 or "JWT" in error.detail:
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
