"""Top-K lists and evaluation over one trained model, against brute force."""

import json
import random

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.config.edges import Direction
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.evaluate import scores
from graphmill.evaluate.holdout import HeldOutEdges, held_out_edges
from graphmill.evaluate.ranking import score_links
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import StoredModel
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize
from project import Project, arcs_of

LISTS = {
    "for_user": {"from": "user", "to": "item", "k": 10, "exclude": ["click"]},
    "by_dot": {"from": "item", "to": "item", "k": 5, "metric": "dot"},
    "few": {"from": "item", "to": "shelf", "k": 50},
    "indexed": {"from": "user", "to": "item", "k": 10, "exclude": ["click"], "publish_index": True},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    project, chance = Project(tmp_path_factory.mktemp("lists"), spark), random.Random(0)
    clicks = {(f"u{user}", user % 3 + 3 * chance.randrange(200)) for user in range(500) for _ in range(12)}
    clicks |= {("everything", item) for item in range(600)}
    project.write("clicks.csv", "user,item\n" + "".join(f"{user},{item}\n" for user, item in sorted(clicks)))
    project.write("shelves.csv", "item,label\n" + "".join(f"{item},s{item % 3}\n" for item in range(600)))
    project.write("unsold.txt", "600\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphmill.store.chunks.MAX_CHUNK_ROWS", 170)
        patch.setattr("graphmill.ranking.lists.index.FILE_BYTES", 20_000)
        run = project.run(
            edges={
                "click": {"path": "clicks.csv", "src_type": "user", "dst_type": "item"},
                "stocked": {"path": "shelves.csv", "src_type": "item", "dst_type": "shelf"},
            },
            id_type={"item": "int"},
            nodes={"item": {"path": "unsold.txt"}},
            labels={"path": "shelves.csv", "type": "item"},
            graph={"max_degree": {"user": 50}, "shards": 3},
            evaluate={"holdout": "click", "min_accuracy": 0.9},
            models={"main": {"algorithm": "deepwalk", "dim": 16, "topk": LISTS}},
        )
    return project, run, clicks


def lists_of(project, name):
    return {row["id"]: row for row in pq.read_table(project.live / "main/topk" / name).to_pylist()}


def metrics_of(project):
    return json.loads((project.live / "main/metrics.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["for_user", "by_dot", "few"])
def test_exact_lists_equal_brute_force(shop, name):
    (project, _, clicks), settings = shop, LISTS[name]
    embeddings, lists = graphmill.load(project.home), lists_of(project, name)
    sources, targets = ([each for each in embeddings.ids(settings[end]) if each != 600] for end in ("from", "to"))
    scale = (lambda vectors: vectors) if "metric" in settings else normalize
    table = scale(embeddings.vectors(settings["from"], sources)) @ scale(embeddings.vectors(settings["to"], targets)).T
    assert list(lists) == sources
    for source, row in zip(sources, table.tolist(), strict=True):
        allowed = {
            target: score
            for target, score in zip(targets, row, strict=True)
            if target != source and (source, target) not in clicks
        }
        best = sorted(allowed.values(), reverse=True)[: settings["k"]]
        assert lists[source]["scores"] == pytest.approx(best, abs=1e-4)
        assert [allowed[each] for each in lists[source]["neighbors"]] == pytest.approx(best, abs=1e-4)


@pytest.mark.slow
def test_an_index_records_its_recall_and_serves_by_node_index(shop):
    project, _, clicks = shop
    exact, indexed = lists_of(project, "for_user"), lists_of(project, "indexed")
    assert exact["everything"]["neighbors"] == indexed["everything"]["neighbors"] == []
    assert not any((user, item) in clicks for user, row in indexed.items() for item in row["neighbors"])
    recall = sum(len(set(row["neighbors"]) & set(exact[user]["neighbors"])) for user, row in indexed.items()) / 5000
    assert metrics_of(project)["topk"]["indexed"]["recall"] == pytest.approx(recall, abs=0.02)
    assert recall > 0.93

    index, *others = (faiss.read_index(str(path)) for path in sorted(project.live.glob("main/index/indexed/*")))
    for other in others:
        index.merge_from(other, 0)
    _, [[label]] = index.search(normalize(graphmill.load(project.home).vectors("item", [77])), 1)
    assert (len(others) > 0, index.ntotal) == (True, 600)
    assert pq.read_table(project.live / "nodes/item")["id"][label].as_py() == 77


@pytest.mark.slow
def test_labels_and_held_out_edges_are_scored_beside_their_baselines(shop):
    found = metrics_of(shop[0])["evaluation"]["metrics"]
    assert found["labels"]["accuracy"] > 0.95 > 0.4 > found["labels"]["majority_accuracy"]
    assert found["links"]["model"]["auc"] > 0.75 > 0.6 > found["links"]["popularity"]["auc"]
    assert found["links"]["published_model_saw_held_out"] is True


@pytest.mark.slow
def test_edges_that_the_previous_version_trained_on_are_not_cases(shop):
    project, first, _ = shop
    other = Project(project.folder, project.spark).configure(**project.settings).run("graph", seed=1)
    trained_on = {key[2:] for key in arcs_of(first)}

    def pairs(cases):
        return set(zip(cases.src_ids.to_pylist(), map(str, cases.dst_ids.to_pylist()), strict=True))

    way, previous = other.config.holdout.way_of_links(other.config.models["main"]), Dataset.of(first)
    every, fair = held_out_edges(other, way, previous, only_new=False), held_out_edges(other, way, previous)
    assert pairs(fair) == pairs(every) - trained_on
    assert 0 < len(fair) == len(every) - fair.num_trained_on < len(every)


@pytest.mark.slow
def test_a_threshold_stops_publishing_unless_there_are_too_few_cases(shop, caplog):
    project = Project(shop[0].folder, shop[0].spark).configure(**shop[0].settings)
    with pytest.raises(InputError, match=r"recall is 0\.\d+, and the rule is: recall is at least 0.9"):
        project.run("evaluate", evaluate={"holdout": "click", "min_recall": 0.9})
    project.run("evaluate", evaluate={"holdout": "click", "min_recall": 0.9, "min_cases": 5000})
    assert project.worked == ["evaluate main"]
    assert "inconclusive on recall" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("value", "failing"), [(1, "spread"), (np.nan, "not_finite")])
def test_collapsed_or_broken_vectors_fail_without_being_asked(shop, monkeypatch, value, failing):
    def read_trained(root, trained, start, stop):
        return np.full((stop - start, 16), value, np.float32), np.full(stop - start, Status.trained)

    monkeypatch.setattr("graphmill.ranking.stored.read_trained", read_trained)
    assert failing in [check.measure for check in scores.evaluate(shop[1], "main").checks if check.passed is False]


def test_link_measures_on_a_case_worked_by_hand():
    items = {"a": 5, "b": 4, "c": 3, "d": 3, "e": 1}

    class Model(StoredModel):
        scorer, sibling = VectorScorer("dot"), None

        def parts(self, kind):
            for start, ids in enumerate([["u", "v"]] if kind == "user" else [["a", "b", "c"], ["d", "e"]]):
                vectors, statuses = (
                    np.array([[items.get(each, 1.0)] for each in ids]),
                    np.full(len(ids), Status.trained),
                )
                yield pa.array(ids), Nodes(kind, 3 * start + np.arange(len(ids)), statuses, vectors)

    # u has "a" already, so "b" comes first. v's "c" is behind two and level with one. w is unknown.
    known = [np.array([0]), np.array([], int), np.array([], int)]
    cases = HeldOutEdges(
        Direction("click", False, "user", "item"),
        pa.array(["u", "v", "w"]),
        pa.array(["b", "c", "a"]),
        pa.array(["a"]),
        known,
        pa.array([], pa.string()),
        0,
    )
    assert score_links(Model(None, {}, "dot", None, None), cases, k=2) == pytest.approx(
        {
            "recall": 1 / 3,
            "mrr": (1 + 1 / 3.5) / 3,
            "auc": (1 + 1.5 / 4 + 0.5) / 3,
            "matched_auc": (1.5 / 3 + 0.5 / 3 + 0.5) / 3,
        },
        abs=1e-4,
    )
