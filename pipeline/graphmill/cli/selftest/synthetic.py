"""A seeded graph with planted communities, and a training job over it that needs no Spark.

job, graph = make_job(folder, {"algorithm": "deepwalk"}, {"device": "cpu"}, num_nodes=2000)
print(quality(read_vectors(job, train(job)), graph))
"""

import math
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphmill.config import registry
from graphmill.config.model import ModelSettings
from graphmill.config.samples import Samples
from graphmill.config.train import Train
from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Trained, Walks
from graphmill.store.parts import normalize, write_array
from graphmill.store.stage import Stage
from graphmill.store.tables import read_rows
from graphmill.train.distributed.supervisor import supervise
from graphmill.train.job import Job, WalkJob
from graphmill.walks.sampling import below, fraction, mix

SomeJob = TypeVar("SomeJob", bound=Job)

_DEGREE_EXPONENT = 2.3
_DEGREE = 10
_MIN_PARTS = 16  # ranks count visits a part at a time, so each needs some
_MAX_PART_BYTES = 16 << 20
_MAX_SCORED = 50_000


class Graph(NamedTuple):
    """An undirected graph in which every node has a neighbour."""

    offsets: Array
    neighbors: Array  # ascending for each node
    communities: Array
    types: list[NodeType]


def make_graph(num_nodes: int, seed: int = 0, degree: int = 10, mixing: float = 0.3, bipartite: bool = False) -> Graph:
    """Degrees follow a power law, and a share `mixing` of the edges ignores the communities."""
    random = np.random.default_rng(seed)
    num_communities, rows = max(2, round(math.sqrt(num_nodes) / 4)), np.arange(num_nodes)
    counts = {"user": num_nodes // 2, "item": num_nodes - num_nodes // 2} if bipartite else {"node": num_nodes}
    types = [
        NodeType(name=name, first_row=number * (num_nodes // 2), count=count, integer=True, parts=[])
        for number, (name, count) in enumerate(counts.items())
    ]
    kinds = np.repeat(np.arange(len(types)), list(counts.values()))
    communities = np.concatenate([random.permutation(kind.count) % num_communities for kind in types])
    weights = (1 + random.permutation(num_nodes)) ** (-1 / (_DEGREE_EXPONENT - 1))

    # In this order a type, and a community within it, is one span of the summed weights.
    groups = kinds * num_communities + communities
    order = np.argsort(groups, kind="stable")
    summed = np.concatenate([[0], weights[order].cumsum()])
    bounds = summed[np.searchsorted(groups[order], np.arange(len(types) * num_communities + 1))]

    extra = random.multinomial(num_nodes * max(degree // 2 - 1, 0), weights / weights.sum())
    sources = np.repeat(rows, 1 + extra)
    is_free = random.random(len(sources)) < mixing
    first = (len(types) - 1 - kinds[sources]) * num_communities + np.where(is_free, 0, communities[sources])
    points = random.uniform(bounds[first], bounds[first + np.where(is_free, num_communities, 1)])
    targets = order[np.searchsorted(summed[:-1], points, side="right") - 1]
    targets = np.where(targets == sources, (sources + 1) % num_nodes, targets)

    arcs = np.unique(np.concatenate([sources * num_nodes + targets, targets * num_nodes + sources]))
    offsets = np.searchsorted(arcs, np.arange(num_nodes + 1) * num_nodes)
    return Graph(offsets, (arcs % num_nodes).astype(np.int32), communities, types)


@kernel
def _walk(offsets: Array, neighbors: Array, p: float, q: float, key: int, walks: Array) -> None:
    """Continue each walk from its first node, with node2vec's bias by rejection."""
    for number, walk in enumerate(walks):
        stream, draws = mix(key, number), 0
        for step in range(1, len(walk)):
            choices = neighbors[offsets[walk[step - 1]] : offsets[walk[step - 1] + 1]]
            while True:
                walk[step] = choices[below(mix(stream, draws), len(choices))]
                draws += 2
                if step == 1 or p == q == 1:
                    break
                near = neighbors[offsets[walk[step - 2]] : offsets[walk[step - 2] + 1]]
                is_near = near[min(np.searchsorted(near, walk[step]), len(near) - 1)] == walk[step]
                bias = 1 / p if walk[step] == walk[step - 2] else 1.0 if is_near else 1 / q
                if fraction(mix(stream, draws - 1)) * max(1 / p, 1.0, 1 / q) < bias:
                    break


def make_walks(graph: Graph, samples: Samples, seed: int = 0) -> Array:
    """One epoch in shuffled order: every node's walks, or for LINE every arc."""
    random, rows = np.random.default_rng([seed, 1]), np.arange(len(graph.communities), dtype=np.int32)
    if samples.kind == "edges":
        arcs = np.stack([np.repeat(rows, np.diff(graph.offsets)), graph.neighbors], axis=1)
        return arcs[random.permutation(len(arcs))]
    walks = np.empty((len(rows) * samples.walks_per_node, samples.walk_length), np.int32)
    walks[:, 0] = random.permutation(np.repeat(rows, samples.walks_per_node))
    _walk(graph.offsets, graph.neighbors, samples.p, samples.q, seed, walks)
    return walks


def make_job(
    folder: Path, model: dict[str, Any], train: dict[str, Any], num_nodes: int, mixing: float = 0.3
) -> tuple[WalkJob, Graph]:
    """Store the walks under `folder`. `model` and `train` are as in a config.

    metapath2vec gets a graph of users and items, on which every walk follows user-item-user or its reverse.
    """
    graph = make_graph(num_nodes, 0, _DEGREE, mixing, bipartite="metapaths" in model)
    return walk_job(folder, model, train, graph), graph


def walk_job(folder: Path, model: dict[str, Any], train: dict[str, Any], graph: Graph) -> WalkJob:
    """As `make_job`, on a given graph in which every node has an edge."""
    settings = registry.parse(model)
    samples = settings.inputs().samples
    assert samples
    walks, root = make_walks(graph, samples, 0), Location(str(folder))
    stored = write_array(root / "walks", "walks", walks, min(walks.nbytes // _MIN_PARTS, _MAX_PART_BYTES))
    return WalkJob(
        **job_fields(root, settings, train, graph),
        identity={**settings.model_dump(), "graph": [len(graph.communities), len(graph.neighbors)]},
        walks=Walks(walks=stored, per_epoch=len(walks), short=0),
        walks_url=(root / "walks").url,
    )


def job_fields(root: Location, model: ModelSettings, train: dict[str, Any], graph: Graph) -> dict[str, Any]:
    """Those that every kind of job has."""
    return {
        "name": model.algorithm,
        "model": model,
        "seed": 0,
        "settings": Train.model_validate(train),
        "types": graph.types,
        "stage_url": (root / "train").url,
        "checkpoints_url": (root / "checkpoints").url,
    }


def retarget(job: SomeJob, folder: Path, train: dict[str, Any]) -> SomeJob:
    """The same model and data, to be trained afresh under `folder` with other settings."""
    urls = {"stage_url": str(folder / "train"), "checkpoints_url": str(folder / "checkpoints")}
    return job.model_copy(update={"settings": Train.model_validate(train), **urls})


def train(job: Job, host: int = 0) -> Trained:
    """Train in real ranks, as the pipeline does. Their log lies beside the stage's folder."""
    stage = Location(job.stage_url)
    supervise(job, host, stage.parent / f"ranks-{host}.log")
    return Stage("train", stage, Trained).output


def read_vectors(job: Job, trained: Trained) -> Array:
    stage = Location(job.stage_url)
    return np.hstack([read_rows(stage, trained.tables, name, 0, job.num_nodes) for name in trained.vectors])


def quality(vectors: Array, graph: Graph) -> float:
    """The share of odd rows that lie nearest to their own community's centre, as the even rows place it."""
    hits = []
    for kind in graph.types:
        own, labels = (each[kind.first_row : kind.stop_row] for each in (vectors, graph.communities))
        own = normalize(normalize(own) - normalize(own).mean(0))
        centres = np.zeros((labels.max() + 1, own.shape[1]), np.float32)
        np.add.at(centres, labels[::2], own[::2])
        held_out = slice(1, 2 * _MAX_SCORED, 2)
        hits.append((own[held_out] @ normalize(centres).T).argmax(1) == labels[held_out])
    return float(np.concatenate(hits).mean())
