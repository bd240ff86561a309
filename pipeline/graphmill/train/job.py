"""All that the ranks need to know to train one model. It needs no Spark to make."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from graphmill.config.edges import Direction, open_directions
from graphmill.config.train import Train
from graphmill.models.registry import Model
from graphmill.store.outputs import Labelled, NodeType, Part, StoredGraph, Trained, Walks, WarmStartMap
from graphmill.store.records import Document, Record
from graphmill.store.run import Run

if TYPE_CHECKING:
    from graphmill.models.base import DistributedAlgorithm
    from graphmill.models.neural import Gnn
    from graphmill.models.skipgram import SkipGram
    from graphmill.models.srgnn import SrGnn


class Parent(Record):
    """The version that a warm start begins from, or the gated model that a refit does."""

    version: str
    url: str
    map: WarmStartMap
    map_url: str
    context_share: float = 0  # of a walk model: how much of the context table its embeddings hold


class Job(Document):
    name: str
    if TYPE_CHECKING:
        model: DistributedAlgorithm
    else:
        model: Model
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
    if TYPE_CHECKING:
        model: SkipGram
    kind: Literal["walks"] = "walks"
    walks: Walks
    walks_url: str

    @property
    def num_walks(self) -> int:
        """How many to train on, over all epochs."""
        return math.ceil(self.model.epochs * self.walks.per_epoch * self.share)


class SessionJob(Job):
    if TYPE_CHECKING:
        model: SrGnn
    kind: Literal["sessions"] = "sessions"
    walks: Walks  # the examples
    walks_url: str


class GraphJob(Job):
    if TYPE_CHECKING:
        model: Gnn
    kind: Literal["graph"] = "graph"
    graph: StoredGraph
    directions: list[Direction]  # those along which an edge is a pair to learn from
    labelled: Labelled | None = None
    labels_url: str = ""
    start: Trained | None = None  # the walk model of `init_from`
    start_url: str = ""


AnyJob = Annotated[WalkJob | SessionJob | GraphJob, Field(discriminator="kind")]


def read_job(folder: Path) -> AnyJob:
    """The job that a host's supervisor has left in its folder."""
    return TypeAdapter[AnyJob](AnyJob).validate_json((folder / "job.json").read_bytes())


def parent_version(run: Run, name: str) -> Parent | None:
    if not (version := run.parent_of(name)):
        return None
    url, stage = run.versions.folder(version).url, run.inherit(name)
    share = run.versions.manifest(version).models[name].context_share
    return Parent(version=version, url=url, map=stage.output, map_url=stage.folder.url, context_share=share)


def make_job(run: Run, name: str) -> AnyJob:
    config, model, graph = run.config, run.config.models[name], run.graph.output
    fields: dict[str, Any] = {
        "name": name,
        "model": model,
        "seed": config.seed,
        "settings": config.train,
        "identity": run.training_identity(name),
        "types": graph.types,
        "stage_url": run.train(name).folder.url,
        "checkpoints_url": (run.home / f"checkpoints/{name}").url,
        "graph_url": run.graph.folder.url,
        "features": graph.features,
    }
    if run.role == "refit":
        url, handover = run.handover(name).folder.url, run.handover(name).output
        share = run.gated.train(name).output.context_share
        fields["parent"] = Parent(
            version="gated", url=f"{url}/{handover.folder}", map=handover.map, map_url=url, context_share=share
        )
    elif parent := parent_version(run, name):
        fields["parent"] = parent
    if not (inputs := model.inputs()).samples:
        if inputs.labels:
            fields |= {"labelled": run.labels.output, "labels_url": run.labels.folder.url}
        if (start := inputs.start_from) and "parent" not in fields:
            fields |= {"start": run.train(start).output, "start_url": run.train(start).folder.url}
        return GraphJob(**fields, graph=graph, directions=open_directions(config.edges))
    fields |= {"walks": run.walks(name).output, "walks_url": run.walks(name).folder.url}
    return SessionJob(**fields) if inputs.data == "sessions" else WalkJob(**fields)
