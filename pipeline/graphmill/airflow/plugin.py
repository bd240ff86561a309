"""Adds graphmill's pages to Airflow's API server, since a browser cannot open the workdir."""

from typing import Any

from airflow.sdk.plugins_manager import AirflowPlugin

from graphmill.airflow.links import PREFIX, airflow_url


class _Pages:
    """An ASGI app. Every Airflow process loads plugins, so the web framework is imported on the first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from graphmill.airflow.routes import app

        await app(scope, receive, send)


class _AddSlash:
    """ASGI middleware. A mounted app gets only the paths under its prefix, and not the prefix itself."""

    def __init__(self, app: Any) -> None:
        self._app, self._paths = app, {PREFIX, airflow_url(PREFIX)}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope.get("path") in self._paths:
            scope = scope | {"path": f"{scope['path']}/"}
        await self._app(scope, receive, send)


class ReportPlugin(AirflowPlugin):
    name = "graphmill"
    fastapi_apps = [{"name": "graphmill reports", "app": _Pages(), "url_prefix": PREFIX}]
    fastapi_root_middlewares = [{"name": "graphmill without a slash", "middleware": _AddSlash}]
    # `url_route` makes Airflow show the pages in a frame. Without it, the side bar gets a button that does nothing.
    external_views = [
        {
            "name": "graphmill",
            "href": airflow_url(f"{PREFIX}/"),
            "url_route": "graphmill",
            "destination": "nav",
            "nav_top_level": True,
        }
    ]
