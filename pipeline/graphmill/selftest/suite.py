"""Each kind of model trains on the CPU for reference, then on every card, and then across ranks."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.selftest import synthetic
from graphmill.selftest.host import fix_for
from graphmill.selftest.jobs import neural_job
from graphmill.train.job import Job

_NUM_NODES, _MIXING = 3000, 0.15
_WALK_MODELS: dict[str, dict[str, Any]] = {"deepwalk": {}, "line": {"epochs": 100}}
_NEURAL_MODELS: dict[str, dict[str, Any]] = {
    "lightgcn": {"epochs": 3},
    "graphsage": {"dim": 32, "epochs": 3},
    "srgnn": {"dim": 32, "epochs": 2, "max_clicks": 4, "negatives": 256, "learning_rate": 0.02},
}
# The share of nodes that land in their own community. By chance it is 0.07.
_LEAST_QUALITY, _TOLERANCE = 0.6, 0.07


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
        model, job = {"algorithm": name, **settings}, None
        if name in _WALK_MODELS:
            job, graph = synthetic.make_job(folder / name, model, {}, _NUM_NODES, _MIXING)
        else:
            graph = synthetic.make_graph(_NUM_NODES, mixing=_MIXING)
        test = partial(_train, folder, job or neural_job(folder / name, model, graph), graph)
        yield (reference := test(None, "cpu", {"device": "cpu"}))
        for places in (cards, together):
            with ThreadPoolExecutor(len(places) or 1) as pool:
                yield from pool.map(partial(test, reference.quality), places, places.values())
    yield _search()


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
    problem = (
        f"It trains without an error, but its quality is {quality}, and must be {least:.2f}. "
        "Train with train.device: cpu for now, and report this output."
    )
    rate = round(trained.metrics[unit] / trained.metrics["seconds"])
    return Outcome(job.name, device, quality >= least, rate, unit, quality, None if quality >= least else problem)


def _search() -> Outcome:
    """Exact top-K, against a full sort in double precision."""
    vectors = np.random.default_rng(0).standard_normal((50_000, 64), np.float32)
    nodes = Nodes("node", np.arange(len(vectors)), np.zeros(len(vectors), np.uint8), vectors)
    started, queries = time.monotonic(), Queries(nodes[:1024], np.empty(0, np.int64))
    found = search_exactly(VectorScorer("dot"), queries, [nodes[:20_000], nodes[20_000:]], 10)
    rate = round(len(queries.nodes) / (time.monotonic() - started))
    expected = np.argsort(-vectors[:100].astype(np.float64) @ vectors.T)[:, :10]
    share = float((found.indices[:100] == expected).mean())
    problem = None if share > 0.99 else "Its lists are wrong, so NumPy's BLAS is faulty. Install NumPy again."
    return Outcome("topk", "cpu", not problem, rate, "lists", share, problem)
