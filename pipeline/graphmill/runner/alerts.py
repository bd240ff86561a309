"""Telling the operator, through Apprise. Each message has the cause, what is live, and where the report is."""

import datetime as dt
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from graphmill.config.delivery import Alerts
from graphmill.config.loader import load_for_alerts
from graphmill.config.schema import Config
from graphmill.config.variables import expand_secret_url
from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.runner.alert_text import fit_alert
from graphmill.runtime.memory import describe_shortage, is_out_of_memory
from graphmill.runtime.terminal import printable_lines
from graphmill.store.history import History
from graphmill.store.location import Location
from graphmill.store.records import Document, fingerprint
from graphmill.store.run import Run, home_of
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")

_MARKER_DAYS = 30


class _Sent(Document):
    at: dt.datetime


def open_channels(alerts: Alerts) -> list[Any]:
    return [_open_channel(alerts, number) for number in range(len(alerts.to))]


def _open_channel(alerts: Alerts, number: int) -> Any:
    require_extra("alerts", "apprise")
    logging.getLogger("apprise").disabled = True  # it quotes URLs, and what a server answers
    import apprise

    if not (channel := apprise.Apprise()).add(expand_secret_url(alerts.to[number], f"alerts.to.{number}")):
        raise InputError(f"alerts.to.{number} is not a URL that Apprise knows. Its documentation lists the forms.")
    return channel


def _deliver(channel: Any, title: str, lines: list[str]) -> bool:
    """One variable may hold several URLs, and each service has its own limits."""
    import apprise

    delivered = True
    for service in channel:
        heading, body = fit_alert(service, title, *lines)
        delivered &= bool(apprise.Apprise(service).notify(body, heading, "warning", "text"))
    return delivered


def _harmless(
    method: Callable[Concatenate["Alerter", Arguments], None],
) -> Callable[Concatenate["Alerter", Arguments], None]:
    """An alert must never fail a run, or hide why one has failed."""

    @wraps(method)
    def guarded(self: "Alerter", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        try:
            if self.config.alerts.to:
                method(self, *arguments, **named)
        except Exception as error:
            log.warning("an alert was not sent: %s", _safe(error))

    return guarded


def _safe(error: Exception) -> str:
    return str(error) if isinstance(error, GraphmillError) else type(error).__name__


def alert_on_broken_config(path: str | Path, cause: object) -> None:
    if config := load_for_alerts(path):
        Alerter(config).broken(cause)


class Alerter:
    """`link` gives the address of the report in a folder of the home, where there is a better one than its file."""

    def __init__(self, config: Config, link: Callable[[str], str | None] = lambda _: None) -> None:
        self.config, self._link, self._versions = config, link, Versions(home_of(config))

    @_harmless
    def stopped(self, date: object, cause: object, run: Run | None, once_for: object = None) -> None:
        """Of several calls with the same `once_for`, such as a run's parallel tasks, the first speaks."""
        folder, title = None, f"the run for {date} stopped"
        with suppress(GraphmillError, OSError):
            if run and (version := run.published_version()):
                folder, title = f"versions/{version}", f"the run for {date} published {version}, and then failed"
            elif run and run.report_file.exists():
                folder = run.path
        if isinstance(cause, Exception) and is_out_of_memory(cause):
            cause = describe_shortage("The run", cause)
        text = str(cause).rpartition("\nReport: ")[0] or str(cause) or repr(cause)
        self._send(title, text, folder, once_for)

    @_harmless
    def broken(self, cause: object) -> None:
        self._send("its config is not valid, so nothing runs", str(cause), None, None)

    @_harmless
    def late(self, date: dt.date, missing: list[str], hours: float) -> None:
        if hours >= self.config.alerts.late_hours:
            cause = f"After {hours:.1f} of at most {self.config.wait.hours:g} hours, the run still waits for:"
            self._send(f"the input for {date} is late", "\n  ".join([cause, *missing]), None, date)

    @_harmless
    def after_publishing(self, run: Run) -> None:
        version = run.published_version()
        failed = run.failed_shadows() if version else {}
        if failed:
            title = f"{version} was published without the shadow {', '.join(failed)}"
            cause = "\n".join(failure.describe(model) for model, failure in failed.items())
            self._send(title, cause, f"versions/{version}", version)
        causes = [
            f"The gate of model {model} had too few cases to judge: {', '.join(measures)}."
            for model in run.config.models
            if model not in failed
            and run.evaluate(model).is_complete()
            and (measures := run.evaluate(model).output.undecided)
        ]
        if causes and version:
            title = f"{version} was published on an inconclusive gate"
            self._send(title, "\n".join(causes), f"versions/{version}", version)
        self.if_stale()

    @_harmless
    def if_stale(self) -> None:
        """It speaks once a day."""
        history, limit = self._versions.history(), self.config.alerts.stale_hours
        if limit and history.live and self._age(history, history.live) > limit:
            cause = f"No newer version has gone live within {limit:g} hours (alerts.stale_hours)."
            once_for = self._versions.original_of(history.live), dt.datetime.now(dt.UTC).date()
            self._send("the live version is stale", cause, f"versions/{history.live}", once_for)

    def _send(self, title: str, cause: str, folder: str | None, once_for: object) -> None:
        marker = None if once_for is None else self._marker(title, once_for)
        with suppress(GraphmillError, OSError):  # better twice than never, and the workdir may be the trouble
            if marker and not marker.create(_Sent(at=dt.datetime.now(dt.UTC)).to_bytes()):
                return
        report = folder and (self._link(folder) or self._versions.home / f"{folder}/report.html")
        lines = cause, self._what_is_live(), f"Report: {report or 'this run has none yet.'}"
        title, body = f"graphmill {self.config.name}: {title}", [printable_lines(each) for each in lines]
        delivered = [self._notify(number, title, body) for number in range(len(self.config.alerts.to))]
        if marker and not any(delivered):
            marker.delete()  # so that the next look tries again
        if marker:
            self._clear_old_markers(marker.parent)

    def _notify(self, number: int, title: str, body: list[str]) -> bool:
        try:
            if _deliver(_open_channel(self.config.alerts, number), title, body):
                log.info("alert sent: %s", title)
                return True
            why = "the service could not be reached, or refused it"
        except Exception as error:
            why = _safe(error)
        log.warning("the alert to alerts.to.%d was not sent: %s", number, why)
        return False

    def _marker(self, title: str, once_for: object) -> Location:
        return self._versions.home / f"alerts/{fingerprint(title, once_for)}.json"

    def _clear_old_markers(self, folder: Location) -> None:
        for file in folder.children():
            if (sent := _Sent.find_intact(file)) and _hours_since(sent.at) > 24 * _MARKER_DAYS:
                file.delete()

    def _what_is_live(self) -> str:
        try:
            history = self._versions.history()
            if not history.live:
                return "Live: no version yet."
            return f"Live: version {history.live}, published {self._age(history, history.live):.1f} hours ago."
        except (GraphmillError, OSError):
            return "Live: unknown, since the log of versions cannot be read."

    def _age(self, history: History, version: str) -> float:
        """In hours. A cleaned copy is as old as its original, or daily deletions would hide that a version is stale."""
        return _hours_since(history.published.get(self._versions.original_of(version), history.published[version]))


def _hours_since(then: dt.datetime) -> float:
    return (dt.datetime.now(dt.UTC) - then) / dt.timedelta(hours=1)
