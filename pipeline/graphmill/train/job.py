"""All that the ranks need to know to train one model. It needs no Spark to make."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from graphmill.config.edges import Direction
from graphmill.config.registry import Registered
from graphmill.config.train import Train
from graphmill.store.edge_types import EdgeTypes
from graphmill.store.outputs import EventShard, Labelled, NodeType, Part, StoredGraph, Trained, Walks
from graphmill.store.records import Document
from graphmill.store.splits import View
from graphmill.train.algorithm import DistributedAlgorithm
from graphmill.train.parent import Parent
from graphmill.train.settings.facts import FactSettings
from graphmill.train.settings.neural import GnnSettings, NeuralSettings
from graphmill.train.settings.skipgram import SkipGramSettings


class Job(Document):
    name: str
    model: Registered[DistributedAlgorithm]
    seed: int
    settings: Train
    identity: dict[str, Any]  # what a checkpoint must have been trained on
    types: list[NodeType]
    stage_url: str
    checkpoints_url: str
    parent: Parent | None = None
    graph_url: str = ""
    features: list[Part] = []  # under `graph_url`

    @property
    def num_nodes(self) -> int:
        return self.types[-1].stop_row

    @property
    def share(self) -> float:
        """How much of a cold start's training to do. A warm start has less to learn."""
        return self.model.warm_share if self.parent else 1


class WalkJob(Job):
    model: Registered[SkipGramSettings]
    kind: Literal["walks"] = "walks"
    walks: Walks
    walks_url: str

    @property
    def num_walks(self) -> int:
        """How many to train on, over all epochs."""
        return math.ceil(self.model.epochs * self.walks.per_epoch * self.share)


class SessionJob(Job):
    model: Registered[NeuralSettings]
    kind: Literal["sessions"] = "sessions"
    walks: Walks  # the examples
    walks_url: str


class GraphJob(Job):
    model: Registered[GnnSettings]
    kind: Literal["graph"] = "graph"
    graph: StoredGraph
    directions: list[Direction]  # those along which an edge is a pair to learn from
    labelled: Labelled | None = None
    labels_url: str = ""
    start: Trained | None = None  # the walk model of `init_from`
    start_url: str = ""


class FactJob(Job):
    model: Registered[FactSettings]
    kind: Literal["facts"] = "facts"
    graph: StoredGraph
    view: View
    events: list[EventShard]  # under `graph_url`
    edge_types: EdgeTypes


NeuralJob = SessionJob | GraphJob | FactJob
AnyJob = Annotated[WalkJob | NeuralJob, Field(discriminator="kind")]


def read_job(folder: Path) -> AnyJob:
    """The job that a host's supervisor has left in its folder."""
    return TypeAdapter[AnyJob](AnyJob).validate_json((folder / "job.json").read_bytes())
