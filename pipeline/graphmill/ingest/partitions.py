"""Which input files belong to a data date, and whether they have all arrived."""

import datetime as dt
import logging
import re

from graphmill.config.edges import Relation
from graphmill.config.lists import NodeList
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.run import Partition

log = logging.getLogger(__name__)


def _on(date: dt.date | None, path: str) -> str:
    return path.replace("{date}", str(date))


def _is_ready(config: Config, path: str, date: dt.date) -> bool:
    if config.wait.marker and "{date}" in path:
        return _marker(config, path, date).exists() and bool(list_files(_on(date, path)))
    return bool(list_files(_on(date, path)))


def _marker(config: Config, path: str, date: dt.date) -> Location:
    """The marker lies in the folder whose name has the date, or beside the file whose name has it."""
    dated = re.match(r".*\{date\}[^/]*", path)
    assert dated
    folder = Location(_on(date, dated[0]))
    is_file = dated[0] == path and (folder.url.endswith("*") or "." in dated[0].rpartition("{date}")[2])
    return (folder.parent if is_file else folder) / _on(date, config.wait.marker or "")


def awaited(config: Config, date: dt.date) -> list[str]:
    """What has yet to arrive of the data date's own partitions."""
    sources: list[Relation | NodeList] = [*config.edges.values(), *config.nodes.values(), *config.delete.values()]
    paths = [path for source in sources for path in source.path if "{date}" in path]
    markers = [path for each in config.edges.values() for path in each.path if "{date}" in path and config.wait.marker]
    return [_on(date, path) for path in paths if not list_files(_on(date, path))] + [
        marker.url for path in markers if not (marker := _marker(config, path, date)).exists()
    ]


def find_partitions(config: Config, relation: str, date: dt.date) -> list[Partition]:
    """List a relation's files: those without a date, then those of each day of the window, oldest first."""
    settings, key = config.edges[relation], f'relation "{relation}"'
    days = [date - dt.timedelta(age) for age in reversed(range(config.window_days))] if settings.is_daily else []
    if settings.sql:
        return [Partition(date=day, files=[]) for day in days] or [Partition(date=None, files=[])]
    fixed = [path for path in settings.path if "{date}" not in path]
    dated = [path for path in settings.path if "{date}" in path]
    partitions = [Partition(date=None, files=find_list(key, fixed, date))] if fixed else []
    for day in days[:-1]:
        # A day without its marker may be half written, so it counts as missing.
        partitions.append(Partition(date=day, files=_files([_on(day, p) for p in dated if _is_ready(config, p, day)])))
    if days:
        partitions.append(Partition(date=date, files=find_list(key, dated, date)))
    for path in dated:
        if not _is_ready(config, path, date):
            raise InputError(
                f"{key} is not complete: {_marker(config, path, date)} is missing (wait.marker).\n"
                "Run again once it is there."
            )
    if missing := [str(partition.date) for partition in partitions if not partition.files]:
        log.warning("%s has no files for these days of the window: %s", key, ", ".join(missing))
    return partitions


def find_list(key: str, paths: list[str], date: dt.date) -> list[InputFile]:
    """List the files of paths that must each have some."""
    for path in paths:
        if not list_files(_on(date, path)):
            fix = "Check the path and the data date (--date)." if "{date}" in path else "Check the path."
            raise InputError(f"{key} has no files at {_on(date, path)}\n{fix}")
    return _files([_on(date, path) for path in paths])


def _files(paths: list[str]) -> list[InputFile]:
    return list({file.url: file for path in paths for file in list_files(path)}.values())
