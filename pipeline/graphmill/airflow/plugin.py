"""Adds graphmill's pages to Airflow's API server, since a browser cannot open the workdir."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

from graphmill.airflow.links import PREFIX, airflow_url


class _Pages:
    """An ASGI app. Every Airflow process loads plugins, so the web framework is imported on the first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from graphmill.airflow.routes import app

        await app(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "graphmill"
    fastapi_apps = [{"name": "graphmill reports", "app": _Pages(), "url_prefix": PREFIX}]
    external_views = [
        {"name": "graphmill", "href": airflow_url(f"{PREFIX}/"), "destination": "nav", "nav_top_level": True}
    ]
