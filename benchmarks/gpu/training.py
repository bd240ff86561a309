"""Training through the real supervisor.

A rate covers the training loop, with counting the visits, filling the tables and reading the samples. The seconds also
cover starting the rank, and computing and storing the vectors.
"""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse

from benchmarks.contest import Contest
from benchmarks.gpu.result import Result, rate
from graphmill.cli.selftest import synthetic
from graphmill.cli.selftest.jobs import neural_job
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType
from graphmill.store.parts import read_array
from graphmill.train.job import Job

_PEER_BATCHES, _PEER_SECONDS = (1280, 5120), 2  # walks in a step. The faster counts
_NEURAL_MODELS: list[dict[str, Any]] = [
    {"algorithm": "lightgcn", "max_steps": 30},
    {"algorithm": "graphsage", "max_steps": 100},
    {"algorithm": "srgnn", "max_steps": 500, "max_clicks": 4},
]

Score = Callable[[Array], str]


def _devices(options: Namespace) -> dict[str, dict[str, Any]]:
    return {"cpu": {"device": "cpu"}, options.device: {"device": options.device, "processes": options.cards}}


def _train(work: str, job: Job, folder: Path, score: Score, on: str, settings: dict[str, Any]) -> Result:
    with tempfile.TemporaryDirectory(dir=folder) as own:
        job, started = synthetic.retarget(job, Path(own), settings | {"max_restarts": 0}), time.monotonic()
        trained = synthetic.train(job)
        seconds, metrics = round(time.monotonic() - started, 1), trained.metrics
        unit, quality = "pairs" if "pairs" in metrics else "examples", score(synthetic.read_vectors(job, trained))
    return Result(work, on, rate(metrics[unit], metrics["seconds"], unit), seconds, quality)


def _communities(graph: synthetic.Graph, vectors: Array) -> str:
    return f"{synthetic.quality(vectors, graph):.3f}"


def walks(folder: Path, options: Namespace) -> Iterator[Result]:
    """DeepWalk at its defaults, and again with room on the device for only half of its tables."""
    from benchmarks.gpu import pyg

    job, graph = synthetic.make_job(folder, {"algorithm": "deepwalk"}, {}, options.nodes)
    devices, half_gb = _devices(options), 4 * job.num_nodes * job.model.dim / 1e9
    devices[f"{options.device}, streamed"] = devices[options.device] | {"memory_gb": half_gb}
    for on, settings in devices.items():
        yield _train("deepwalk", job, folder, partial(_communities, graph), on, settings)
    stored, device = read_array(Location(job.walks_url), job.walks.walks), torch.device(options.device)
    best = max(
        pyg.pairs_per_second(stored, job.num_nodes, job.model, device, each, _PEER_SECONDS) for each in _PEER_BATCHES
    )
    yield Result("PyTorch Geometric's Node2Vec", options.device, rate(best, 1, "pairs"))


def public_graphs(folder: Path, options: Namespace) -> Iterator[Result]:
    """Real hubs, which many of a card's updates meet at once."""
    for source in options.graphs:
        contest = Contest(source, folder)
        ids, graph = _as_graph(np.loadtxt(contest.edges, np.int64))
        for algorithm in ("deepwalk", "line"):
            job = synthetic.walk_job(folder / source.name / algorithm, {"algorithm": algorithm}, {}, graph)
            for on, settings in _devices(options).items():
                yield _train(f"{algorithm}, {source.name}", job, folder, partial(_scores, contest, ids), on, settings)


def _scores(contest: Contest, ids: Array, vectors: Array) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in contest.score(ids, vectors).items())


def _as_graph(edges: Array) -> tuple[Array, synthetic.Graph]:
    """Returns each row's ID too."""
    ids, rows = np.unique(edges, return_inverse=True)
    matrix = sparse.csr_array((np.ones(len(edges), bool), rows.reshape(-1, 2).T), (len(ids), len(ids)))
    matrix = (matrix + matrix.T).sorted_indices()
    kind = NodeType(name="node", first_row=0, count=len(ids), integer=True, parts=[])
    return ids, synthetic.Graph(matrix.indptr, matrix.indices.astype(np.int32), np.zeros(len(ids), int), [kind])


def neural_models(folder: Path, options: Namespace) -> Iterator[Result]:
    """So few steps show only that both devices learn alike."""
    graph = synthetic.make_graph(options.nodes)
    for model in _NEURAL_MODELS:
        job = neural_job(folder / model["algorithm"], model, graph)
        for on, settings in _devices(options).items():
            work = f"{model['algorithm']}, {model['max_steps']} steps"
            yield _train(work, job, folder, partial(_communities, graph), on, settings)
