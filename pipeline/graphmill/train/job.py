"""All that the ranks need to know to train one model. It needs no Spark to make."""

import math
from typing import Any

from graphmill.config.models import Model
from graphmill.config.train import Train
from graphmill.store.outputs import Inherited, NodeType, Walks
from graphmill.store.records import Document, Record
from graphmill.store.run import Run


class Parent(Record):
    """The version that a warm start begins from."""

    version: str
    url: str
    inherited: Inherited
    inherited_url: str


class Job(Document):
    name: str
    model: Model
    seed: int
    settings: Train
    identity: dict[str, Any]  # what a checkpoint must have been trained on
    types: list[NodeType]
    walks: Walks
    walks_url: str
    stage_url: str
    checkpoints_url: str
    parent: Parent | None = None

    @property
    def num_nodes(self) -> int:
        return self.types[-1].stop_row

    @property
    def num_walks(self) -> int:
        """How many to train on, over all epochs. A warm start has less to learn."""
        return math.ceil(self.model.epochs * self.walks.per_epoch * (self.model.warm_share if self.parent else 1))


def make_job(run: Run, model: str) -> Job:
    walks, parent = run.walks(model), None
    if version := run.parent_of(model):
        url, stage = run.versions.folder(version).url, run.inherit(model)
        parent = Parent(version=version, url=url, inherited=stage.output, inherited_url=stage.folder.url)
    return Job(
        name=model,
        model=run.config.models[model],
        seed=run.config.seed,
        settings=run.config.train,
        identity=run.training_identity(model),
        types=run.graph.output.types,
        walks=walks.output,
        walks_url=walks.folder.url,
        stage_url=run.train(model).folder.url,
        checkpoints_url=(run.home / f"checkpoints/{model}").url,
        parent=parent,
    )
