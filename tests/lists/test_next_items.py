"""A blend of next items with SR-GNN, refitted on the test sessions, over two days."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

import graphmill
from project import Project

pytestmark = pytest.mark.slow

LIST = {"from": "session", "to": "item", "k": 4, "exclude": "sessions", "max_per": {"brand": 1}, "explain": True}
MODELS = {
    "gnn": {"algorithm": "srgnn", "dim": 16, "epochs": 8, "topk": {"next": LIST | {"fallback": "popular"}}},
    "main": {"algorithm": "blend", "members": "gnn", "topk": {"next": LIST}},
}


def sessions_of(day):
    """Each item leads to the next. Day 2 ends with sessions that go from 7 to an item that nobody had seen."""
    starts = np.random.default_rng(day).integers(60, size=600)
    return [[(start + step) % 60 for step in range(3)] for start in starts] + [[6, 7, 99]] * 60 * (day == 2)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    project = Project(tmp_path_factory.mktemp("next"), spark)
    project.write("catalog.csv", "sku,brand\n" + "".join(f"{item},{item // 2}\n" for item in range(100)))
    sessions = {"path": "{date}.csv", "session": "visit", "item": "sku", "time": "ts", "test_days": 1000 / 86400}
    project.configure(edges={}, window_days=2, nodes={"item": {"path": "catalog.csv", "id": "sku"}})
    for day in (1, 2):
        clicks = [(number, item) for number, items in enumerate(sessions_of(day)) for item in items]
        rows = (f"d{day}s{number},{item},{10**9 + 2000 * day + time}\n" for time, (number, item) in enumerate(clicks))
        project.write(f"2026-03-0{day}.csv", "visit,sku,ts\n" + "".join(rows))
    project.run(date="2026-03-01", sessions=sessions, models={"main": {"algorithm": "blend"}})
    project.run(
        date="2026-03-02", sessions=sessions | {"test_days": 2500 / 86400}, models={"main": {"algorithm": "blend"}}
    )
    project.run(date="2026-03-02", sessions=sessions | {"test_days": 900 / 86400}, models=MODELS)
    return project


def metrics_of(folder):
    return json.loads((folder / "main/metrics.json").read_text())


def test_it_is_not_compared_on_sessions_that_yesterdays_model_trained_on(shop):
    links = metrics_of(shop.home / "versions/2026-03-02.1")["evaluation"]["metrics"]["links"]
    assert links["left_out_as_trained_on"] > 0
    assert links["cases"] == 2 * 600 + 60  # day 2 alone, without the clicks on the new item
    assert min(links[name]["recall"] for name in ("model", "previous")) > 0.9


def test_the_member_is_scored_and_weighed(shop):
    found = metrics_of(shop.live)["validation"]["session to item"]
    assert found["ndcg"] >= found["members"]["gnn"]["ndcg"] > 0.5


@pytest.mark.parametrize("model", MODELS)
def test_the_published_model_knows_the_item_that_only_test_sessions_have(shop, model):
    reader = graphmill.load(shop.home, model)
    after, unknown = reader.recommend([[6, 7], ["nothing"]], k=2, exclude_seen=True, rules=False)
    assert ({item for item, _ in after}, unknown) == ({"8", "99"}, [])


@pytest.mark.parametrize("model", MODELS)
def test_a_request_gets_the_published_list_of_the_same_session(shop, model):
    reader, session = graphmill.load(shop.home, model), sessions_of(2)[5]
    again, unknown = reader.recommend([session, ["nothing"]], name="next")
    assert dict(again) == pytest.approx(dict(reader.get_list("d2s5")), rel=1e-3, abs=1e-6)
    assert reader.recommend([[]], users=["d2s5"], name="next") == [unknown] == [reader.get_list("no session")]
    page = [session[0], session[0] + 30, session[-1] + 1]
    assert [int(item) for item, _ in reader.rank(None, page, history=session)] == page[:0:-1]


def test_next_items_take_only_pins_and_a_limit_on_lists(shop):
    lists = {"back": {"only": "sessions"}, "few": {"max_lists": 5, "pin": [99]}}
    topk = {name: {"from": "session", "to": "item", "k": 3, **rules} for name, rules in lists.items()}
    project = Project(shop.folder / "copy", shop.spark)
    for name in ("catalog.csv", "2026-03-02.csv"):
        project.write(name, (shop.folder / name).read_bytes())
    project.run(date="2026-03-02", **shop.settings | {"models": {"main": {"algorithm": "blend", "topk": topk}}})
    back, few = (pq.read_table(project.live / "main/topk" / name).to_pylist() for name in lists)
    sessions = {f"d2s{number}": set(map(str, items)) for number, items in enumerate(sessions_of(2))}
    assert {row["id"]: set(row["neighbors"]) for row in back} == sessions
    assert set(Counter(item for row in few for item in row["neighbors"]).values()) == {5}


@pytest.mark.parametrize("model", MODELS)
def test_next_item_lists_keep_the_rules(shop, model):
    lists = {row["id"]: row for row in pq.read_table(shop.live / model / "topk/next").to_pylist()}
    for number, items in enumerate(sessions_of(2)):
        row, own = lists[f"d2s{number}"], set(map(str, items))
        assert len({int(item) // 2 for item in set(row["neighbors"]) - own}) == 4
        assert row["because"][0] in own
