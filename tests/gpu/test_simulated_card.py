"""Training on simulated cards keeps every tensor where CUDA and NCCL need it."""

import numpy as np
import pytest
import torch

import graphmill
from graphmill.cli.selftest import synthetic
from graphmill.train.devices import HostRows
from graphmill.train.neural.input_layer import InputLayer
from graphmill.train.settings.placement import GraphSize
from neural import jobs
from shortcuts import train_here
from simulated_card.host import simulated_cards

ON_CARD = {"device": "cuda", "max_restarts": 0}
WALK_MODELS = {
    "deepwalk": {"algorithm": "deepwalk", "dim": 20},
    "metapath2vec": {"algorithm": "metapath2vec", "metapaths": "user-item-user", "dim": 256, "walks_per_node": 4},
    "line": {"algorithm": "line", "order": "both", "epochs": 100, "dim": 32},
}


@pytest.fixture
def card():
    with simulated_cards():
        yield torch.device("cuda", 0)


@pytest.fixture
def two_ranks(tamper, no_forks):
    tamper(SIMULATED_CARDS="1")
    return ON_CARD | {"processes": 2}


@pytest.mark.parametrize("name", jobs.MODELS)
def test_a_neural_model_finds_what_was_planted(card, tmp_path, name):
    job = jobs.make_job(tmp_path, {"dim": 16, "epochs": 10, **jobs.MODELS[name]}, ON_CARD)
    trained = train_here(job, tmp_path)
    assert trained.metrics["device"] == "cuda"
    assert jobs.quality(job, trained) > 0.9


@pytest.mark.parametrize(("name", "memory_gb"), [("deepwalk", None), ("metapath2vec", 8e-4), ("line", None)])
def test_a_walk_model_finds_what_was_planted_and_resumes(card, tmp_path, name, memory_gb):
    settings = ON_CARD | {"memory_gb": memory_gb, "checkpoint_seconds": 0 if name == "deepwalk" else 300}
    job, graph = synthetic.make_job(tmp_path, WALK_MODELS[name], settings, num_nodes=500, mixing=0.1)
    for resumes in range(2 if name == "deepwalk" else 1):
        trained = train_here(job, tmp_path)
        assert [trained.metrics[key] for key in ("device", "streamed", "resumes")] == ["cuda", bool(memory_gb), resumes]
        assert synthetic.quality(synthetic.read_vectors(job, trained), graph) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("name", "memory_gb"), [("metapath2vec", 7e-4), ("line", None)])
def test_two_ranks_pass_partitions_between_their_cards(two_ranks, tmp_path, name, memory_gb):
    settings = two_ranks | {"memory_gb": memory_gb}
    job, graph = synthetic.make_job(tmp_path, WALK_MODELS[name], settings, num_nodes=500, mixing=0.1)
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "ranks", "streamed")] == ["cuda", 2, bool(memory_gb)]
    assert synthetic.quality(synthetic.read_vectors(job, trained), graph) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("name", "partitions"), [("gatne", 2), ("niser", 1)])
def test_two_ranks_learn_what_one_cpu_does(two_ranks, tmp_path, name, partitions):
    model = {"dim": 8, **jobs.MODELS[name], "epochs": 2, **({} if name == "gatne" else {"dropout": 0})}
    alone = jobs.make_job(tmp_path / "alone", model)
    expected = jobs.vectors_of(alone, train_here(alone, tmp_path))
    memory_gb = 0.6 * alone.model.table_bytes(GraphSize(alone.num_nodes, 0, 3)) / 1e9 if partitions > 1 else None
    job = synthetic.retarget(alone, tmp_path / "two", two_ranks | {"memory_gb": memory_gb})
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "ranks", "partitions")] == ["cuda", 2, partitions]
    np.testing.assert_allclose(jobs.vectors_of(job, trained), expected, atol=2e-3)


@pytest.mark.slow
def test_a_second_day_starts_warm_and_places_an_item_by_its_features(project):
    project.write("brands.csv", "".join(f"i{item},b{item % 4}\n" for item in range(41)))
    for date in ("2026-03-04", "2026-03-05"):
        clicks = (f"u{user},i{(user + 4 * turn) % 40}\n" for user in range(80) for turn in range(4))
        project.write(f"{date}.csv", "".join(clicks))
    small = {"dim": 8, "warm_start": True}
    models = {
        "walks": {"algorithm": "deepwalk", **small},
        "main": {"algorithm": "graphsage", "init_from": "walks", "epochs": 5, **small},
    }
    project.configure(
        edges={"link": {"path": "{date}.csv", "src_type": "user", "dst_type": "item"}},
        features={"item": {"path": "brands.csv", "slots": 1}},
        models=models,
        train={"device": "cuda"},
    )
    with simulated_cards():
        project.run(date="2026-03-04")
        run = project.run(date="2026-03-05")
    for name in models:
        metrics = run.final.train(name).output.metrics
        assert (metrics["device"], metrics["parent"]) == ("cuda", "2026-03-04.1")
        assert metrics["drift"]["item"]["median_cosine"] > 0.8
        vectors = graphmill.load(project.home, name).vectors("item", ["i40", "i0", "i1", "i2", "i3"])
        assert (vectors[1:] @ vectors[0]).argmax() == 0


@pytest.mark.parametrize(
    ("owner", "name", "faulty", "says"),
    [
        (InputLayer, "tensor", lambda _, array: torch.from_numpy(array), "on the same device"),
        (HostRows, "__getitem__", lambda rows, span: rows._tensor[span].numpy(), r"Use Tensor\.cpu"),
    ],
)
def test_a_planted_device_bug_fails(card, tmp_path, monkeypatch, owner, name, faulty, says):
    monkeypatch.setattr(owner, name, faulty)
    job = jobs.make_job(tmp_path, {"algorithm": "graphsage", "max_steps": 1}, ON_CARD)
    with pytest.raises((RuntimeError, TypeError), match=says):
        train_here(job, tmp_path)
    assert train_here(synthetic.retarget(job, tmp_path, {"device": "cpu"}), tmp_path).metrics["steps"] == 1
