"""Whole trainings in real ranks under torchrun, judged by how well they recover planted communities."""

import numpy as np
import pytest

from graphmill.cli.selftest.synthetic import make_job, quality, read_vectors, retarget, train
from graphmill.errors import InputError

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
