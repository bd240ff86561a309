"""Whole trainings on cards, through the real supervisor, hold the CPU path's quality."""

from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch

from graphmill.cli.selftest import synthetic
from graphmill.train.job import WalkJob

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU"),
]

NUM_NODES = 20_000
STREAMING_GB = 0.008  # too little for any of the models, even on two cards
MODELS: dict[str, dict[str, Any]] = {
    "deepwalk": {"algorithm": "deepwalk"},
    "node2vec": {"algorithm": "node2vec", "q": 0.5, "dim": 100},
    "metapath2vec": {"algorithm": "metapath2vec", "metapaths": "user-item-user"},
    "line": {"algorithm": "line", "order": "both", "epochs": 100},
}


class Baseline(NamedTuple):
    job: WalkJob
    graph: synthetic.Graph
    quality: float
    pairs: int


@pytest.fixture(scope="module", params=MODELS)
def baseline(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Baseline:
    folder = tmp_path_factory.mktemp(request.param)
    job, graph = synthetic.make_job(folder, MODELS[request.param], {"device": "cpu"}, NUM_NODES)
    trained = synthetic.train(job)
    quality = synthetic.quality(synthetic.read_vectors(job, trained), graph)
    assert quality > 0.5
    return Baseline(job, graph, quality, trained.metrics["pairs"])


@pytest.mark.parametrize("streamed", [False, True], ids=["resident", "streamed"])
@pytest.mark.parametrize("num_cards", [1, 2])
def test_cards_hold_the_cpus_quality(baseline: Baseline, num_cards: int, streamed: bool, tmp_path: Path) -> None:
    if torch.cuda.device_count() < num_cards:
        pytest.skip(f"needs {num_cards} cards")
    settings = {
        "gpus": list(range(num_cards)),
        "memory_gb": STREAMING_GB if streamed else None,
        "max_restarts": 0,
    }
    job = synthetic.retarget(baseline.job, tmp_path, settings)
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "ranks", "streamed")] == ["cuda", num_cards, streamed]
    assert trained.metrics["pairs"] == pytest.approx(baseline.pairs, rel=0.01)
    assert synthetic.quality(synthetic.read_vectors(job, trained), baseline.graph) > baseline.quality - 0.02
