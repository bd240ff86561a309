"""Which input files belong to a data date, and whether they have all arrived."""

import datetime as dt
import logging
import re

from graphmill.config.schema import Config
from graphmill.config.sessions import TEST_FILES
from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.inputs import InputFile
from graphmill.store.run import Partition

log = logging.getLogger(__name__)


def _on(date: dt.date, path: str) -> str:
    return path.replace("{date}", str(date))


def _missing_markers(config: Config, paths: list[str], date: dt.date) -> list[str]:
    """A marker lies in the folder whose name has the date, or beside the file whose name has it."""
    markers = []
    for path in paths if config.wait.marker else ():
        if dated := re.match(r"(.*)/[^/]*\{date\}([^/]*)", path):
            is_file = dated[0] == path and (path.endswith("*") or "." in dated[2])
            markers.append(_on(date, f"{dated[1] if is_file else dated[0]}/{config.wait.marker}"))
    return [marker for marker in markers if not list_files(marker)]


def awaited(config: Config, date: dt.date) -> list[str]:
    """What has yet to arrive of the data date's own partitions."""
    sections = config.inputs, config.features, config.nodes, config.delete
    every = [path for section in sections for source in section.values() for path in source.path]
    every += config.labels.path if config.labels else []
    every += config.sessions.test_path if config.sessions else []
    paths = [_on(date, path) for path in every if "{date}" in path]
    markers = [marker for each in config.inputs.values() for marker in _missing_markers(config, each.path, date)]
    return [path for path in paths if not list_files(path)] + markers


def find_partitions(config: Config, relation: str, date: dt.date) -> list[Partition]:
    """List a relation's files: those without a date, then those of each day of the window, oldest first."""
    settings, key = config.inputs[relation], config.title_of(relation)
    days = [date - dt.timedelta(age) for age in reversed(range(config.window_days))] if settings.is_daily else []
    if settings.sql:
        return [Partition(date=day, files=[]) for day in days] or [Partition(date=None, files=[])]
    fixed = [path for path in settings.path if "{date}" not in path]
    dated = [path for path in settings.path if "{date}" in path]
    # Markers are looked for before files are listed, or a day could be listed while it is still being written.
    for marker in _missing_markers(config, dated, date):
        raise InputError(f"{key} is not complete: {marker} is missing (wait.marker).\nRun again once it is there.")
    partitions = [Partition(date=None, files=_find_list(key, fixed, date))] if fixed else []
    for day in days:
        complete = [_on(day, path) for path in dated if not _missing_markers(config, [path], day)]
        files = _find_list(key, dated, date) if day == date else _files(complete)
        ending = _on(day, f"/{config.wait.marker}") if config.wait.marker else None
        partitions.append(
            Partition(date=day, files=[file for file in files if not (ending and file.url.endswith(ending))])
        )
    if missing := [str(partition.date) for partition in partitions if not partition.files]:
        log.warning("%s has no files for these days of the window: %s", key, ", ".join(missing))
    return partitions


def find_lists(config: Config, date: dt.date) -> dict[str, list[InputFile]]:
    """The files of every input but the relations and the click log, under the key that names it."""
    lists = {
        **{f"nodes.{kind}": _find_list(f"nodes.{kind}", each.path, date) for kind, each in config.nodes.items()},
        # A node that was deleted on an earlier day still has edges in the window.
        **{
            f"delete.{kind}": _find_list(f"delete.{kind}", each.path, date, config.window_days)
            for kind, each in config.delete.items()
        },
        **{
            f"features.{name}": _find_list(f"features.{name}", each.path, date)
            for name, each in config.features.items()
        },
        **({"labels": _find_list("labels", config.labels.path, date)} if config.labels else {}),
    }
    if config.sessions and config.sessions.test_path:
        lists[TEST_FILES] = _find_list(TEST_FILES, config.sessions.test_path, date)
    return lists


def _find_list(key: str, paths: list[str], date: dt.date, days: int = 1) -> list[InputFile]:
    """List the files of so many days up to `date`. Each path must have some for `date` itself."""
    for path in paths:
        if not list_files(_on(date, path)):
            fix = "Check the path and the data date (--date)." if "{date}" in path else "Check the path."
            raise InputError(f"{key} has no files at {_on(date, path)}\n{fix}")
    return _files([_on(date - dt.timedelta(age), path) for path in paths for age in range(days)])


def _files(paths: list[str]) -> list[InputFile]:
    return list({file.url: file for path in dict.fromkeys(paths) for file in list_files(path)}.values())
