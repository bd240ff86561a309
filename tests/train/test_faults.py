"""Ranks that die, freeze, hang or come late, and checkpoints that cannot be trusted."""

import shutil

import numpy as np
import psutil
import pytest

from graphmill.cli.selftest.synthetic import make_job, quality, read_vectors, retarget, train
from graphmill.errors import GraphmillError
from graphmill.train.distributed.heartbeat import Heartbeat, read_statuses

pytestmark = pytest.mark.slow

SETTINGS = {"processes": 2, "deterministic": True, "checkpoint_seconds": 0, "timeout_seconds": 6}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    job, graph = make_job(folder, {"algorithm": "deepwalk", "dim": 16}, SETTINGS, num_nodes=1000, mixing=0.15)
    trained = train(job)
    assert trained.metrics["resumes"] == 0
    assert not any((folder / "checkpoints").iterdir())
    return job, graph, trained, read_vectors(job, trained)


def ranks_alive():
    return [
        each
        for each in psutil.Process().children(recursive=True)
        if each.status() != psutil.STATUS_ZOMBIE and "graphmill.train" in " ".join(each.cmdline())
    ]


@pytest.mark.parametrize(
    ("action", "says"),
    [("die", "rank 1 was killed by SIGKILL"), ("freeze", "rank 1 is frozen"), ("hang", "rank 1 is stuck")],
)
def test_a_fault_is_named_and_training_resumes(undisturbed, tmp_path, sabotage, caplog, action, says):
    job = retarget(undisturbed[0], tmp_path, SETTINGS)
    sabotage(action)
    trained = train(job)
    assert says in caplog.text
    assert trained.metrics["resumes"] == 1
    np.testing.assert_array_equal(read_vectors(job, trained), undisturbed[3])
    assert not ranks_alive()


@pytest.mark.parametrize(("action", "says"), [("die", "rank 0 was killed by SIGKILL"), ("freeze", "rank 0 is frozen")])
def test_a_lone_rank_needs_no_torchrun_to_be_named_and_to_resume(undisturbed, tmp_path, sabotage, caplog, action, says):
    job = retarget(undisturbed[0], tmp_path, {**SETTINGS, "processes": 1})
    sabotage(action, rank=None)
    trained = train(job)
    assert says in caplog.text
    assert (trained.metrics["ranks"], trained.metrics["resumes"]) == (1, 1)
    assert not ranks_alive()


def test_a_rank_says_at_once_that_it_has_started(tmp_path):
    Heartbeat(tmp_path, 0).start()
    assert [status.started for status in read_statuses(tmp_path)] == [True]


def test_a_rank_that_starts_20_seconds_late_is_waited_for(undisturbed, tmp_path, sabotage):
    job, struck = retarget(undisturbed[0], tmp_path, {**SETTINGS, "max_restarts": 0}), sabotage("dawdle", "start", 1)
    np.testing.assert_array_equal(read_vectors(job, train(job)), undisturbed[3])
    assert struck.exists()


def test_a_slow_write_is_waited_for_as_long_as_it_gets_on(undisturbed, tmp_path, sabotage):
    job = retarget(undisturbed[0], tmp_path, {**SETTINGS, "max_restarts": 0, "checkpoint_seconds": 300})
    struck = sabotage("crawl", "/train/.*npy", 1)
    np.testing.assert_array_equal(read_vectors(job, train(job)), undisturbed[3])
    delays = [float(line) for line in struck.read_text().split()]
    assert max(delays) < SETTINGS["timeout_seconds"] < sum(delays)


def test_checkpoints_that_cannot_be_trusted_are_passed_over(undisturbed, tmp_path, sabotage, caplog, monkeypatch):
    original, graph, whole, vectors = undisturbed
    job = retarget(original, tmp_path, {**SETTINGS, "max_restarts": 0})
    sabotage("die", "/checkpoints/", count=40)  # in the middle of a checkpoint
    with pytest.raises(GraphmillError, match="stopped after 0 restarts: rank 1 was killed"):
        train(job)
    older, newer, unfinished = sorted((tmp_path / "checkpoints").iterdir())
    assert not (unfinished / "manifest.json").exists()
    shutil.copytree(older, tmp_path / "other/checkpoints" / older.name)
    part = next(newer.glob("context/0001-*.npy"))
    part.write_bytes(part.read_bytes()[:-1] + b"!")

    sabotage("disk full", "/checkpoints/", count=1)
    trained = train(retarget(job, tmp_path, {**SETTINGS, "processes": 3}))
    assert f"{unfinished.name} is not used: it has no manifest" in caplog.text
    assert f"{part} does not match its checksum" in caplog.text
    assert "checkpoint not written, so the previous one stays in use: rank 1" in caplog.text
    assert (trained.metrics["ranks"], trained.metrics["resumes"]) == (3, 1)
    assert trained.metrics["losses"][:18] == whole.metrics["losses"][:18]
    assert trained.metrics["losses"][18][1] == pytest.approx(whole.metrics["losses"][18][1], rel=0.15)
    assert trained.metrics["pairs"] == pytest.approx(whole.metrics["pairs"], rel=0.01)
    assert quality(read_vectors(job, trained), graph) > quality(vectors, graph) - 0.03

    monkeypatch.delenv("SABOTAGE")
    other = retarget(job, tmp_path / "other", {"device": "cpu"})
    other = other.model_copy(update={"identity": {**job.identity, "graph": "day 2"}})
    assert train(other).metrics["resumes"] == 0
    assert f"it is from another run: graph was {job.identity['graph']} and is now day 2" in caplog.text
