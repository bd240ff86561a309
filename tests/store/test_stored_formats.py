"""What each format version stored for the graph a-b-c. The folders are never regenerated, and must always open.

`format_1` has a walk model. `format_1_neural` has a graph neural network, and a session model of three sessions.
`format_2` has a plan that read a Delta table, and a log that was lost and repaired.
`format_2_recommenders` has item-kNN and a blend with a learnt ranker, for a small shop.
`format_3` has requests to delete IDs, a day's size, and a cleaned copy of an item-kNN without its best-selling item.
`format_2_stages` and `format_3_stages` have a blend with a rule, and the stages that `score` and the next day read.
`format_3_content` has a blend whose learnt ranker reads a catalogue with unsold items, and rows that were only seen.
`format_3_rules` has an item-kNN whose list keeps every kind of rule for the reader.
`format_3_edge_types` has each model that learns a vector for every type of edge.
"""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import yaml

import graphmill
from graphmill.backtest.score import score_version
from graphmill.config.loader import load_config
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.ingest.read.lake.columns import unpack
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.scorers import Nodes
from graphmill.store.days import Day
from graphmill.store.deletions import Deletions
from graphmill.store.location import Location
from graphmill.store.records import find_damage
from graphmill.store.run import Run
from graphmill.store.versions import Versions

STORED = Path(__file__).parent / "format_1"
NEURAL = Path(__file__).parent / "format_1_neural"
EDGE_TYPES = Path(__file__).parent / "format_3_edge_types"
REPAIRED = Path(__file__).parent / "format_2"
VECTOR_OF_A = pytest.approx([0.498396, 0.706089, -0.477285, -0.444979], abs=1e-6)


def test_a_version_and_its_config_open_whole():
    versions = Versions(Location(str(STORED)))
    assert find_damage(versions.folder(versions.live()), versions.manifest("2026-03-04.1").files) == []
    assert graphmill.load(STORED).vectors(ids=["a"])[0].tolist() == VECTOR_OF_A
    assert load_config(STORED / "job.yaml").models["main"].topk["similar"].k == 2


def test_a_version_with_neural_models_opens_whole():
    versions = Versions(Location(str(NEURAL)))
    assert find_damage(versions.folder(versions.live()), versions.manifest("2026-03-04.1").files) == []
    [vector] = graphmill.load(NEURAL, "sage").vectors(ids=["a"])
    assert vector == pytest.approx([0.227050, 0.773552, -0.211086, 0.552728], abs=1e-6)
    [listed] = graphmill.load(NEURAL, "next").recommend([["a", "b"]], k=2)
    assert dict(listed) == pytest.approx({"c": 0.721099, "b": -0.071929}, abs=1e-5)
    assert load_config(NEURAL / "job.yaml").sessions.format == "lines"


def test_a_repaired_log_and_a_plan_with_a_table_open_whole():
    versions = Versions(Location(str(REPAIRED)))
    history, manifest = versions.history(), versions.manifest("2026-03-04.1")
    assert (history.live, history.pinned, history.length) == ("2026-03-04.1", {"2026-03-04.1"}, 3)
    assert versions.log.copy() == history
    assert versions.damage(history.live) == []
    assert sorted(graphmill.load(REPAIRED).ids()) == ["a", "b", "c.0"]
    run = Run.open(str(REPAIRED / manifest.run))
    assert run.config.validation == load_config(REPAIRED / "job.yaml").validation
    [file] = run.plan.inputs["link"][0].files
    assert (unpack(file.lake.columns).names, file.lake.constants) == (
        ["dt", "source", "target"],
        (("dt", "2026-03-04"),),
    )


def test_a_cleaned_copy_and_the_records_of_deletions_and_days_open_whole():
    home = Path(__file__).parent / "format_3"
    versions = Versions(Location(str(home)))
    manifest = versions.manifest(versions.live())
    assert (manifest.version, manifest.copy_of, versions.damage(manifest.version)) == (
        "2026-03-04.2",
        "2026-03-04.1",
        [],
    )
    assert dict(graphmill.load(home).similar("c", "item")) == pytest.approx({"d": 0.707107, "b": 0.5}, abs=1e-6)
    assert Deletions(versions.home).ids("item").to_pylist() == ["a"]  # and x was withdrawn
    assert Day.read(versions.home / "days/edges.click/2026-03-04.json").passed.rows == 8
    run = Run.open(str(home / manifest.run))
    assert run.config.validation == load_config(home / "job.yaml").validation


@pytest.mark.parametrize(
    ("fixture", "name"),
    [("format_2_recommenders", "knn"), ("format_2_recommenders", "main"), ("format_3_content", "main")],
)
def test_a_stored_recommender_still_gives_the_scores_that_it_published(fixture, name):
    """The next day's evaluation scores it from its arrays, so their meaning must not change."""
    model = graphmill.load(Path(__file__).parent / fixture, name)
    for user in ("u1", "u2", "u3"):
        items, scores = zip(*model.get_list(user, name="for_user"), strict=True)
        nodes = (model._stored.look_up(kind, pa.array(ids)) for kind, ids in (("user", [user]), ("item", items)))
        assert model._stored.scorer.score(*nodes).toarray()[0] == pytest.approx(scores, rel=1e-4)


def test_a_stored_list_keeps_its_rules_at_request_time():
    model = graphmill.load(Path(__file__).parent / "format_3_rules")
    for name in ("for_user", "again"):
        for user in ("u1", "u2", "u3"):
            [entries] = model.recommend([[]], users=[user], name=name)
            assert entries
            assert list(dict(entries)) == list(dict(model.get_list(user, name)))
            assert dict(entries) == pytest.approx(dict(model.get_list(user, name)), abs=1e-5)


def test_a_version_with_no_stored_rules_answers_only_without_them():
    model = graphmill.load(Path(__file__).parent / "format_2_recommenders", "main")
    with pytest.raises(InputError, match="from an earlier release"):
        model.recommend([["i1"]])
    assert model.recommend([["i1"]], rules=False)[0]


def test_a_version_keeps_its_unsold_items_and_the_rows_that_were_only_seen():
    home = Path(__file__).parent / "format_3_content"
    similar = dict(graphmill.load(home).similar("i45", "item", k=3))
    assert similar == pytest.approx({"i15": 0.999996, "i21": 0.997183, "i27": 0.990388}, abs=1e-5)
    versions, config = Versions(Location(str(home))), load_config(home / "job.yaml")
    assert versions.damage(versions.live()) == []
    dataset = Dataset.of_version(versions.home, versions.manifest(versions.live()), config)
    user = Nodes.plain("user", dataset.indices("user", pa.array(["u0"])))
    banned = make_queries(dataset, config.models["main"].topk["for_user"], user).banned
    assert set(dataset.ids("item", banned).to_pylist()) == {"i3", "i12", "i36"}  # the last was only shown


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("complex", {"e": 1.679654, "c": 1.196621}),
        ("distmult", {"x": 1.787989, "b": 0.121862}),
        ("transe", {"x": 1.240209, "a": 0.648080}),
    ],
)
def test_a_version_with_edge_types_opens_whole_and_gives_the_scores_that_it_published(name, expected):
    versions, model = Versions(Location(str(EDGE_TYPES))), graphmill.load(EDGE_TYPES, name)
    assert versions.damage(versions.live()) == []
    [computed] = model.recommend([[]], users=["d"], name="born")
    for entries in (model.get_list("d", "born"), computed):
        assert dict(entries) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_the_next_day_starts_from_its_edge_types_by_name(project):
    shutil.copytree(EDGE_TYPES, project.home)
    project.write("facts.csv", (EDGE_TYPES / "facts.csv").read_text() + "e,admires,a\n")  # a type that sorts first
    settings = yaml.safe_load((EDGE_TYPES / "job.yaml").read_text())
    for model in settings["models"].values():
        model |= {"learning_rate": 1e-9, "epochs": 1}
    project.run(**settings)
    for name in settings["models"]:
        before, after = graphmill.load(EDGE_TYPES, name), graphmill.load(project.home, name)
        assert after.version != before.version
        assert dict(after.get_list("d", "born")) == pytest.approx(dict(before.get_list("d", "born")), abs=1e-4)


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


@pytest.mark.slow
def test_the_next_day_starts_from_its_neural_models(project):
    shutil.copytree(NEURAL, project.home)
    project.write("edges.csv", "src,dst\nc,b\nb,a\n")
    project.write("sessions.txt", "c b a\n")
    settings = yaml.safe_load((NEURAL / "job.yaml").read_text())
    for model in settings["models"].values():
        model |= {"learning_rate": 1e-9, "epochs": 1}
    project.run(**settings)
    for name in settings["models"]:
        before, after = graphmill.load(NEURAL, name), graphmill.load(project.home, name)
        assert after.version != before.version
        assert after.vectors(ids="abc") == pytest.approx(before.vectors(ids="abc"), abs=1e-4)
    [before], [after] = (graphmill.load(each, "next").recommend([["a", "b"]]) for each in (NEURAL, project.home))
    assert dict(after) == pytest.approx(dict(before), abs=1e-4)


@pytest.mark.parametrize(
    ("fixture", "ndcg", "of_knn"),
    [("format_2_stages", 0.5028, 0.5602), ("format_3_stages", 0.5602, 0.5602), ("format_3_content", 0.4432, 0.1522)],
)
def test_a_version_is_scored_compared_with_and_rolled_back_to(project, fixture, ndcg, of_knn):
    """The figures are those that its own release gave."""
    shutil.copytree(Path(__file__).parent / fixture, project.home)
    for name in ("clicks.csv", "catalog.csv", "later.csv"):
        shutil.copy(project.home / name, project.folder)
    project.configure(**yaml.safe_load((project.home / "job.yaml").read_text()))

    def scores():
        version, result = score_version(load_config(project.config_file), str(project.folder / "later.csv"))
        found = result.lists["main.for_user"].segments["all"]
        return version, found["model"]["ndcg"], found.get("item_knn", {}).get("ndcg")

    assert scores() == ("2026-03-04.1", ndcg, of_knn)
    project.settings["edges"]["click"]["path"] = ["clicks.csv", "later.csv"]
    # With so much held out, the blend with a catalogue has too few users for a ranker, and loses to the live one.
    evaluate = {"holdout": "click", "fraction": 0.2, "min_cases": 1, "accept": ["worse_than_live"]}
    run = project.run(accept_volume="a second file", evaluate=evaluate)
    metrics = run.evaluate("main").output.metrics
    assert metrics["links"]["previous_version"] == metrics["live_lists"]["for_user"]["version"] == "2026-03-04.1"
    assert project.command("rollback", "job.yaml").returncode == 0
    assert scores() == ("2026-03-04.1", ndcg, of_knn)
