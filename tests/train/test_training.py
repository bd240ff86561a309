"""Whole trainings in real ranks under torchrun, judged by how well they recover planted communities."""

from collections import Counter

import numpy as np
import pytest

from graphmill.cli.selftest.synthetic import make_job, quality, read_vectors, retarget, train
from graphmill.errors import InputError
from graphmill.train.skipgram.layout import Layout
from graphmill.train.skipgram.sweep import Sweeper
from shortcuts import train_here

pytestmark = pytest.mark.slow

MODELS = {
    "deepwalk": {"algorithm": "deepwalk", "dim": 250},
    "metapath2vec": {"algorithm": "metapath2vec", "metapaths": "user -> item -> user", "dim": 16},
    "line": {"algorithm": "line", "order": "both", "dim": 32, "epochs": 150},
}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("deepwalk", {"processes": 2, "memory_gb": 2.5e-3}),
        ("metapath2vec", {"processes": 2}),
        ("line", {"processes": 3}),
    ],
)
def test_sharded_training_is_as_good_as_one_rank(tmp_path, model, settings):
    alone, graph = make_job(tmp_path, MODELS[model], {"device": "cpu"}, num_nodes=2000, mixing=0.15)
    sharded = retarget(alone, tmp_path / "sharded", {"device": "cpu", **settings})
    one, many = train(alone), train(sharded)
    baseline = quality(read_vectors(alone, one), graph)
    assert baseline > 0.8  # chance is 0.09
    assert quality(read_vectors(sharded, many), graph) > baseline - 0.03
    assert (many.metrics["ranks"], many.metrics["streamed"]) == (settings["processes"], "memory_gb" in settings)
    assert many.metrics["pairs"] == pytest.approx(one.metrics["pairs"], rel=0.01)
    assert many.metrics["table_bytes_per_rank"] == pytest.approx(
        one.metrics["table_bytes_per_rank"] / settings["processes"], rel=0.01
    )
    assert many.metrics["losses"][-1][1] < 0.8 * many.metrics["losses"][0][1]


@pytest.mark.parametrize("room", [1.05, 0.5])
def test_every_pair_that_waits_in_host_memory_is_trained_once(tmp_path, monkeypatch, room):
    model = {"algorithm": "line", "order": 2, "dim": 256, "epochs": 30}
    job, graph = make_job(tmp_path, model, {"device": "cpu", "memory_gb": 1e-4}, num_nodes=100)
    monkeypatch.setattr(Layout, "waiting_pairs", property(lambda layout: int(room * layout.sweep_pairs)))
    trained, train_block = Counter(), Sweeper._train

    def noting(sweeper, partitions, block, kind, pairs, *rest):
        assert sweeper._num_batches > 1
        rows = pairs.numpy() * partitions.count + [block.source.partition, block.target.partition]
        trained.update(map(tuple, rows.tolist()))
        train_block(sweeper, partitions, block, kind, pairs, *rest)

    monkeypatch.setattr(Sweeper, "_train", noting)
    train_here(job, tmp_path)
    arcs = zip(np.arange(100).repeat(np.diff(graph.offsets)).tolist(), graph.neighbors.tolist(), strict=True)
    assert trained == dict.fromkeys(arcs, 30)


def test_ranks_with_no_samples_neither_hang_nor_lose_any(tmp_path):
    job, _ = make_job(tmp_path, {"algorithm": "line", "dim": 8, "epochs": 1}, {"device": "cpu", "processes": 2}, 8)
    five = job.model_copy(update={"walks": job.walks.model_copy(update={"per_epoch": 5})})
    trained = train(five)
    assert trained.metrics["pairs"] == 5
    assert np.isfinite(read_vectors(five, trained)).all()


def test_a_device_that_is_too_small_is_refused_before_the_first_step(tmp_path):
    job, _ = make_job(tmp_path, MODELS["deepwalk"], {"device": "cpu", "memory_gb": 1e-6, "checkpoint_seconds": 0}, 2000)
    with pytest.raises(InputError, match="need at least"):
        train(job)
    assert not (tmp_path / "checkpoints").exists()
