"""The delete lists: finding their files, reading them, and recording their requests for good. Needs no Spark."""

import datetime as dt
import logging
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.ingest.delete_list import read_delete_list
from graphmill.ingest.read import Lister
from graphmill.ingest.read.integers import parse_integers
from graphmill.store.deletions import Deletions, deleted_in
from graphmill.store.inputs import InputFile
from graphmill.store.run import home_of

log = logging.getLogger(__name__)

_ANY_DATE = "-".join("[0-9]" * digits for digits in (4, 2, 2))
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def record_requests(config: Config, date: dt.date) -> None:
    """Remember the IDs in every file up to `date`. A list that has not arrived holds none."""
    lister = Lister()
    for kind in config.delete:
        ids = _ids_of(read_requests(config, kind, request_files(config, kind, date, lister), integer=False))
        if added := Deletions(home_of(config)).add(kind, ids):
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
        lists = pool.map(lambda file: read_delete_list(file, kind, config.delete[kind], integer), files)
        requests = {file.url: ids for file, ids in zip(files, lists, strict=True)}
    for url, ids in requests.items() if kind in config.integer_types else ():
        for unclear in ids.filter(pc.match_substring_regex(ids, r"^\d{1,3}\.000$"))[:1].to_pylist():
            raise InputError(
                f'{url}: "{unclear}" may be {unclear[:-4]} or {unclear[:-4]}000.\nWrite the IDs with digits alone.'
            )
    return requests


def read_deleted(config: Config, kind: str, lists: Mapping[str, list[InputFile]], integer: bool) -> pa.Array:
    """Every deleted ID of a type, spelt as the graph spells it."""
    requests = read_requests(config, kind, lists.get(f"delete.{kind}", []), integer)
    recorded = deleted_in(lists.get(f"deleted.{kind}", []))
    if integer:  # what is no integer stopped a run when it was in a list, and has been corrected there since
        recorded = parse_integers(recorded).drop_null().cast(pa.string())
    return pa.concat_arrays([_ids_of(requests), recorded]).unique()


def _ids_of(requests: dict[str, pa.Array]) -> pa.Array:
    return pa.chunked_array(requests.values(), pa.string()).unique()
