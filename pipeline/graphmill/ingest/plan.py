"""The start of a run: find its input, and freeze the list with the config."""

import datetime as dt
import logging

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.location import Location
from graphmill.store.run import Partition, Plan, Run

log = logging.getLogger(__name__)


def start_run(config: Config, date: dt.date) -> Run:
    inputs = {relation: find_partitions(config, relation, date) for relation in config.relations}
    sources = [read_source(entry.source) for entry in config.propagate]
    return Run.freeze(Plan(date=date, config=config, inputs=inputs, sources=sources))


def find_partitions(config: Config, relation: str, date: dt.date) -> list[Partition]:
    """List a relation's files: those without a date, then those of each day of the window, oldest first."""
    paths = config.edges[relation].path
    fixed = [path for path in paths if "{date}" not in path]
    dated = [path for path in paths if "{date}" in path]
    for path in [*fixed, *(path.replace("{date}", str(date)) for path in dated)]:
        if not list_files(path):
            fix = "Check the path and the data date (--date)." if dated else "Check the path."
            raise InputError(f'relation "{relation}" has no files at {path}\n{fix}')
    partitions = [_partition(None, fixed)] if fixed else []
    if dated:
        days = [date - dt.timedelta(age) for age in reversed(range(config.window_days))]
        partitions += [_partition(day, dated) for day in days]
    if missing := [str(partition.date) for partition in partitions if not partition.files]:
        log.warning('relation "%s" has no files for these days of the window: %s', relation, ", ".join(missing))
    return partitions


def _partition(date: dt.date | None, paths: list[str]) -> Partition:
    files = {file.url: file for path in paths for file in list_files(path.replace("{date}", str(date)))}
    return Partition(date=date, files=list(files.values()))


def read_source(url: str) -> str:
    try:
        return Location(url).read().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"propagate: {url}: {error.strerror or 'no such file'}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"propagate: {url} is not UTF-8 text. Save it as UTF-8.") from None
