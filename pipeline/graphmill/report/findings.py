"""What a run's complete stages have found. Any of it can be absent, since a run can stop at any step."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from graphmill.evaluate.gate import overrides_of
from graphmill.report.charts import Chart, loss_chart
from graphmill.report.degrees import Degrees, measure_degrees
from graphmill.report.titles import read_titles
from graphmill.report.trends import Day, read_days
from graphmill.report.vectors import Neighbors, Sample, count_statuses, sample_lists, sample_vectors
from graphmill.store.outputs import Evaluated, ListPlan, StoredGraph, Trained, Validated
from graphmill.store.run import Run
from graphmill.store.stage import Output, Stage, StageManifest

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class Cost(NamedTuple):
    """Of a stage. One that is not complete has no seconds."""

    name: str
    seconds: float | None
    peak_memory: int


@dataclass
class ModelFindings:
    trained: Trained | None
    evaluated: Evaluated | None
    indexed: ListPlan | None
    overrides: dict[str, str] = field(default_factory=dict)  # the reason for each gate that was overridden
    loss: Chart | None = None
    statuses: dict[str, int] | None = None
    sample: Sample | None = None
    lists: list[Neighbors] = field(default_factory=list)


class Findings:
    def __init__(self, run: Run, version: str | None, costs: Callable[[], list[Cost]]) -> None:
        self._run, self._version = run, version
        self.unreadable: list[str] = []
        self.validated = self._output(run.validate) or self._attempt("the validation results", self._stopped_validation)
        dataset = self._output(run.dataset)
        self.graph: StoredGraph | None = dataset.views[run.final.view] if dataset else None
        self.gated_graph: StoredGraph | None = dataset.views["gated"] if dataset else None
        self.degrees: list[Degrees] = self._attempt("the degrees", self._degrees) or []
        self.failed_shadows = run.failed_shadows() if version else {}
        self.models = {name: self._model(name) for name in run.config.models}
        self.titles = self._attempt("the titles", lambda: read_titles(run, self._shown_nodes())) or {}
        self.live = self._attempt("the log of versions", lambda: run.versions.history().live)
        self.days = [*(self._attempt("the earlier days", self._earlier_days) or []), self._today()]
        self.costs = self._attempt("the stages' times", costs) or []

    def _attempt(self, what: str, read: Callable[[], Value]) -> Value | None:
        try:
            return read()
        except Exception as error:  # a gap in the page must not stop a good version, or hide why a run stopped
            log.warning("the report leaves out %s: %s", what, error)
            self.unreadable.append(what)
            return None

    def _output(self, stage: Stage[Output]) -> Output | None:
        return self._attempt(f"the {stage.name} stage", lambda: stage.output if stage.is_complete() else None)

    def _stopped_validation(self) -> Validated | None:
        manifest = None if self._version else StageManifest.find(self._run.stopped_validation_file)
        return Validated.model_validate(manifest.output) if manifest else None

    def _degrees(self) -> list[Degrees]:
        unit = "degree" if self._run.config.edges else "clicks"
        types = self.graph.types if self.graph else []
        return [measure_degrees(self._run.dataset.folder, kind, unit) for kind in types]

    def _model(self, name: str) -> ModelFindings:
        run, version = self._run, None if name in self.failed_shadows else self._version
        trained, evaluated = self._output(run.train(name)), self._output(run.evaluate(name))
        if (
            trained and version and run.config.refits and run.final.train(name).is_complete()
        ):  # which has the drift after the refit
            file = run.versions.folder(version) / f"{name}/metrics.json"
            published = self._attempt(f"the metrics of {name}", lambda: json.loads(file.read()))
            trained = trained.model_copy(update={"metrics": published or trained.metrics})
        found = ModelFindings(trained, evaluated, self._output(run.final.list_plan(name)))
        if evaluated:
            found.evaluated = self._attempt(f"the gates of {name}", lambda: run.evaluation(name)) or evaluated
            found.overrides = self._attempt(f"the overrides of {name}", lambda: overrides_of(run, name)) or {}
        run = run.final if self._output(run.final.train(name)) else run
        if trained:
            found.loss = self._attempt(f"the loss of {name}", lambda: loss_chart(trained.metrics.get("losses") or []))
            found.statuses = self._attempt(f"the statuses of {name}", lambda: count_statuses(run, name))
        if trained and trained.vectors:
            found.sample = self._attempt(f"the vectors of {name}", lambda: sample_vectors(run, name))
        if version:
            found.lists = self._attempt(f"the lists of {name}", lambda: sample_lists(run, name, version)) or []
        return found

    def _shown_nodes(self) -> set[tuple[str, str]]:
        """The type and the ID of each node that the page names."""
        shown = {(each.type, id) for each in self.degrees for id, _ in each.hubs}
        for model in self.models.values():
            for group in [*model.lists, *(model.sample.neighbors if model.sample else [])]:
                shown |= {(group.from_type, each.id) for each in group.examples}
                shown |= {(group.to_type, id) for each in group.examples for id, _ in each.neighbors}
            for kind, marks in model.sample.points.items() if model.sample else ():
                shown |= {(kind, mark.tip) for mark in marks}
        return shown

    def _earlier_days(self) -> list[Day]:
        run = self._run
        return read_days(run.versions, run.versions.history().good_by_date(run.plan.date), list(run.config.models))

    def _today(self) -> Day:
        metrics = {
            name: {
                **(model.trained.metrics if model.trained else {}),
                "evaluation": {"metrics": model.evaluated.metrics if model.evaluated else {}},
            }
            for name, model in self.models.items()
        }
        counts, reason = (self.validated.counts, self.validated.volume_accepted) if self.validated else ({}, None)
        rows = {name: each.newest for name, each in counts.items() if each.newest is not None}
        return Day(self._run.plan.date, self.graph.stats if self.graph else None, metrics, rows, reason)
