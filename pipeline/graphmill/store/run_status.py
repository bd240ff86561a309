"""The runs that have stopped or are waiting, in `status/`, for the home page. Some have no folder under `runs/`.

A data date has one record, which the date's next stop or wait replaces. It is removed when the date is
published, or when Airflow finds the input for a new run of it.
"""

import datetime as dt
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from graphmill.config.schema import Config
from graphmill.errors import GraphmillError
from graphmill.runtime.terminal import printable_lines
from graphmill.store.location import Location
from graphmill.store.records import Document, Record, fingerprint
from graphmill.store.run import Run, home_of

log = logging.getLogger(__name__)

_REASON_LENGTH = 4000


class Wait(Record):
    dag_run: str  # its ID in Airflow
    since: dt.datetime
    next_look: dt.datetime
    deadline: dt.datetime


class RunStatus(Document):
    date: str  # as it was given, so it may be no date at all
    at: dt.datetime
    reason: str  # which may quote IDs, as the run's report does
    wait: Wait | None = None  # unless it has stopped
    run: str | None = None  # its folder, relative to the home
    published: str | None = None  # the version, if the run failed after publishing it


def read_statuses(home: Location) -> dict[Location, RunStatus]:
    return {file: status for file in (home / "status").children() if (status := RunStatus.find_intact(file))}


def record_wait(config: Config, date: dt.date, missing: list[str], wait: Wait) -> None:
    with _harmless():
        _file(home_of(config), date).write(_status(date, "\n".join(missing), wait=wait).to_bytes())


def record_stop(config: Config, date: object, cause: object, run: Run | None, replace: bool = True) -> None:
    """Without `replace`, an earlier failure stays the date's reason."""
    reason, published = str(cause).rpartition("\nReport: ")[0] or str(cause) or repr(cause), None
    with suppress(GraphmillError, OSError):  # the log of versions may be what stopped it
        published = run.published_version() if run else None
    with _harmless():
        file = _file(home_of(config), date)
        if replace or not file.exists():
            file.write(_status(date, reason, run=run.path if run else None, published=published).to_bytes())


def clear_status(home: Location, date: dt.date) -> None:
    with _harmless():
        _file(home, date).delete()


def expire_statuses(home: Location, kept_runs: set[str], lifetime: dt.timedelta) -> None:
    """A record lasts no longer than the files of an unfinished run do."""
    for file, status in read_statuses(home).items():
        if dt.datetime.now(dt.UTC) - status.at >= lifetime or (status.run and status.run not in kept_runs):
            file.delete()


def _file(home: Location, date: object) -> Location:
    return home / f"status/{fingerprint(str(date))}.json"


def _status(date: object, reason: str, **more: object) -> RunStatus:
    texts = {"date": printable_lines(str(date))[:40], "reason": printable_lines(reason)[:_REASON_LENGTH]}
    return RunStatus.model_validate({"at": dt.datetime.now(dt.UTC), **texts, **more})


@contextmanager
def _harmless() -> Iterator[None]:
    """The record must never fail a run, or hide why one has failed."""
    try:
        yield
    except (GraphmillError, OSError) as error:
        log.warning("the home page will not show this run's state: %s", error)
