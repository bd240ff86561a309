"""`format_1` is what format version 1 published for the graph a-b-c. It is never regenerated, and must always open."""

import shutil
from pathlib import Path

import pytest

import graphmill
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.store.location import Location
from graphmill.store.records import find_damage
from graphmill.store.run import Plan, Run
from graphmill.store.versions import Versions

STORED = Path(__file__).parent / "format_1"
VECTOR_OF_A = pytest.approx([0.498396, 0.706089, -0.477285, -0.444979], abs=1e-6)


def test_a_version_and_its_config_open_whole():
    versions = Versions(Location(str(STORED)))
    assert find_damage(versions.folder(versions.live()), versions.manifest("2026-03-04.1").files) == []
    assert graphmill.load(STORED).vectors(ids=["a"])[0].tolist() == VECTOR_OF_A
    assert load_config(STORED / "job.yaml").models["main"].topk["similar"].k == 2


def test_work_that_the_first_release_left_unfinished_is_found_again():
    """Stages and checkpoints are named by fingerprints, so a new key with a default must not enter them."""
    sections = {"edges": {"link": {"path": "e.csv"}}, "labels": {"path": "l.csv"}, "evaluate": {"holdout": "link"}}
    config = Config(name="job", workdir="/w", models={"main": {"algorithm": "node2vec", "topk": {"a": {}}}}, **sections)
    empty = {"inputs": {}, "lists": {}, "sources": [], "warm_models": [], "usual_rows": {}}
    run = Run.of(Plan(date="2026-03-05", config=config, previous=None, accept_volume=None, **empty))
    assert run.folder.name == "fa2352feaa135c29"
    assert {"walks-c2c0cda72eb8ac23", "train-5f0fb5bcdb3ae388", "export-c1fbdf82e45d6180"} < set(run.stage_folders())


@pytest.mark.slow
def test_the_next_day_starts_from_it_by_id(project):
    shutil.copytree(STORED, project.home)
    project.write("edges.csv", "src,dst\nb,c\nc,d\n")
    project.write("unused.txt", "e\n")
    model = {"algorithm": "deepwalk", "dim": 4, "warm_start": True, "learning_rate": 1e-9}
    project.run(models={"main": model}, nodes={"node": {"path": "unused.txt"}})
    before, after = graphmill.load(STORED), graphmill.load(project.home)
    statuses = {row["id"]: row["status"] for row in after.table().to_pylist()}
    assert statuses == {"a": "carried", "b": "trained", "c": "trained", "d": "trained", "e": "cold"}
    # At this learning rate, each node is still where it started: the new one at its only neighbour.
    assert after.vectors(ids="abcd") == pytest.approx(before.vectors(ids="abcc"), abs=1e-4)
