"""Each kind of model trains on the CPU for reference, then on every card, and then across ranks."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.cli.selftest import synthetic
from graphmill.cli.selftest.host import fix_for
from graphmill.cli.selftest.jobs import neural_job
from graphmill.config.train import Train
from graphmill.errors import GraphmillError
from graphmill.models.spectral.methods import prone
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.runtime.gpu.choice import MIN_VALUES, allowing_gpu, gpu_for, shared_cards
from graphmill.train.job import Job

_NUM_NODES, _MIXING = 3000, 0.15
_WALK_MODELS: dict[str, dict[str, Any]] = {"deepwalk": {}, "line": {"epochs": 100}}
_NEURAL_MODELS: dict[str, dict[str, Any]] = {
    "lightgcn": {"epochs": 3},
    "graphsage": {"dim": 32, "epochs": 3},
    "complex": {"dim": 32, "epochs": 4, "negatives": 256},
    "srgnn": {"dim": 32, "epochs": 2, "max_clicks": 4, "negatives": 256, "learning_rate": 0.02},
}
# The share of nodes that land in their own community. By chance it is 0.07.
_LEAST_QUALITY, _TOLERANCE = 0.6, 0.07
_ROOM_BYTES = 1 << 29
_USE_THE_CPU = "Set train.device: cpu for now, and report this output."


class Outcome(NamedTuple):
    name: str
    device: str
    passed: bool
    rate: float = 0
    unit: str = ""
    quality: float | None = None
    problem: str | None = None


def run_tests(folder: Path, num_cards: int, processes: int) -> Iterator[Outcome]:
    cards = {f"cuda:{card}": {"device": "cuda", "gpus": [card]} for card in range(num_cards)}
    kind = "cuda" if num_cards else "cpu"
    together = {f"{processes} x {kind}": {"device": kind, "processes": processes}} if processes > 1 else {}
    for name, settings in (_WALK_MODELS | _NEURAL_MODELS).items():
        model = {"algorithm": name, **settings}
        job: Job
        if name in _WALK_MODELS:
            job, graph = synthetic.make_job(folder / name, model, {}, _NUM_NODES, _MIXING)
        else:
            graph = synthetic.make_graph(_NUM_NODES, mixing=_MIXING)
            job = neural_job(folder / name, model, graph)
        test = partial(_train, folder, job, graph)
        yield (reference := test(None, "cpu", {"device": "cpu"}))
        for places in (cards, together):
            with ThreadPoolExecutor(len(places) or 1) as pool:
                yield from pool.map(partial(test, reference.quality), places, places.values())
    yield _search("cpu")
    for card in shared_cards()[:num_cards]:
        device, settings = f"cuda:{card}", {"gpus": [card]}
        yield _beside_training("topk", _search, device, settings)
        yield _beside_training("prone", _spectral, device, settings)


def _train(
    folder: Path, job: Job, graph: synthetic.Graph, reference: float | None, device: str, settings: dict[str, Any]
) -> Outcome:
    settings = settings | {"max_restarts": 0, "timeout_seconds": 120, "join_seconds": 180}
    job = synthetic.retarget(job, Path(tempfile.mkdtemp(dir=folder, prefix=f"{job.name}-")), settings)
    try:
        trained = synthetic.train(job)
    except GraphmillError as error:
        first_line = str(error).partition("\n")[0]
        return Outcome(job.name, device, False, problem=f"{first_line} {fix_for(str(error))}")
    quality = round(synthetic.quality(synthetic.read_vectors(job, trained), graph), 3)
    unit, least = (
        "pairs" if "pairs" in trained.metrics else "examples",
        max(_LEAST_QUALITY, (reference or 0) - _TOLERANCE),
    )
    problem = f"It trains without an error, but its quality is {quality}, and must be {least:.2f}. {_USE_THE_CPU}"
    rate = round(trained.metrics[unit] / trained.metrics["seconds"])
    return Outcome(job.name, device, quality >= least, rate, unit, quality, None if quality >= least else problem)


def _beside_training(name: str, test: Callable[[str], Outcome], device: str, settings: dict[str, Any]) -> Outcome:
    try:
        with allowing_gpu(Train.model_validate(settings)):
            if gpu_for(MIN_VALUES, _ROOM_BYTES):
                return test(device)
        return Outcome(name, device, False, problem=f"The card has too little free memory. {fix_for('out of memory')}")
    except RuntimeError as error:
        return Outcome(name, device, False, problem=f"{str(error).splitlines()[0]} {fix_for(str(error))}")


def _search(device: str) -> Outcome:
    """Exact top-K, against a full sort in double precision."""
    vectors = np.random.default_rng(0).standard_normal((50_000, 64), np.float32)
    nodes = Nodes("node", np.arange(len(vectors)), np.zeros(len(vectors), np.uint8), vectors)
    started, queries = time.monotonic(), Queries(nodes[:1024], np.empty(0, np.int64))
    found = search_exactly(VectorScorer("dot"), queries, [nodes[:20_000], nodes[20_000:]], 10)
    rate = round(len(queries.nodes) / (time.monotonic() - started))
    expected = np.argsort(-vectors[:100].astype(np.float64) @ vectors.T)[:, :10]
    share = float((found.indices[:100] == expected).mean())
    fix = "NumPy's BLAS is faulty. Install NumPy again." if device == "cpu" else _USE_THE_CPU
    problem = None if share > 0.99 else f"Its lists are wrong. {fix}"
    return Outcome("topk", device, not problem, rate, "lists", share, problem)


def _spectral(device: str) -> Outcome:
    """ProNE's cosines, against the CPU's."""
    count, dim = MIN_VALUES // 125, 128
    graph, keys = synthetic.make_graph(count, mixing=_MIXING), np.arange(count, dtype=np.uint64)
    matrix = sparse.csr_array((np.ones(len(graph.neighbors), np.float32), graph.neighbors, graph.offsets))
    with allowing_gpu(Train(device="cpu")):
        expected = prone(matrix, keys, dim, 3)[:1000]
    started, found = time.monotonic(), prone(matrix, keys, dim, 3)[:1000]
    rate = round(count / (time.monotonic() - started))
    share = float((np.abs(found @ found.T - expected @ expected.T) < 0.01).mean())
    problem = None if share > 0.99 else f"Its vectors differ from the CPU's. {_USE_THE_CPU}"
    return Outcome("prone", device, not problem, rate, "nodes", share, problem)
