"""LightGCN's mode, and the ID table's shards, follow the free memory."""

import numpy as np
import pytest

import graphmill
from graphmill.cli.selftest import synthetic
from graphmill.config import registry
from graphmill.errors import InputError
from graphmill.store.location import Location
from graphmill.store.tables import read_rows
from graphmill.train.settings.placement import GraphSize, Room
from neural.jobs import MODELS, graph_job, make_job, quality, vectors_of
from shortcuts import train_here

GB = 10**9


def table_gb(job, relations=3):
    return job.model.table_bytes(GraphSize(job.num_nodes, 0, relations)) / GB


@pytest.mark.parametrize(
    ("arcs", "room", "fanouts", "shards"),
    [
        (10**7, Room(), None, 1),
        (10**7, Room(17 * GB, 4), None, 1),
        (10**7, Room(15 * GB, 4), [5, 5, 5], 1),
        (10**7, Room(3 * GB, 4), [5, 5, 5], 4),
        (10**8, Room(70 * GB), [5, 5, 5], 1),
        (10**8, Room(70 * GB, on_gpu=True), None, 1),
        (2**31, Room(70 * GB, on_gpu=True), [5, 5, 5], 1),
    ],
)
def test_lightgcn_takes_the_whole_graph_then_samples_and_then_shards(arcs, room, fanouts, shards):
    placement = registry.parse({"algorithm": "lightgcn"}).place(GraphSize(10**7, arcs, 1), room)
    assert (placement.fanouts, placement.shards) == (fanouts, shards)
    assert placement.held <= (room.free or np.inf)


def test_a_full_softmax_is_not_sharded_and_the_error_says_what_to_change():
    model = registry.parse({"algorithm": "srgnn", "negatives": "all"})
    with pytest.raises(InputError, match=r"on a rank for 1,000,000 nodes(.|\n)*Set negatives"):
        model.require_room(10**6, model.place(GraphSize(10**6), Room(GB, 8)), GB)


def test_lightgcn_samples_where_memory_is_short_and_leaves_the_other_modes_checkpoint_alone(tmp_path):
    model = {"algorithm": "lightgcn", "dim": 16, "epochs": 5}
    whole = graph_job(tmp_path, model, {"checkpoint_seconds": 0})
    train_here(whole, tmp_path)
    short = synthetic.retarget(whole, tmp_path, {"memory_gb": 3 * table_gb(whole)})
    trained = train_here(short, tmp_path)
    assert trained.metrics["resumes"] == 0
    assert quality(short, trained) > 0.9
    sampled = graph_job(tmp_path / "asked", model | {"fanouts": [5, 5, 5]})
    np.testing.assert_array_equal(vectors_of(short, trained), vectors_of(sampled, train_here(sampled, tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ranks"), [("niser", 2), ("gatne", 3), ("supervised graphsage", 2)])
def test_a_sharded_table_learns_what_a_whole_one_does_and_each_resumes_from_the_other(tmp_path, name, ranks):
    model = {"dim": 8, **MODELS[name], "epochs": 2, **({} if name == "gatne" else {"dropout": 0})}
    alone = make_job(tmp_path / "alone", model, {"checkpoint_seconds": 0})
    expected = train_here(alone, tmp_path)
    short = {"processes": ranks, "memory_gb": 0.6 * table_gb(alone), "max_restarts": 0}
    sharded = synthetic.retarget(alone, tmp_path / "sharded", short | {"checkpoint_seconds": 0})

    def check(job, trained, partitions, resumes):
        assert (trained.metrics["partitions"], trained.metrics["resumes"]) == (partitions, resumes)
        assert (trained.weights.keys(), trained.relations) == (expected.weights.keys(), expected.relations)
        for table in {each.table for each in expected.tables.partitions}:
            found = read_rows(Location(job.stage_url), trained.tables, table, 0, job.num_nodes)
            wanted = read_rows(Location(alone.stage_url), expected.tables, table, 0, job.num_nodes)
            np.testing.assert_allclose(found, wanted, atol=2e-3)

    # The supervisor would remove the checkpoints at the end.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "delete", lambda *_, **__: None)
        check(sharded, synthetic.train(sharded), ranks, 0)
    after = synthetic.retarget(alone, tmp_path / "after", {}).model_copy(
        update={"checkpoints_url": sharded.checkpoints_url}
    )
    check(after, train_here(after, tmp_path), 1, 1)
    if name == "niser":
        job = synthetic.retarget(alone, tmp_path / "last", short)
        job = job.model_copy(update={"checkpoints_url": alone.checkpoints_url})
        check(job, synthetic.train(job), ranks, 1)


@pytest.mark.slow
def test_two_hosts_shard_a_table_that_starts_from_walks_and_is_then_refitted(project):
    project.write("edges.csv", "".join(f"{a},{(7 * a + step) % 301}\n" for a in range(301) for step in range(6)))
    models = {
        "start": {"algorithm": "fastrp", "dim": 8},
        "main": {"algorithm": "graphsage", "dim": 8, "epochs": 1, "init_from": "start"},
    }
    settings, found = {"models": models, "evaluate": {"holdout": "link", "min_matched_auc": 0}}, []
    for name, train in (("one", {}), ("two", {"hosts": 2, "launch": "env", "memory_gb": 7000 / GB})):
        metrics = project.run(workdir=name, train=train, **settings).final.train("main").output.metrics
        assert metrics["hosts"] == metrics["partitions"] == len(found) + 1
        found.append(graphmill.load(project.folder / name / "job", "main").vectors())
    np.testing.assert_allclose(*found, atol=2e-3)
