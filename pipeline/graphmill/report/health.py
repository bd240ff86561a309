"""What needs attention in a pipeline now: runs that have stopped or are waiting, a stale version, and the sinks."""

import datetime as dt
from typing import NamedTuple

from graphmill.store.run_status import RunStatus, read_statuses
from graphmill.store.sinks import SinkState
from graphmill.store.versions import Versions

# A run whose next look for its input is this late is paused, or has no scheduler or worker.
_LOOK_OVERDUE = dt.timedelta(minutes=10)


class UnfinishedRun(NamedTuple):
    status: RunStatus
    is_waiting: bool
    is_recent: bool  # no version has gone live since that would make up for it
    report: str | None  # relative to the home


class Health:
    """`dag_runs` are those that Airflow has not finished. It tells a waiting task nothing when its run is cancelled."""

    def __init__(self, versions: Versions, sinks: list[str], stale_hours: float | None, dag_runs: set[str]) -> None:
        self._home, self._now, history = versions.home, dt.datetime.now(dt.UTC), versions.history()
        self._live = live = history.live
        # A cleaned copy is as old as its original.
        self._published = history.published.get(versions.original_of(live), history.published[live]) if live else None
        hours = (self._now - self._published) / dt.timedelta(hours=1) if self._published else 0
        self.is_stale = bool(stale_hours and hours > stale_hours)
        statuses = sorted(read_statuses(versions.home).values(), key=lambda each: each.at, reverse=True)
        self.runs = [self._describe(status, dag_runs) for status in statuses]
        self.sinks = {name: SinkState.find_intact(SinkState.file(versions.home, name)) for name in sinks}
        self.lagging_sinks = [
            name for name, state in self.sinks.items() if live and (not state or state.error or state.version != live)
        ]

    @property
    def troubles(self) -> list[str]:
        """Each in a few words."""
        recent = [each for each in self.runs if each.is_recent]
        runs = [f"The run for {each.status.date} {'is waiting' if each.is_waiting else 'stopped'}" for each in recent]
        sinks = [f"Sink {name} has failed or is behind" for name in self.lagging_sinks]
        return [*runs, *sinks, *["The live version is stale"] * self.is_stale]

    def _describe(self, status: RunStatus, dag_runs: set[str]) -> UnfinishedRun:
        wait = status.wait
        is_waiting = bool(wait and wait.dag_run in dag_runs and self._now < wait.next_look + _LOOK_OVERDUE)
        is_newer_day = (self._live or "")[:10] < status.date <= str(status.at.date())
        is_recent = is_waiting or is_newer_day or not self._published or status.at > self._published
        folder = f"versions/{status.published}" if status.published else status.run
        report = f"{folder}/report.html" if folder and (self._home / f"{folder}/report.html").exists() else None
        return UnfinishedRun(status, is_waiting, is_recent, report)
