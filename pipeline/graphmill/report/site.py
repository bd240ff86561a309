"""The pages of one pipeline as a server shows them: made from the log as it is now, while a report never changes."""

import re
from contextlib import suppress
from typing import Any

from graphmill.config.description import describe_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError
from graphmill.report.look_up import look_up
from graphmill.report.page import render
from graphmill.report.trends import direction, graph_trends, key_figures, model_trends, read_days
from graphmill.store.history import order_of
from graphmill.store.lists import first_ids
from graphmill.store.location import Location
from graphmill.store.outputs import ValidationResults
from graphmill.store.records import DamagedError
from graphmill.store.run import home_of
from graphmill.store.sinks import SinkState
from graphmill.store.versions import Versions

# Reports and Data Docs, and nothing else of the workdir.
_REPORT = re.compile(r"(?:versions/([\d-]+\.\d+)|runs/[\d-]+/\w+)/report\.html")
_DATA_DOCS = re.compile(r"stages/validate-\w+/\w+/data_docs((?:/\w[\w.-]*)+)\.(?:html|css)")
_STOPPED_DAYS = 7


class NoSuchPageError(Exception):
    """Its arguments are a heading and a sentence."""


class Site:
    def __init__(self, config: Config, url: str, dag_url: str) -> None:
        self.config, self.url, self.dag_url, self.versions = config, url, dag_url, Versions(home_of(config))

    @property
    def live(self) -> str | None:
        """None also where the log cannot be read, which the home page then explains."""
        with suppress(GraphmillError, OSError):
            return self.versions.history().live
        return None

    def home_page(self, id: str) -> str:
        if id and (live := self.versions.history().live):
            answers = list(look_up(self.config, self.versions, live, id))
            if id != id.strip() and all(each.is_default for each in answers):  # as it was pasted
                return self.home_page(id.strip())
            has_own = any(not each.is_default for each in answers)
            return render("look_up.html", site=self, live=live, id=id, answers=answers, has_own=has_own)
        return render("home.html", site=self, **self._overview())

    def _overview(self) -> dict[str, Any]:
        config, versions, history = self.config, self.versions, self.versions.history()
        good = [each for each in history.good() if history.live and order_of(each) <= order_of(history.live)]
        days = read_days(versions, {order_of(each)[0]: each for each in good}, list(config.models))
        examples, damage = [], None
        try:
            examples = first_ids(versions.folder(history.live), versions.manifest(history.live)) if history.live else []
        except DamagedError as error:
            damage = str(error)
        return {
            "damage": damage,
            "history": history,
            "published": sorted(history.published, key=order_of, reverse=True),
            "rollbacks": versions.log.rollbacks()[::-1],
            "stopped": self._stopped_runs(history.live),
            "description": describe_config(config),
            "figures": key_figures(days, config) if days else [],
            "directions": {model: direction(days, model) for model in config.models if days},
            "model_trends": {model: model_trends(days, model, config.node_types) for model in config.models if days},
            "graph_trends": graph_trends(days, config),
            "sinks": {name: SinkState.find_intact(SinkState.file(versions.home, name)) for name in config.sinks},
            "examples": examples,
        }

    def _stopped_runs(self, live: str | None) -> list[str]:
        """The folders of those that are for a later date than the live version."""
        days = [day for day in (self.versions.home / "runs").children() if day.name > (live or "")[:10]]
        runs = (run for day in reversed(days[-_STOPPED_DAYS:]) for run in day.children())
        return [f"runs/{run.parent.name}/{run.name}" for run in runs if (run / "report.html").exists()]

    def stored_page(self, path: str) -> str | bytes:
        file, docs = self.versions.home / path, _DATA_DOCS.fullmatch(path)
        if docs and docs[1] == "/index":
            return self._validation_page(file.parent)
        report = _REPORT.fullmatch(path)
        try:
            if not (docs or report):
                raise FileNotFoundError
            page = file.read()
        except FileNotFoundError:
            if report and report[1]:
                raise NoSuchPageError("No such version", self._fate_of(report[1])) from None
            raise NoSuchPageError("No such page", "Retention may have removed it.") from None
        return page.replace(b"<body>", b"<body>" + self._banner(report[1]).encode(), 1) if report else page

    def _fate_of(self, version: str) -> str:
        if version in self.versions.history().expired:
            return f"Version {version} was removed by retention."
        return f"{self.config.name} has no version {version}."

    def _banner(self, version: str | None) -> str:
        published, rolled_back = [], False
        with suppress(GraphmillError):  # the report is still worth reading
            history = self.versions.history()
            published, rolled_back = sorted(history.published, key=order_of), version in history.rolled_back
        place = published.index(version) if version in published else len(published)
        older, newer = published[:place][-1:], published[place + 1 :][:1]
        return render("banner.html", site=self, version=version, rolled_back=rolled_back, older=older, newer=newer)

    def _validation_page(self, docs: Location) -> str:
        """In place of the Data Docs' own, which needs scripts."""
        if not (results := ValidationResults.find(docs / "results.json")):
            raise NoSuchPageError("No validation results", "They are still in the Input section of the run's report.")
        return render("validation.html", site=self, checks=results.checks, docs=docs)
