"""Each model learns what is planted in its data, on any number of ranks, and goes on from a checkpoint."""

import numpy as np
import pytest

from graphmill.cli.selftest import synthetic
from graphmill.errors import InputError
from neural.jobs import MODELS, graph_job, make_job, quality, session_job, vectors_of
from shortcuts import train_here

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", MODELS)
def test_training_finds_what_was_planted(tmp_path, name):
    model = {"dim": 16, "epochs": 10, **MODELS[name]}
    jobs = [
        make_job(tmp_path / "idle", model | {"learning_rate": 1e-9, "epochs": 1}),
        make_job(tmp_path / "real", model),
    ]
    before, after = (quality(job, train_here(job, tmp_path)) for job in jobs)
    assert before < 0.8
    assert after > 0.9


@pytest.mark.parametrize("name", ["niser", "paper", "lightgcn", "gatne"])
def test_a_learning_rate_far_too_high_stops_the_run(tmp_path, name):
    job = make_job(tmp_path, {**MODELS[name], "dim": 8, "epochs": 1, "learning_rate": 1e6})
    with pytest.raises(InputError, match=r"diverged(.|\n)*models\.main\.learning_rate"):
        train_here(job, tmp_path)


@pytest.mark.parametrize("name", ["niser", "lightgcn", "gat"])
def test_two_ranks_learn_what_one_does_even_if_one_is_killed(tmp_path, sabotage, name):
    model = {"dim": 8, "epochs": 2, **MODELS[name], **({} if name == "lightgcn" else {"dropout": 0})}
    alone = make_job(tmp_path / "alone", model)
    expected = vectors_of(alone, train_here(alone, tmp_path))
    if name == "niser":
        sabotage("die", count=6)
    job = make_job(tmp_path / "two", model, {"processes": 2, "checkpoint_seconds": 0})
    trained = synthetic.train(job)
    assert (trained.metrics["ranks"], trained.metrics["resumes"]) == (2, int(name == "niser"))
    np.testing.assert_allclose(vectors_of(job, trained), expected, atol=2e-3)


def test_a_checkpoint_holds_all_that_training_goes_on_from(tmp_path):
    job = graph_job(tmp_path, {"algorithm": "gin", "dim": 8, "epochs": 1, "dropout": 0.2}, {"checkpoint_seconds": 0})
    whole, resumed = train_here(job, tmp_path), train_here(job, tmp_path)
    assert (whole.metrics["resumes"], resumed.metrics["resumes"]) == (0, 1)
    assert resumed.metrics["examples"] == whole.metrics["examples"]
    np.testing.assert_array_equal(vectors_of(job, resumed), vectors_of(job, whole))


@pytest.mark.parametrize(
    "model", [MODELS["niser"], MODELS["supervised gat"], MODELS["gatne"]], ids=lambda each: each["algorithm"]
)
def test_a_rank_may_have_no_share_of_a_batch(tmp_path, model):
    model, train = {"dim": 8, **model, "epochs": 1, "batch_size": 1}, {"processes": 2, "max_restarts": 0}
    if model["algorithm"] == "srgnn":
        job = session_job(tmp_path, model, train, num_sessions=2)
        expected = job.walks.per_epoch
    else:
        edges = {"friends": {(1, 2): 1.0}, "follows": {(2, 3): 1.0}, "likes": {(1, 0): 1.0}}
        job, expected = (
            graph_job(tmp_path, model, train, edges, num_items=1, num_nodes=4),
            2 if "supervised" in model else 5,
        )
    trained = synthetic.train(job)
    assert trained.metrics["examples"] == expected
    assert np.isfinite(vectors_of(job, trained)).all()
