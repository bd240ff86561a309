"""The pages of one pipeline as a server shows them: made from the log as it is now, while a report never changes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import escape

from graphmill.config.description import describe_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError
from graphmill.report.health import Health
from graphmill.report.look_up import MOST_MATCHES, LookUp
from graphmill.report.page import render
from graphmill.report.trends import direction, graph_trends, key_figures, model_trends, read_days, volume_trends
from graphmill.store.history import History, order_of
from graphmill.store.lists import first_ids
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import ValidationResults
from graphmill.store.records import DamagedError
from graphmill.store.run import Plan, home_of
from graphmill.store.versions import Versions

# Reports and Data Docs, and nothing else of the workdir.
_REPORT = re.compile(r"(?:versions/(?P<version>[\d-]+\.\d+)|runs/(?P<date>[\d-]+)/\w+)/report\.html")
_DATA_DOCS = re.compile(r"stages/validate-\w+/\w[\w-]*/data_docs((?:/\w[\w.-]*)+)\.(?:html|css)")


class NoSuchPageError(Exception):
    """Its arguments are a heading and a sentence."""


@dataclass
class Site:
    config: Config
    url: str
    dag_url: str | None
    dag_runs: set[str]  # the IDs of those that Airflow has not finished
    config_error: str | None = None  # with one, `config` is a stand-in that has only the name and the workdir

    @cached_property
    def versions(self) -> Versions:
        return Versions(home_of(self.config))

    @property
    def live(self) -> str | None:
        """None also where the log cannot be read, which the home page then explains."""
        with suppress(GraphmillError, OSError):
            return self.versions.history().live
        return None

    @property
    def troubles(self) -> list[str]:
        try:
            return ["The config is not valid"] * bool(self.config_error) + self._health().troubles
        except (GraphmillError, OSError):
            return ["The workdir cannot be read"]

    def _health(self) -> Health:
        sinks = list(self.config.sinks)
        if self.config_error:
            files = (self.versions.home / "sinks").children()
            sinks = [file.name.removesuffix(".json") for file in files if file.name.endswith(".json")]
        stale_hours = None if self.config_error else self.config.alerts.stale_hours
        return Health(self.versions, sinks, stale_hours, self.dag_runs)

    @cached_property
    def _live_config(self) -> Config:
        """The one that the live version was made with. The file may have been changed or broken since."""
        manifest = self._manifest(live) if (live := self.versions.history().live) else None
        plan = Plan.find_intact(self.versions.home / f"{manifest.run}/plan.json") if manifest else None
        return plan.config if plan else self.config

    def _manifest(self, version: str) -> VersionManifest | None:
        return VersionManifest.find_intact(self.versions.folder(version) / "manifest.json")

    def home_page(self, id: str = "", kind: str = "") -> str:
        if id and (live := self.versions.history().live):
            look_up = LookUp(self._live_config, self.versions, live)
            asked = {"id": id, "type": kind if kind in look_up.types else "", "types": look_up.types}
            found = look_up.find(id, kind)
            return render("look_up.html", site=self, live=live, found=found, most_matches=MOST_MATCHES, **asked)
        return render("home.html", site=self, **self._overview())

    def _overview(self) -> dict[str, Any]:
        config, versions, history = self._live_config, self.versions, self.versions.history()
        good = [each for each in history.good() if history.live and order_of(each) <= order_of(history.live)]
        days = read_days(versions, {order_of(each)[0]: each for each in good}, list(config.models))
        examples, types, damage = [], [], None
        try:
            if history.live:
                examples = first_ids(versions.folder(history.live), versions.manifest(history.live))
                types = LookUp(config, versions, history.live).types
        except DamagedError as error:
            damage = str(error)
        return {
            "damage": damage,
            "health": (health := self._health()),
            "is_well": history.live and not (health.troubles or damage or self.config_error),
            "history": history,
            "manifests": {each: self._manifest(each) for each in sorted(history.published, key=order_of, reverse=True)},
            "rollbacks": versions.log.rollbacks()[::-1],
            "description": {} if self.config_error else describe_config(self.config),
            "figures": key_figures(days, config) if days else [],
            "directions": {model: direction(days, model) for model in config.models if days},
            "model_trends": {model: model_trends(days, model, config.node_types) for model in config.models if days},
            "volume_trends": volume_trends(days),
            "graph_trends": graph_trends(days, config),
            "examples": examples,
            "types": types,
        }

    def stored_page(self, path: str) -> str | bytes:
        file, docs = self.versions.home / path, _DATA_DOCS.fullmatch(path)
        if docs and docs[1] == "/index":
            return self._validation_page(path)
        report = _REPORT.fullmatch(path)
        try:
            if not (docs or report):
                raise FileNotFoundError
            page = file.read()
        except FileNotFoundError:
            if report and report["version"]:
                raise NoSuchPageError("No such version", self._fate_of(report["version"])) from None
            raise NoSuchPageError("No such page", "Retention may have removed it.") from None
        if not report:
            return page
        page = page.replace(b'<a data-look-up="', f'<a href="{escape(self.url)}?'.encode())
        return page.replace(b"<body>", b"<body>" + self._banner(report["version"], report["date"]).encode(), 1)

    def _fate_of(self, version: str) -> str:
        if version in self.versions.history().expired:
            return f"Version {version} was removed by retention."
        return f"{self.config.name} has no version {version}."

    def _history(self) -> History:
        """An empty one if the log cannot be read, since a report is still worth reading."""
        with suppress(GraphmillError):
            return self.versions.history()
        return History()

    def _banner(self, version: str | None, stopped_date: str | None) -> str:
        history = self._history()
        published = sorted(history.published, key=order_of)
        place = published.index(version) if version in published else len(published)
        return render(
            "banner.html",
            site=self,
            version=version,
            rolled_back=history.rolled_back,
            same_date=[each for each in published if str(order_of(each)[0]) == stopped_date][-1:],
            older=published[:place][-1:] if version else [],
            newer=published[place + 1 :][:1],
        )

    def _validation_page(self, path: str) -> str:
        """In place of the Data Docs' own, which needs scripts."""
        docs = (self.versions.home / path).parent
        if not (results := ValidationResults.find(docs / "results.json")):
            raise NoSuchPageError("No validation results", "They are still in the Input section of the run's report.")
        folder, reason = self._folder_linking_to(path), results.volume_accepted
        if manifest := folder and VersionManifest.find_intact(self.versions.home / f"{folder}/manifest.json"):
            reason = manifest.volume_accepted
        date = folder and folder.split("/")[1][:10]
        return render(
            "validation.html", site=self, checks=results.checks, docs=docs, folder=folder, date=date, overridden=reason
        )

    def _folder_linking_to(self, path: str) -> str | None:
        """That of the newest version whose report has the link, or else of such a run."""
        home, versions = self.versions.home, sorted(self._history().published, key=order_of, reverse=True)
        runs = [f"runs/{day.name}/{run.name}" for day in (home / "runs").children()[::-1] for run in day.children()]
        for folder in [*(f"versions/{each}" for each in versions), *runs]:
            with suppress(FileNotFoundError):
                if path.encode() in (home / f"{folder}/report.html").read():
                    return folder
        return None
