"""Whole trainings on cards, through the real supervisor, hold the CPU path's quality."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pytest
import torch

from graphmill.cli.selftest import synthetic
from graphmill.errors import InputError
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


def check_quality(job, trained, baseline):
    assert trained.metrics["pairs"] == pytest.approx(baseline.pairs, rel=0.01)
    assert synthetic.quality(synthetic.read_vectors(job, trained), baseline.graph) > baseline.quality - 0.02


@pytest.mark.parametrize("streamed", [False, True], ids=["resident", "streamed"])
@pytest.mark.parametrize("num_ranks", [1, 2])
def test_cards_hold_the_cpus_quality(baseline, on_cards, num_ranks, streamed, tmp_path):
    settings = on_cards(num_ranks) | {"memory_gb": STREAMING_GB if streamed else None}
    job = synthetic.retarget(baseline.job, tmp_path, settings)
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "ranks", "streamed")] == ["cuda", num_ranks, streamed]
    check_quality(job, trained, baseline)


@pytest.mark.parametrize("baseline", ["deepwalk"], indirect=True)
@pytest.mark.parametrize(("action", "says"), [("die", "rank 1 was killed by SIGKILL"), ("hang", "rank 1 is stuck")])
def test_a_rank_that_nccl_waits_for_is_named_and_training_resumes(
    baseline, on_cards, sabotage, tmp_path, caplog, action, says
):
    settings = on_cards(2) | {"max_restarts": 1, "checkpoint_seconds": 0, "timeout_seconds": 15}
    job = synthetic.retarget(baseline.job, tmp_path, settings)
    sabotage(action)
    trained = synthetic.train(job)
    assert says in caplog.text
    assert trained.metrics["resumes"] == 1
    check_quality(job, trained, baseline)


def test_two_hosts_on_one_card_are_refused(on_cards, tmp_path):
    job, _ = synthetic.make_job(tmp_path, MODELS["deepwalk"], on_cards(1) | {"hosts": 2}, num_nodes=100)
    with ThreadPoolExecutor(2) as pool:
        hosts = [pool.submit(synthetic.train, job, host) for host in range(2)]
    for host in hosts:
        with pytest.raises(InputError, match="ranks cannot share a card"):
            host.result()
