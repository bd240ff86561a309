"""A run: its frozen plan, and the folder of each of its stages.

A stage's folder is named by a fingerprint of everything that its result depends on. A run whose input
and settings give the same fingerprint finds the work done.
"""

import datetime as dt
import socket
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.outputs import Exported, Graph, Trained, Validated, Walks
from graphmill.store.records import Document, Record, fingerprint
from graphmill.store.stage import Output, Stage
from graphmill.store.versions import Versions


class Partition(Record):
    """The files of one relation for one day, or those whose path has no `{date}`."""

    date: dt.date | None
    files: list[InputFile]


class Plan(Document):
    date: dt.date
    config: Config
    inputs: dict[str, list[Partition]]  # by relation
    sources: list[str]  # the text of each file under `propagate`

    @property
    def input_bytes(self) -> int:
        return sum(file.size for partitions in self.inputs.values() for each in partitions for file in each.files)


def home_of(config: Config) -> Location:
    return Location(config.workdir) / config.name


@dataclass(frozen=True)
class Run:
    folder: Location  # <home>/runs/<date>/<fingerprint of the plan>
    plan: Plan
    # A stage reads its manifest once, so each is made once.
    _stages: dict[str, Stage[Any]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def freeze(cls, plan: Plan) -> "Run":
        key = fingerprint(plan.model_dump(mode="json"))
        run = cls(home_of(plan.config) / f"runs/{plan.date}/{key}", plan)
        (run.folder / "plan.json").write(plan.to_bytes())
        return run

    @classmethod
    def open(cls, url: str) -> "Run":
        if plan := Plan.find(Location(url) / "plan.json"):
            return cls(Location(url), plan)
        raise InputError(
            f"{url}/plan.json is not there, as seen from {socket.gethostname()}.\n"
            "Every host and worker must see the same workdir: use shared storage, or an object store's URL."
        )

    @property
    def home(self) -> Location:
        return self.folder.parent.parent.parent

    @property
    def config(self) -> Config:
        return self.plan.config

    def log_file(self, name: str) -> Location:
        return self.folder / f"logs/{name}-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S}.log"

    def _stage(self, name: str, output_type: type[Output], *depends_on: object) -> Stage[Output]:
        key = fingerprint(Plan.FORMAT_VERSION, *depends_on)
        return self._stages.setdefault(f"{name}-{key}", Stage(name, self.home / f"stages/{name}-{key}", output_type))

    @cached_property
    def validate(self) -> Stage[Validated]:
        settings = self.config.model_dump(include={"edges", "max_id", "id_type", "validation"})
        return self._stage("validate", Validated, self.plan.model_dump(include={"inputs"}), settings)

    @cached_property
    def graph(self) -> Stage[Graph]:
        return self._stage("graph", Graph, self.validate.folder.name, self.config.graph.model_dump())

    def walks(self, model: str) -> Stage[Walks]:
        settings = self.config.models[model].walk_settings()
        return self._stage("walks", Walks, self.graph.folder.name, settings, self.config.seed)

    def training_identity(self, model: str) -> dict[str, object]:
        """Everything that a trained model depends on. Where and on how many ranks it trains is not part."""
        settings = self.config.models[model].model_dump(mode="json")
        return {"input data": self.graph.folder.name, "seed": self.config.seed, **settings}

    def train(self, model: str) -> Stage[Trained]:
        return self._stage("train", Trained, self.training_identity(model))

    @cached_property
    def version_key(self) -> str:
        """The fingerprint of everything that goes into the version."""
        trained = {model: self.train(model).folder.name for model in self.config.models}
        settings = self.config.model_dump(include={"export", "propagate"})
        return fingerprint(self.plan.date, trained, settings, self.plan.sources)

    @property
    def versions(self) -> Versions:
        return Versions(self.home)

    def published_version(self) -> str | None:
        version = self.versions.find(self.plan.date, self.version_key)
        return version if version in self.versions.history().published else None

    def export(self, shard: int) -> Stage[Exported]:
        return Stage(f"export (shard {shard})", self.home / f"stages/export-{self.version_key}/{shard}", Exported)
