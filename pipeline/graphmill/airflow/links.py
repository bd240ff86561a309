"""The addresses of graphmill's pages on the API server, and the Asset of a pipeline."""

from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from airflow.sdk import Asset, conf

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.store.history import order_of
from graphmill.store.run import home_of
from graphmill.store.versions import Versions

PREFIX = "/graphmill"


def _base_url() -> str:
    return conf.get("api", "base_url", fallback="") or ""


def airflow_url(path: str = "") -> str:
    return f"{urlsplit(_base_url()).path.rstrip('/')}{path}"


def home_url(dag_id: str) -> str:
    return airflow_url(f"{PREFIX}/{dag_id}/")


def report_url(dag_id: str, folder: str) -> str:
    return f"{home_url(dag_id)}{folder}/report.html"


def whole_url(path: str) -> str | None:
    """None unless Airflow knows its own host."""
    return urljoin(_base_url(), path) if urlsplit(_base_url()).netloc else None


def asset_of(config: Config) -> Asset:
    # Airflow's HDFS provider refuses a URL with no host, and "default" is Hadoop's name for that.
    home = home_of(config).url.replace("hdfs:///", "hdfs://default/", 1)
    uri = f"{home if '://' in home else Path(home).as_uri()}/current.json"
    try:
        return Asset(name=f"graphmill.{config.name}", uri=uri)
    except ValueError as error:
        raise InputError(f'workdir "{config.workdir}" is not a URL that Airflow accepts: {error}.') from None


def announce(context: Any, versions: Versions, version: str, **more: object) -> None:
    """Say what the task's Asset event is about."""
    if (original := versions.original_of(version)) != version:
        more["copy_of"] = original
    context["outlet_events"][context["outlets"][0]].extra = {
        "version": version,
        "date": str(order_of(version)[0]),
        "url": versions.folder(version).url,
        "live": versions.live() == version,
        **more,
    }
