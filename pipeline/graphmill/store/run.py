"""A run: its frozen plan, and the folder of each of its stages.

A stage's folder is named by a fingerprint of everything that its result depends on. A run whose input
and settings give the same fingerprint finds the work done.
"""

import datetime as dt
import math
import socket
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from pydantic import ValidationInfo, field_validator

from graphmill.config.model import regular_models
from graphmill.config.schema import MAX_EXPORT_SHARDS, Config
from graphmill.config.target import Target
from graphmill.config.topk import TopK
from graphmill.errors import InputError
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.outputs import (
    Baselines,
    Catalogue,
    Evaluated,
    Exported,
    Labelled,
    ListPlan,
    StoredDataset,
    StoredGraph,
    Trained,
    Validated,
    Walks,
    WarmStartMap,
)
from graphmill.store.records import Document, Record, fingerprint
from graphmill.store.shadows import FailedShadows, Failure
from graphmill.store.splits import View, views_of
from graphmill.store.stage import Output, Stage
from graphmill.store.versions import Versions

# The keys of `sessions` that the dataset stage applies, and validation does not depend on.
_SESSION_RULES = {"gap_minutes", "min_length", "min_item_count", "test_days", "test_fraction"}
_BYTES_OF_ONE_EXPORT, _EXPORTS_OF_QUERIES = 2_000_000, 4
QUERY_BYTES = 1 << 40  # a query's result is taken to be large


class Partition(Record):
    """The files of one relation for one day, or those whose path has no `{date}`."""

    date: dt.date | None
    files: list[InputFile]
    left_out: str = ""  # why an earlier day has no files here, though some are there
    accepted: bool = False  # by hand, so that a date which left the day out can be run again with it


class Plan(Document):
    """Each format reads and validates input by rules of its own, so the format is in each fingerprint."""

    FORMAT_VERSION: ClassVar[int] = 3

    format_version: int = FORMAT_VERSION
    date: dt.date
    config: Config
    inputs: dict[str, list[Partition]]  # by relation, and for the clicks
    lists: dict[str, list[InputFile]]  # by config key: nodes.<type>, labels and so on
    sources: list[str] = []  # the text of each file under `propagate`
    previous: str | None = None  # the last good version with an earlier date
    warm_models: list[str] = []  # those that start from it
    accept_volume: str | None = None  # the reason for overriding the gates on size
    accept_quality: str | None = None  # and for overriding the gates on lists
    reading: str = ""  # a name for this run's reading of the queries, since a table has no stamp
    code: dict[str, str] = {}  # by model from another package: a fingerprint of that package's code
    edition: int = 0  # how many versions of this same content have been superseded or damaged

    @field_validator("config")
    @classmethod
    def _ends_of_format_1(cls, config: Config, info: ValidationInfo) -> Config:
        """In format 1, an edge's ends are the first two columns unless they are set, whatever their names."""
        if info.data.get("format_version") != 1:
            return config
        edges = {name: each.model_copy(update=each.columns) for name, each in config.edges.items()}
        return config.model_copy(update={"edges": edges})

    @property
    def parent(self) -> str | None:
        """The version that this run builds on, if any model starts warm."""
        return self.previous if self.warm_models else None

    @property
    def input_bytes(self) -> int:
        """For sizing Spark."""
        if self.config.has_queries:
            return QUERY_BYTES
        return sum(file.size for partitions in self.inputs.values() for each in partitions for file in each.files)


def home_of(config: Config) -> Location:
    return Location(config.workdir) / config.name


@dataclass(frozen=True)
class Run:
    folder: Location  # <home>/runs/<date>/<fingerprint of the plan>
    plan: Plan
    view: View = "gated"  # of the dataset. The walks, the training and the lists are this view's
    # A stage reads its manifest once, so each is made once.
    _stages: dict[str, Stage[Any]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, plan: Plan) -> "Run":
        return cls(home_of(plan.config) / f"runs/{plan.date}/{fingerprint(plan.model_dump(mode='json'))}", plan)

    @classmethod
    def open(cls, url: str) -> "Run":
        if plan := Plan.find(Location(url) / "plan.json"):
            return cls(Location(url), plan)
        raise InputError(
            f"{url}/plan.json is not there, as seen from {socket.gethostname()}.\n"
            "Every host and worker must see the same workdir: use shared storage, or an object store's URL."
        )

    def freeze(self) -> None:
        (self.folder / "plan.json").write(self.plan.to_bytes())

    @property
    def home(self) -> Location:
        return self.folder.parent.parent.parent

    @property
    def path(self) -> str:
        """The run's folder, relative to the home."""
        return self.folder.url.removeprefix(f"{self.home}/")

    @property
    def config(self) -> Config:
        return self.plan.config

    def with_view(self, view: View) -> "Run":
        """Without a refit, the final view is the gated one."""
        view = "gated" if view == "final" and not self.config.refits else view
        return self if view == self.view else replace(self, view=view)  # a copy works out its fingerprints again

    @property
    def gated(self) -> "Run":
        return self.with_view("gated")

    @property
    def final(self) -> "Run":
        """The view whose models are published."""
        return self.with_view("final")

    def log_file(self, name: str) -> Location:
        return self.folder / f"logs/{name}-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S}.log"

    def _stage(self, name: str, output_type: type[Output], *depends_on: object) -> Stage[Output]:
        key = fingerprint(self.plan.format_version, *depends_on)
        return self._stages.setdefault(f"{name}-{key}", Stage(name, self.home / f"stages/{name}-{key}", output_type))

    @cached_property
    def validate(self) -> Stage[Validated]:
        # History is left out: input that has passed once does not fail because a backfill has landed since.
        sections = {"edges", "sessions", "features", "nodes", "delete", "max_id", "id_type", "validation"}
        settings = self.config.model_dump(include=sections)
        for key in _SESSION_RULES if self.config.sessions else ():
            del settings["sessions"][key]
        files = self.plan.model_dump(include={"inputs", "lists"}, exclude={"lists": {"labels"}})
        queried = f"{self.plan.date}{self.plan.reading}" if self.config.has_queries else None
        return self._stage("validate", Validated, files, settings, queried)

    @cached_property
    def dataset(self) -> Stage[StoredDataset]:
        config, relations = self.config, self.config.holdout.relations
        holdout = relations and (relations, config.evaluate.fraction, config.seed), config.holdout.session_share
        settings = config.model_dump(include={"graph", "sessions"}), config.unlearnt_owners
        return self._stage("dataset", StoredDataset, self.validate.folder.name, settings, holdout, views_of(config))

    @property
    def _content(self) -> str:
        """What the stages that lead to a model depend on, so that a new stock column, say, trains nothing again.

        They therefore get their names once the dataset is complete. Nothing is stored under those they have before.
        """
        stored = self.dataset.find_output()
        return stored.content if stored else self.dataset.folder.name

    @property
    def graph(self) -> StoredGraph:
        return self.dataset.output.views[self.view]

    @property
    def labels(self) -> Stage[Labelled]:
        settings = self.config.model_dump(include={"labels", "seed"})
        return self._stage("labels", Labelled, self._content, settings, self.plan.lists.get("labels"))

    @property
    def catalogue(self) -> Stage[Catalogue]:
        regular, of_shadows = set[tuple[str, str]](), []
        for model in self.config.models.values():
            columns = {column for each in model.topk.values() for column in each.columns}
            if not model.shadow:
                regular |= columns
            elif columns:  # which the stage leaves out if it cannot read them all
                of_shadows.append(sorted(columns))
        return self._stage("catalogue", Catalogue, self.dataset.folder.name, sorted(regular), *of_shadows)

    def walks(self, model: str) -> Stage[Walks]:
        samples = self.config.models[model].inputs().samples
        identity = samples and samples.model_dump(), self.config.seed
        return self._stage("walks", Walks, self._content, self.view, identity)

    def target_of_test(self, model: str, settings: TopK) -> Target | None:
        """What a list is tested on among the edges that this view holds out, if any."""
        algorithm, holdout = self.config.models[model], self.config.holdout
        is_tested = self.view == "gated" and holdout.relations and algorithm.inputs().data == "edges"
        way = holdout.way_of_list(algorithm, settings) if is_tested and not settings.only else None
        return holdout.target_on(algorithm, way.relation) if way else None

    def baselines(self, model: str) -> Stage[Baselines]:
        algorithm, aim = self.config.models[model], self.config.holdout.target_of_list
        lists = {
            name: (each.from_, each.to, each.fallback and [aim(algorithm, each)], self.target_of_test(model, each))
            for name, each in algorithm.topk.items()
        }
        return self._stage("baselines", Baselines, self._content, self.view, algorithm.inputs().data, lists)

    def parent_of(self, model: str) -> str | None:
        return self.plan.previous if model in self.plan.warm_models and self.view != "inner" else None

    def inherit(self, model: str) -> Stage[WarmStartMap]:
        carry = self.plan.date, self.config.models[model].inputs().carry_days
        return self._stage("inherit", WarmStartMap, self.dataset.folder.name, self.parent_of(model), model, carry)

    def training_identity(self, model: str) -> dict[str, object]:
        """Everything that a trained model depends on. Where and on how many ranks it trains is not part."""
        settings, inputs = self.config.models[model], self.config.models[model].inputs()
        warm = {"parent": f"{self.parent_of(model)}/{model}", "warm_share": inputs.warm_share}
        data = f"{self._content} ({self.view})"
        cold = {"input data": data, "seed": self.config.seed, **settings.training_settings()}
        if problems := settings.learnt_for(self.config):
            cold["learnt for"] = problems
        if code := self.plan.code.get(model):
            cold["code"] = code
        if inputs.labels:
            cold["labels"] = self.labels.folder.name
        if self.view == "final":
            share = getattr(settings, "warm_share", None)
            return cold | {"refit of": self.gated.train(model).folder.name, "warm_share": share}
        if inputs.members:
            cold["trained members"] = [self.with_view("inner").train(name).folder.name for name in inputs.members]
        if inputs.start_from and not self.parent_of(model):
            cold["init_from"] = self.train(inputs.start_from).folder.name
        return cold | warm if self.parent_of(model) else cold

    def train(self, model: str) -> Stage[Trained]:
        return self._stage("train", Trained, self.training_identity(model))

    def tables_fingerprint(self, model: str | None = None) -> str:
        """Of the trained tables of one model, or of all regular ones. A stage made from other tables is stale."""
        models = [model] if model else regular_models(self.config.models)
        return fingerprint([self.train(each).output.tables.model_dump() for each in models])

    def _lists_identity(self, model: str) -> object:
        """What a model's lists depend on, besides the model itself."""
        settings = self.config.models[model]
        members = [self.train(name).folder.name for name in settings.inputs().members]
        has_rules = any(each.columns for each in settings.topk.values())
        return settings.model_dump(include={"topk"}), members, has_rules and self.catalogue.folder.name

    def evaluate(self, model: str) -> Stage[Evaluated]:
        gated = self.gated
        settings = self.config.thresholds_of(model).model_dump(), self.config.model_dump(include={"labels"})
        against = self._compared_with, self.plan.lists.get("labels"), self.config.models[model].topk and self.plan.date
        trained = gated.train(model).folder.name, gated._lists_identity(model)
        return self._stage("evaluate", Evaluated, trained, model, settings, against)

    @property
    def _compared_with(self) -> str | None:
        return self.plan.previous if self.config.holdout.exists or self.config.lists else None

    def list_plan(self, model: str) -> Stage[ListPlan]:
        return self._stage("list_plan", ListPlan, self.train(model).folder.name, self._lists_identity(model))

    def compare(self, model: str) -> Stage[Evaluated]:
        lists, accepted = self.final.list_plan(model).folder.name, self.config.thresholds_of(model).accept
        return self._stage("compare", Evaluated, lists, model, accepted, self.plan.date, self.plan.previous)

    def evaluation(self, model: str) -> Evaluated:
        """With the comparison of the model's lists, once that is complete."""
        first = self.evaluate(model).output
        if second := self.config.models[model].topk and self.compare(model).find_output():
            return Evaluated(metrics=first.metrics | second.metrics, checks=first.checks + second.checks)
        return first

    @cached_property
    def version_key(self) -> str:
        """The fingerprint of everything that goes into the version. It is known as soon as the run is planned."""
        sections = {"seed", "labels", "models", "evaluate", "export", "propagate"}
        if any(model.shadow for model in self.config.models.values()):
            sections |= {"train", "spark"}  # which may be where a failed shadow is mended
        settings = self.config.model_dump(include=sections)
        planned = self.plan.model_dump(include={"date", "lists", "sources", "warm_models", "code", "edition"})
        return fingerprint(self.dataset.folder.name, settings, planned, self.plan.parent, self._compared_with)

    @property
    def stopped_validation_file(self) -> Location:
        """What validation found when it stopped the run, and so committed nothing."""
        return self.folder / "validation.json"

    @cached_property
    def versions(self) -> Versions:
        return Versions(self.home)

    @property
    def report_file(self) -> Location:
        """The report of a run that stopped. A published one has its report in the version."""
        return self.folder / "report.html"

    def published_version(self) -> str | None:
        version = self.versions.find(self.plan.date, self.version_key)
        return version if version in self.versions.history().published else None

    @property
    def export_shards(self) -> int:
        """By default each task's share grows with the input as their number does, since each must load the model."""
        if self.config.has_queries:  # whose size is not known when the run is planned
            return self.config.export.shards or _EXPORTS_OF_QUERIES
        by_size = math.ceil(math.sqrt(self.plan.input_bytes / _BYTES_OF_ONE_EXPORT))
        return self.config.export.shards or min(max(by_size, 1), MAX_EXPORT_SHARDS)

    def export(self, shard: int) -> Stage[Exported]:
        return Stage(f"export (shard {shard})", self.home / f"stages/export-{self.version_key}/{shard}", Exported)

    def shadow_export(self, model: str) -> Stage[Exported]:
        return Stage("shadow_export", self.home / f"stages/export-{self.version_key}/shadow-{model}", Exported)

    def failure_file(self, model: str) -> Location:
        return self.folder / f"failures/{model}.json"

    @property
    def failed_shadows_file(self) -> Location:
        return self.home / f"stages/export-{self.version_key}/failed-shadows.json"

    def failed_shadows(self) -> dict[str, Failure]:
        """Those that the version goes without, from when publishing has decided until retention clears the export."""
        decided = FailedShadows.find(self.failed_shadows_file)
        return decided.failures if decided else {}
