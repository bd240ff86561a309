"""The slots that are kept for new items."""

import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from brute_force import plain_rules
from graphmill.config.topk import TopK
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import pair_keys

NO_RULES, NO_BANS = Rules(), np.empty(0, np.int64)


def make(scores, is_new, topk, rules=NO_RULES, banned=NO_BANS, known=None):
    """The lists without the slots, and with them."""
    scorer = SimpleNamespace(score=lambda users, items: scores[users.indices][:, items.indices].astype(np.float32))
    items = Nodes.plain("item", np.arange(scores.shape[1] if known is None else known))
    maker, queries = (
        ListMaker(topk, rules, Source(scorer, lambda: [items])),
        rules.with_groups(Queries(Nodes.plain("user", np.arange(len(scores))), banned)),
    )
    factors = (is_new & rules.allows(np.arange(len(is_new)))).astype(np.float32)
    slots = NewItemSlots(maker, NewItemSlots(maker, factors).balanced_factors(queries) if factors.any() else factors)
    return maker.rank(queries)[0].indices, slots.fill(queries, *maker.rank(queries))[0]


def test_new_items_go_to_the_users_whom_they_suit_and_all_are_shown_alike():
    """One new item of each taste is everyone's favourite among them."""
    users, items = np.arange(1000)[:, None], np.arange(300)
    scores = np.where(users % 10 == items % 10, 1, 0.3) * np.where(items < 250, 10, np.where(items < 260, 1, 0.7))
    _, lists = make(scores, items >= 250, TopK(k=10, new_items=0.15))
    is_new = lists.indices >= 250
    assert set(is_new.sum(1)) == {1, 2}
    assert abs(is_new.mean() - 0.15) < 0.01
    assert set(is_new.nonzero()[1]) == {4, 9}
    assert (lists.indices % 10 == users % 10)[is_new].mean() > 0.95
    shown = np.bincount(lists.indices[is_new], minlength=300)[250:]
    assert shown.min() > shown.max() / 3


def test_items_that_the_model_cannot_score_are_all_shown():
    scores, items = np.random.default_rng(0).random((200, 80)), np.arange(80)
    _, lists = make(scores, items >= 50, TopK(k=10, new_items=0.1), known=50)
    assert set(lists.indices[:, -1]) == set(range(50, 80))


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0.1, 0.3, 1]))
def test_the_slots_keep_every_rule_and_the_order_of_the_other_entries(seed, k, share):
    random, num_items = np.random.default_rng(seed), 40
    scores, is_new = random.normal(size=(5, num_items)), random.random(num_items) < random.random()
    brands, shelves = (
        random.integers(-1, 8, num_items),
        (random.integers(2, size=5), random.integers(2, size=num_items)),
    )
    rules = plain_rules(random.random(num_items) < 0.8, [(brands, 2)] * (seed % 2), shelves if seed % 3 == 0 else None)
    rules = replace(rules, pins=np.arange(seed % 5 // 2))
    bans = random.random(scores.shape) < 0.2
    plain, lists = make(scores, is_new, TopK(k=k, new_items=share), rules, pair_keys(*bans.nonzero()))
    for user, (before, row, filled) in enumerate(zip(plain, lists.indices, lists.filled, strict=True)):
        entries = row[filled]
        assert filled[: len(entries)].all()
        assert len(set(entries)) == len(entries) >= (before >= 0).sum()
        assert rules.allowed[entries].all()
        assert not bans[user, entries].any()
        assert entries[: len(pinned := [each for each in before if each in rules.pins])].tolist() == pinned
        assert rules.target_groups is None or (shelves[1][entries] == shelves[0][user]).all()
        assert not rules.caps or max(Counter(each for each in brands[entries] if each >= 0).values(), default=0) <= 2
        assert (np.diff(lists.scores[user, filled]) <= 0).all()
        assert is_new[[each for each in entries if each not in before]].all()
        assert [each for each in entries if each in before] == [each for each in before if each in entries]


def test_a_run_lists_unsold_items_and_reports_how_they_fare(project):
    random = np.random.default_rng(0)
    rows = "".join(f"u{user},i{user % 4 + 4 * random.integers(10)}\n" for user in list(range(100)) * 4)
    project.write("2026-03-01.csv", rows)
    project.write("2026-03-02.csv", rows + "u1,new0\nu2,new0\nu3,new0\nu4,new1\n")
    project.write("items.csv", "sku\n" + "".join(f"i{n}\n" for n in range(40)) + "".join(f"new{n}\n" for n in range(8)))
    lists = {"top": {"from": "user", "to": "item", "k": 5, "new_items": 0.2, "explain": True, "fallback": "popular"}}
    project.configure(
        edges={"click": {"path": "{date}.csv", "src_type": "user", "dst_type": "item"}},
        nodes={"item": {"path": "items.csv", "id": "sku"}},
        models={"main": {"algorithm": "item_knn", "topk": lists}},
        graph={"shards": 3},
    )
    project.run(date="2026-03-01")
    entries = pq.read_table(project.live / "main/topk/top")["neighbors"].to_pylist()
    assert {each[-1] for each in entries} == {f"new{n}" for n in range(8)}
    project.run(date="2026-03-02")
    metrics = json.loads((project.live / "main/metrics.json").read_text())["evaluation"]["metrics"]
    found = metrics["published_lists"]["top"]["new_items"]
    assert [found[key] for key in ("items", "were_new", "gained_users", "no_longer_new")] == [7, 8, 2, 1]
    assert "New items in list top" in (project.live / "report.html").read_text()
