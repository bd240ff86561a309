"""The delete lists: finding their files, reading them, and recording their requests for good. Needs no Spark."""

import datetime as dt
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.ingest.delete_list import read_delete_list
from graphmill.ingest.read import Lister
from graphmill.store.deletions import Deletions
from graphmill.store.inputs import InputFile
from graphmill.store.run import home_of

log = logging.getLogger(__name__)

_ANY_DATE = "-".join("[0-9]" * digits for digits in (4, 2, 2))
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def record_requests(config: Config, date: dt.date) -> None:
    """Remember the IDs in every file up to `date`. A list that has not arrived holds none."""
    lister = Lister()
    for kind in config.delete:
        requests = read_requests(config, kind, request_files(config, kind, date, lister), integer=False)
        if added := Deletions(home_of(config)).add(kind, pa.chunked_array(requests.values(), pa.string()).unique()):
            log.info("delete.%s: new requests, which hold from now on: %s", kind, f"{added:,}")


def find_delete_lists(config: Config, date: dt.date, lister: Lister) -> dict[str, list[InputFile]]:
    """For a run's plan: the lists' own files as `delete.<type>`, and the recorded requests as `deleted.<type>`."""
    recorded = Deletions(home_of(config))
    lists = {f"delete.{kind}": request_files(config, kind, date, lister) for kind in config.delete}
    return lists | {f"deleted.{kind}": recorded.records(kind) for kind in recorded.types() if kind in config.id_types}


def request_files(config: Config, kind: str, date: dt.date, lister: Lister) -> list[InputFile]:
    """The files of `date` and of all days before it, whether or not the pipeline ran on those days."""
    files = []
    for path in config.delete[kind].path:
        files += lister.find(path.replace("{date}", str(date))).files
        if "{date}" in path:
            of_any_day = lister.find(path.replace("{date}", _ANY_DATE)).files
            files += [file for file in of_any_day if _day_of(file, path) <= str(date)]
    return list({file.url: file for file in files}.values())


def _day_of(file: InputFile, path: str) -> str:
    """The date that stands for `{date}`, or an empty text if neither the file's name nor its table tells."""
    dates = _DATE.findall(f"{file.url} {file.lake.constants if file.lake else ''}")
    for fixed in _DATE.findall(path):
        if fixed in dates:
            dates.remove(fixed)
    return min(dates, default="")


def read_requests(config: Config, kind: str, files: list[InputFile], integer: bool) -> dict[str, pa.Array]:
    """The IDs in each file, by its URL. The first bad line is an error."""
    with ThreadPoolExecutor(8) as pool:
        lists = pool.map(lambda file: read_delete_list(file, config, kind, integer), files)
        return {file.url: ids for file, ids in zip(files, lists, strict=True)}
