"""A run: its frozen plan, and the folder of each of its stages.

A stage's folder is named by a fingerprint of everything that its result depends on. A run whose input
and settings give the same fingerprint finds the work done.
"""

import datetime as dt
import socket
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from graphmill.config.base import optional
from graphmill.config.schema import Config
from graphmill.config.splits import with_more_held_out, without_holdout
from graphmill.errors import InputError
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.outputs import (
    Attributes,
    Evaluated,
    Exported,
    Handover,
    Indexed,
    Labelled,
    StoredGraph,
    Trained,
    Validated,
    Walks,
    WarmStartMap,
)
from graphmill.store.records import Document, Record, fingerprint
from graphmill.store.stage import Output, Stage
from graphmill.store.versions import Versions

# The keys of `sessions` that the graph stage applies, and validation does not depend on.
_SESSION_RULES = {"gap_minutes", "min_length", "min_item_count", "test_days", "test_fraction"}
QUERY_BYTES = 1 << 40  # a query's result is taken to be large
# A run trains without what is held out. It may also train a blend's members on less, and refit on everything.
# Each role has a graph of its own, and has the name of the stage that trains on it.
Role = Literal["train", "inner", "refit"]


class Partition(Record):
    """The files of one relation for one day, or those whose path has no `{date}`."""

    date: dt.date | None
    files: list[InputFile]
    left_out: str = optional("")  # why an earlier day has no files here, though some are there
    accepted: bool = optional(False)  # by hand, so that a date which left the day out can be run again with it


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
    reading: str = optional("")  # a name for this run's reading of the queries, since a table has no stamp
    code: dict[str, str] = optional({})  # by model from another package: a fingerprint of that package's code
    edition: int = optional(0)  # how many versions of this same content have been superseded or damaged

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
    role: Role = "train"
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

    @cached_property
    def config(self) -> Config:
        change = {"inner": with_more_held_out, "refit": without_holdout}.get(self.role)
        return change(self.plan.config) if change else self.plan.config

    @property
    def refits(self) -> bool:
        """A stored plan of format 1 has no refit."""
        return self.plan.format_version > 1 and self.plan.config.refits

    def view(self, role: Role) -> "Run":
        """The same run with the stages of another role. Without a refit, that role's are those of `train`."""
        role = "train" if role == "refit" and not self.refits else role
        return (
            self if role == self.role else self._views.setdefault(role, Run(self.folder, self.plan, role, self._stages))
        )

    @cached_property
    def _views(self) -> dict[Role, "Run"]:
        return {}

    @property
    def gated(self) -> "Run":
        return self.view("train")

    @property
    def final(self) -> "Run":
        """The view whose models are published."""
        return self.view("refit")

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
    def graph(self) -> Stage[StoredGraph]:
        gates = self.config.evaluate
        holdout = gates.holdout and (gates.holdout, gates.fraction, self.config.seed)
        rules = self.config.sessions.model_dump(include=_SESSION_RULES) if self.config.sessions else {}
        return self._stage(
            "graph", StoredGraph, self.validate.folder.name, self.config.graph.model_dump() | rules, holdout
        )

    @cached_property
    def labels(self) -> Stage[Labelled]:
        settings = self.config.model_dump(include={"labels", "seed"})
        return self._stage("labels", Labelled, self.graph.folder.name, settings, self.plan.lists.get("labels"))

    @cached_property
    def attributes(self) -> Stage[Attributes]:
        lists = (each for model in self.config.models.values() for each in model.topk.values())
        columns = sorted({column for each in lists for column in each.columns})
        return self._stage("attributes", Attributes, self.validate.folder.name, columns)

    def walks(self, model: str) -> Stage[Walks]:
        samples = self.config.models[model].inputs().samples
        return self._stage("walks", Walks, self.graph.folder.name, samples and samples.identity, self.config.seed)

    def parent_of(self, model: str) -> str | None:
        return self.plan.previous if model in self.plan.warm_models and self.role != "inner" else None

    def inherit(self, model: str) -> Stage[WarmStartMap]:
        carry = self.plan.date, self.config.models[model].inputs().carry_days
        return self._stage("inherit", WarmStartMap, self.graph.folder.name, self.parent_of(model), model, carry)

    def training_identity(self, model: str) -> dict[str, object]:
        """Everything that a trained model depends on. Where and on how many ranks it trains is not part."""
        settings, inputs = self.config.models[model], self.config.models[model].inputs()
        warm = {"parent": f"{self.parent_of(model)}/{model}", "warm_share": inputs.warm_share}
        cold = {"input data": self.graph.folder.name, "seed": self.config.seed, **settings.training_settings()}
        if code := self.plan.code.get(model):
            cold["code"] = code
        if inputs.labels:
            cold["labels"] = self.labels.folder.name
        if self.role == "refit":
            share = getattr(settings, "warm_share", None)
            return cold | {"refit of": self.gated.train(model).folder.name, "warm_share": share}
        if inputs.members:
            cold["trained members"] = [self.view("inner").train(name).folder.name for name in inputs.members]
        if inputs.start_from and not self.parent_of(model):
            cold["init_from"] = self.train(inputs.start_from).folder.name
        return cold | warm if self.parent_of(model) else cold

    def train(self, model: str) -> Stage[Trained]:
        return self._stage("train", Trained, self.training_identity(model))

    def handover(self, model: str) -> Stage[Handover]:
        return self._stage("handover", Handover, self.final.train(model).folder.name, model)

    def basis(self, model: str | None = None) -> str:
        """A fingerprint of the trained tables of one model, or of all. A stage made from other tables is stale."""
        models = [model] if model else self.config.models
        return fingerprint([self.train(each).output.tables.model_dump() for each in models])

    def evaluate(self, model: str) -> Stage[Evaluated]:
        if self.role != "train":
            return self.gated.evaluate(model)
        settings = self.config.model_dump(include={"evaluate", "labels"})
        if self.plan.format_version > 1 and self.config.models[model].topk:
            settings |= self.config.models[model].model_dump(include={"topk"}) | {"date": self.plan.date}
        settings |= {
            f"member {name}": self.train(name).folder.name for name in self.config.models[model].inputs().members
        }
        held_out = self.config.evaluate.holdout or (self.config.sessions and self.config.sessions.has_test)
        against = held_out and self.plan.previous, self.plan.lists.get("labels")
        return self._stage("evaluate", Evaluated, self.train(model).folder.name, model, settings, against)

    def index(self, model: str) -> Stage[Indexed]:
        lists = self.config.models[model].model_dump(include={"topk"})
        return self._stage("index", Indexed, self.train(model).folder.name, lists)

    @cached_property
    def version_key(self) -> str:
        """The fingerprint of everything that goes into the version."""
        evaluated = {model: self.evaluate(model).folder.name for model in self.config.models}
        settings = self.config.model_dump(include={"models", "export", "propagate"})
        more = filter(None, [self.plan.edition, "refit" * self.refits])
        return fingerprint(self.plan.date, evaluated, settings, self.plan.sources, *more)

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

    def export(self, shard: int) -> Stage[Exported]:
        return Stage(f"export (shard {shard})", self.home / f"stages/export-{self.version_key}/{shard}", Exported)
