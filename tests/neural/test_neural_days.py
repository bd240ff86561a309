"""Two days of one shop through the whole pipeline, with a model of each kind, features and labels."""

import json
import random

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import graphmill
from graphmill.errors import InputError
from graphmill.evaluate.session_cases import SessionCases
from graphmill.evaluate.sessions import score_sessions
from graphmill.store.outputs import relation_table
from graphmill.store.parts import normalize
from graphmill.store.tables import read_rows
from project import Project

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

DAYS, NUM_ITEMS, GROUPS = ("2026-03-04", "2026-03-05"), 48, 4
SMALL = {"dim": 16, "warm_start": True}
ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
NEXT = {
    "next": {"from": "session", "to": "item", "k": 3},
    "for_user": {"from": "user", "to": "item", "k": 3, "exclude": "sessions"},
}
MODELS = {
    "light": {"algorithm": "lightgcn", "init_from": "walks", "epochs": 15, **SMALL},
    "walks": {"algorithm": "deepwalk", **SMALL},
    "next": {"algorithm": "srgnn", "epochs": 15, "topk": NEXT, **SMALL},
    "classes": {"algorithm": "gat", "epochs": 100, "learning_rate": 0.02, **SMALL},
    "multiplex": {"algorithm": "gatne", "epochs": 15, "dim": 16},
}


def after(item):
    return (item + GROUPS) % NUM_ITEMS


def write_day(project, day, chance):
    """A user stays within a group of items, and steps through it in order. Only the first day has the item `gone`."""
    lines = ["user,session,item,ts", *["u0,odd,gone,1", "u0,odd,i0,2"] * (day == DAYS[0])]
    for session in range(400):
        user = session % 80
        item = chance.randrange(NUM_ITEMS // GROUPS) * GROUPS + user % GROUPS
        for step in range(chance.randint(2, 4)):
            lines.append(f"u{user},s{session},i{item},{1_700_000_000 + 10 * session + step}")
            item = after(item)
    project.write(f"logs/{day}.csv", "\n".join(lines))


@pytest.fixture(scope="module")
def shop(tmp_path_factory, real_spark):
    project, chance = Project(tmp_path_factory.mktemp("shop"), real_spark), random.Random(0)
    catalog = [f"i{item},brand {item % GROUPS},{item % GROUPS}.5 7" for item in range(NUM_ITEMS)]
    project.write("catalog.csv", "\n".join(["sku,brand,size", *catalog, "unsold,brand 2,2.5 7"]))
    project.write("labels.csv", "sku,group\n" + "".join(f"i{item},g{item % GROUPS}\n" for item in range(NUM_ITEMS)))
    liked = [f"u{user},i{(5 * user + GROUPS * turn) % NUM_ITEMS}" for user in range(80) for turn in range(2)]
    project.write("likes.csv", "\n".join(["user,item", *liked]))
    project.write("ranker.yaml", "items: 0\nexamples: 0\n")
    log, counts = (
        {"path": "logs/{date}.csv"},
        {"items": "{{ sessions.num_items }}", "examples": "{{ sessions.num_examples }}"},
    )
    project.configure(
        edges={"click": {**log, **ENDS}, "like": {"path": "likes.csv", **ENDS}},
        sessions={**log, "session": "session", "user": "user", "item": "item", "time": "ts", "test_fraction": 0.2},
        features={"item": {"path": "catalog.csv", "id": "sku", "slots": "brand", "dense": "size"}},
        labels={"path": "labels.csv", "type": "item", "id": "sku", "label": "group"},
        evaluate={"k": 1, "min_cases": 5, "min_recall": 0.9, "refit": False},
        propagate=[{"file": "ranker.yaml", "set": counts}],
        models=MODELS,
        export={"shards": 2},
    )
    for day in DAYS:
        write_day(project, day, chance)
        project.run(date=day, train={"processes": 1 + (day == DAYS[1])})
    return project


def metrics(shop, model):
    return json.loads((shop.live / model / "metrics.json").read_text())


def rows(shop, folder):
    return {row["id"]: row for row in pq.read_table(shop.live / folder).to_pylist()}


@pytest.mark.parametrize("model", MODELS)
def test_an_item_with_features_and_no_edges_is_inferred_among_its_like(shop, model):
    assert rows(shop, f"{model}/embeddings/item")["unsold"]["status"] == "inferred"
    nearest = graphmill.load(shop.home, model).similar("unsold", "item", k=5)
    assert {int(item[1:]) % GROUPS for item, _ in nearest} == {2}


@pytest.mark.parametrize("model", ["light", "next", "classes"])
def test_a_warm_day_trains_less_stays_close_and_carries_what_left(shop, model):
    today = metrics(shop, model)
    before = json.loads((shop.home / f"versions/{DAYS[0]}.1/{model}/metrics.json").read_text())
    assert (today["parent"], today["ranks"]) == (f"{DAYS[0]}.1", 2)
    assert today["steps"] < before["steps"] / 2
    # The first day of "light" began from trained walk vectors, and so with a low loss too.
    assert today["losses"][0][1] < before["losses"][0][1] * (1.05 if model == "light" else 1)
    assert today["drift"]["item"]["median_cosine"] > 0.7
    assert rows(shop, f"{model}/embeddings/item")["gone"]["status"] == "carried"


def test_the_session_model_is_scored_on_every_test_example_and_its_counts_are_propagated(shop):
    stats, links = (
        json.loads((shop.live / "stats.json").read_text())["sessions"],
        metrics(shop, "next")["evaluation"]["metrics"]["links"],
    )
    assert links["cases"] == stats["num_test_examples"] > 100
    assert min(links["model"]["recall"], links["previous"]["recall"]) > 0.9
    # item-kNN puts the last click first, and knows the group. Popularity knows nothing.
    assert links["item_knn"]["recall"] == 0
    assert links["item_knn"]["auc"] > 0.9 > 0.6 > links["popularity"]["auc"]
    assert yaml.safe_load((shop.live / "configs/ranker.yaml").read_text()) == {
        "items": NUM_ITEMS,
        "examples": stats["num_examples"],
    }
    assert yaml.safe_load((shop.live / "configs/next.yaml").read_text())["sessions"] == stats


def test_the_previous_session_model_keeps_its_own_context_when_todays_is_cut(shop, monkeypatch):
    monkeypatch.setattr(shop, "settings", dict(shop.settings))
    models = {"next": {**MODELS["next"], "max_clicks": 1, "epochs": 1}}
    try:
        run = shop.run("train", date=DAYS[1], models=models, labels=None, train={})
    finally:
        monkeypatch.undo()
        shop.configure()
    assert (
        score_sessions(run, "next", SessionCases(run, "next"))["previous"]
        == metrics(shop, "next")["evaluation"]["metrics"]["links"]["previous"]
    )


def test_the_export_the_command_and_python_give_the_same_next_items(shop):
    done = shop.command(
        "recommend", "job.yaml", "--sessions", f"logs/{DAYS[1]}.csv", "--out", "out/next.parquet", "-k", 3
    )
    assert done.returncode == 0, done.stderr
    asked, exported = rows(shop, shop.folder / "out/next.parquet"), rows(shop, "next/topk/next")
    assert {name: row["neighbors"] for name, row in asked.items()} == {
        name: row["neighbors"] for name, row in exported.items()
    }
    assert len(exported) == 400

    clicks = [line.split(",") for line in (shop.folder / f"logs/{DAYS[1]}.csv").read_text().splitlines()]
    latest = [item for _, session, item, _ in clicks if session == "s399"]
    model = graphmill.load(shop.home, "next")
    [plain], [unseen] = model.recommend([latest], k=3), model.recommend([latest], k=3, exclude_seen=True)
    assert plain[0][0] == f"i{after(int(latest[-1][1:]))}"
    assert [item for item, _ in plain] == exported["s399"]["neighbors"]
    by_user = rows(shop, "next/topk/for_user")
    assert (len(by_user), by_user["u79"]["neighbors"]) == (80, [item for item, _ in unseen])


def test_recommend_numbers_lines_and_says_what_it_did_not_know(shop):
    shop.write("asked.txt", "i0 what i4\n\nwho\n")
    done = shop.command("recommend", "job.yaml", "--sessions", "asked.txt", "--out", "asked.parquet", "-k", 1)
    assert "2 of 4 clicks are on items that the model does not know" in done.stderr
    assert {key: row["neighbors"] for key, row in rows(shop, shop.folder / "asked.parquet").items()} == {
        0: ["i8"],
        2: [],
    }
    with pytest.raises(InputError, match="A history or a page is a list of items"):
        graphmill.load(shop.home, "next").recommend(["i0"])


def test_a_supervised_model_exports_the_predictions_that_it_was_scored_on(shop):
    predicted = rows(shop, "classes/predictions/item")
    assert {name: row["label"] for name, row in predicted.items()} == {"unsold": "g2"} | {
        f"i{item}": f"g{item % GROUPS}" for item in range(NUM_ITEMS)
    }
    assert predicted["i1"]["labels"][0] == "g1"
    assert sum(predicted["i1"]["probabilities"]) == pytest.approx(1, abs=1e-5)
    scored = metrics(shop, "classes")["evaluation"]["metrics"]["labels"]
    assert scored["accuracy"] == 1
    assert 0 < scored["cases"] < NUM_ITEMS / 2


def test_gatne_has_vectors_for_each_relation_and_everything_verifies(shop):
    whole, clicks, likes = (
        graphmill.load(shop.home, "multiplex", relation=name).vectors("user") for name in (None, "click", "like")
    )
    assert not np.allclose(clicks, likes, atol=0.01)
    np.testing.assert_allclose(whole, normalize(clicks + likes), atol=1e-5)
    run = shop.start(DAYS[1])
    train, [_, users] = run.train("multiplex"), run.graph.types
    trained = read_rows(train.folder, train.output.tables, relation_table("like"), users.first_row, users.stop_row)
    np.testing.assert_array_equal(likes, trained)
    with pytest.raises(InputError, match=r'no vectors for the relation "clik"\. Did you mean "click"'):
        graphmill.load(shop.home, "multiplex", relation="clik")
    assert shop.command("verify", "job.yaml").returncode == 0
    assert "leaves out" not in (shop.live / "report.html").read_text()


def test_every_model_is_refitted_from_a_warm_start_and_keeps_its_nodes(shop):
    before, evaluate = shop.live, shop.settings["evaluate"] | {"refit": True}
    shop.run(date=DAYS[1], evaluate=evaluate, train={})
    assert shop.worked[0] == "dataset"
    for model in MODELS:
        old, new = (graphmill.load(each, model) for each in (before, shop.live))
        statuses = [{row["id"]: row["status"] for row in each.table("item").to_pylist()} for each in (old, new)]
        assert statuses[0] == statuses[1]
        ids = [f"i{item}" for item in range(NUM_ITEMS)]
        assert 0.6 < np.median((normalize(old.vectors("item", ids)) * normalize(new.vectors("item", ids))).sum(1)) < 1
        assert metrics(shop, model)["refit"]["resumes"] == 0
