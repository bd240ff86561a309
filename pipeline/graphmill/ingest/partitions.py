"""Which input files belong to a data date, and whether they have all arrived."""

import datetime as dt
import logging
import re
from itertools import product

from graphmill.config.schema import Config
from graphmill.config.sessions import TEST_FILES
from graphmill.errors import InputError
from graphmill.ingest.deletions import find_delete_lists
from graphmill.ingest.read import Lister
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.run import Partition

log = logging.getLogger(__name__)


def _dated(date: dt.date, path: str) -> str:
    return path.replace("{date}", str(date))


def _window(config: Config, date: dt.date) -> list[dt.date]:
    return [date - dt.timedelta(age) for age in reversed(range(config.window_days))]


def _missing_markers(lister: Lister, config: Config, paths: list[str], date: dt.date) -> list[str]:
    """A marker is in the folder whose name has the date, or beside the file whose name has it."""
    markers = []
    for path in paths if config.wait.marker else ():
        if dated := re.match(r"(.*)/[^/]*\{date\}([^/]*)", path):
            is_file = dated[0] == path and (path.endswith("*") or "." in dated[2])
            markers.append(_dated(date, f"{dated[1] if is_file else dated[0]}/{config.wait.marker}"))
    return [marker for marker in markers if not lister.has_marker(marker)]


def missing_inputs(config: Config, date: dt.date) -> list[str]:
    """The data date's paths and markers that have not arrived yet."""
    lister = Lister()
    markers = [
        marker for each in config.inputs.values() for marker in _missing_markers(lister, config, each.path, date)
    ]
    sections = config.inputs, config.features, config.nodes
    every = [path for section in sections for source in section.values() for path in source.path]
    deletes = [path for source in config.delete.values() for path in source.path]
    every += deletes + (config.labels.path if config.labels else [])
    every += config.sessions.test_path if config.sessions else []
    dated = [path for path in every if "{date}" in path]
    return [
        _dated(date, path) for path in dated if not _has_arrived(lister, _dated(date, path), path in deletes)
    ] + markers


def _has_arrived(lister: Lister, path: str, may_be_empty: bool) -> bool:
    found = lister.find(path)
    return bool(found.files) or (may_be_empty and found.is_empty_table)


def find_input(config: Config, date: dt.date) -> tuple[dict[str, list[Partition]], dict[str, list[InputFile]]]:
    """The partitions of every relation, and the lists, with one snapshot of each table among them."""
    lister = Lister()
    # A snapshot that was taken for one path serves the others too, so it must come after all their markers.
    for settings, day in product(config.inputs.values(), _window(config, date)):
        _missing_markers(lister, config, settings.path, day)
    lists = _find_lists(config, date, lister)
    return {relation: _find_partitions(config, relation, date, lister) for relation in config.inputs}, lists


def _find_partitions(config: Config, relation: str, date: dt.date, lister: Lister) -> list[Partition]:
    """List a relation's files: those without a date, then those of each day of the window, oldest first."""
    settings, key = config.inputs[relation], config.title_of(relation)
    days = _window(config, date) if settings.is_daily else []
    if settings.sql:
        return [Partition(date=day, files=[]) for day in days] or [Partition(date=None, files=[])]
    fixed = [path for path in settings.path if "{date}" not in path]
    dated = [path for path in settings.path if "{date}" in path]
    # Markers are looked for before files are listed, or a day could be listed while it is still being written.
    for marker in _missing_markers(lister, config, dated, date):
        fix = "Run again once it is there."
        if any(file.lake for file in _files(lister, [_dated(date, path) for path in dated])):
            fix += (
                " A commit to a Delta or Iceberg table writes no marker: have the job write it, or unset wait.marker."
            )
        raise InputError(f"{key} is not complete: {marker} is missing (wait.marker).\n{fix}")
    partitions = [Partition(date=None, files=_find_list(lister, key, fixed, date))] if fixed else []
    for day in days:
        complete = [_dated(day, path) for path in dated if not _missing_markers(lister, config, [path], day)]
        files = _find_list(lister, key, dated, date) if day == date else _files(lister, complete)
        ending = _dated(day, f"/{config.wait.marker}") if config.wait.marker else None
        partitions.append(
            Partition(date=day, files=[file for file in files if not (ending and file.url.endswith(ending))])
        )
    if missing := [str(partition.date) for partition in partitions if not partition.files]:
        log.warning("%s has no files for these days of the window: %s", key, ", ".join(missing))
    return partitions


def _find_lists(config: Config, date: dt.date, lister: Lister) -> dict[str, list[InputFile]]:
    """The files of every input but the relations and the click log, under the key that names it."""
    lists = find_delete_lists(config, date, lister)
    for section in ("nodes", "features"):
        for name, each in getattr(config, section).items():
            key = f"{section}.{name}"
            lists[key] = _find_list(lister, key, each.path, date)
    if config.labels:
        lists["labels"] = _find_list(lister, "labels", config.labels.path, date)
    if config.sessions and config.sessions.test_path:
        lists[TEST_FILES] = _find_list(lister, TEST_FILES, config.sessions.test_path, date)
    return lists


def _find_list(lister: Lister, key: str, paths: list[str], date: dt.date) -> list[InputFile]:
    """List the files of `date`. Each path must have some."""
    for path in paths:
        if not _has_arrived(lister, _dated(date, path), may_be_empty=False):
            fix = "Check the path and the data date (--date)." if "{date}" in path else "Check the path."
            lines = f"{key} has no files at {_dated(date, path)}", lister.find(_dated(date, path)).why_none, fix
            raise InputError("\n".join(filter(None, lines)))
    return _files(lister, [_dated(date, path) for path in paths])


def _files(lister: Lister, paths: list[str]) -> list[InputFile]:
    return list({file.url: file for path in dict.fromkeys(paths) for file in lister.find(path).files}.values())


def dates_with_input(config: Config) -> list[str]:
    """The dates in the names beside each daily input's own, which all of them have. Only one folder each is listed."""
    found = []
    for path in (path for each in config.inputs.values() for path in each.path):
        if dated := re.match(r"(.*?)/([^/]*)\{date\}", path):
            names = (child.name.removeprefix(dated[2]) for child in Location(dated[1]).children())
            found.append({date[0] for name in names if (date := re.match(r"\d{4}-\d\d-\d\d", name))})
    return sorted(set.intersection(*found)) if found else []
