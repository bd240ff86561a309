"""Two days of a shop with rules, a blend and refits, through the real stages and commands."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from typer.testing import CliRunner

import graphmill
from graphmill.cli.main import app
from graphmill.errors import InputError
from graphmill.runner import runner
from project import Project

USER_ITEM = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
RULES = {"where": {"in_stock": "yes"}, "max_per": {"brand": 2}, "fallback": "popular", "explain": True}
FOR_USER = {"from": "user", "to": "item", "k": 8, "exclude": ["click", "bought"], **RULES}
LISTS = {"for_user": FOR_USER, "similar": {"from": "item", "to": "item", "k": 3, "same": "shelf"}}
MODELS = {
    "main": {"algorithm": "blend", "members": ["walks"], "topk": LISTS},
    "walks": {"algorithm": "deepwalk", "dim": 16, "warm_start": True, "topk": LISTS},
    "indexed": {
        "algorithm": "lightgcn",
        "dim": 16,
        "topk": {name: each | {"method": "faiss"} for name, each in LISTS.items()},
    },
}
NUM_ITEMS = 160
CATALOG = "sku,brand,shelf,in_stock\n" + "".join(
    f"i{item},b{item % 7},s{item % 5},{'yes' if item % 3 else 'no'}\n" for item in range(NUM_ITEMS + 1)
)


def clicks_of(day):
    """Users keep to their half of the items, except the movers, who go over to the odd half in day 2's last clicks."""
    random = np.random.default_rng(day)
    rows = [(f"u{user}", user % 2 + 2 * int(80 * random.random() ** 1.5)) for user in random.integers(200, size=2000)]
    for user in range(10):
        rows += [(f"m{user}", item) for item in ([2 * user] if day == 1 else 1 + 2 * random.choice(80, 12))]
    return [(user, f"i{item}", 10**9 + day * 10**5 + time) for time, (user, item) in enumerate(rows)]


def write_log(project, name, rows):
    return project.write(name, "user,item,ts\n" + "".join(f"{user},{item},{time}\n" for user, item, time in rows))


def configure(project, **settings):
    for day in (1, 2):
        write_log(project, f"logs/2026-03-0{day}.csv", clicks_of(day))
    project.write(
        "bought.csv", "user,item\n" + "".join(f"{user},i{item}\n" for user in ("u0", "lapsed") for item in (1, 2, 4))
    )
    project.write("catalog.csv", CATALOG)
    return project.configure(
        **{
            "window_days": 2,
            "edges": {
                "click": {"path": "logs/{date}.csv", "time": "ts", **USER_ITEM},
                "bought": {"path": "bought.csv", "learn": False, **USER_ITEM},
            },
            "nodes": {"item": {"path": "catalog.csv", "id": "sku"}},
            "evaluate": {"holdout": "click", "fraction": 0.1, "min_cases": 50},
            "export": {"shards": 2},
            "models": MODELS,
        }
        | settings
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    project = configure(Project(tmp_path_factory.mktemp("shop"), spark))
    project.run(date="2026-03-01", evaluate={"refit": False}, models={"main": {"algorithm": "item_knn", "topk": LISTS}})
    configure(project).run(date="2026-03-02")
    return project


def lists_of(project, model, name):
    return {row["id"]: row for row in pq.read_table(project.live / model / "topk" / name).to_pylist()}


def metrics_of(project, model):
    return json.loads((project.live / model / "metrics.json").read_text())


def numbers(items):
    return [int(item[1:]) for item in items]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_list_is_full_and_keeps_the_rules(shop, model):
    seen = {"lapsed": {"i1", "i2", "i4"}, "u0": {"i1", "i2", "i4"}}
    for user, item, _ in clicks_of(1) + clicks_of(2):
        seen.setdefault(user, set()).add(item)
    lists, default = lists_of(shop, model, "for_user"), pq.read_table(shop.live / model / "defaults/for_user.parquet")
    assert lists.keys() == seen.keys()
    assert default.column_names == ["neighbors", "scores"]
    for user, row in [*lists.items(), (None, default.to_pylist()[0])]:
        assert len(set(row["neighbors"]) - seen.get(user, set())) == 8
        assert all(item % 3 for item in numbers(row["neighbors"]))
        assert max(Counter(item % 7 for item in numbers(row["neighbors"])).values()) <= 2
        assert row["scores"] == sorted(row["scores"], reverse=True)
    assert lists["lapsed"]["because"] == [None] * 8  # nothing is learnt from what they bought
    reasons = [reason in seen[user] for user, row in lists.items() for reason in row["because"] if reason]
    assert all(reasons)
    assert len(reasons) > 0.95 * 8 * len(lists)
    for item, row in lists_of(shop, model, "similar").items():
        assert [other % 5 for other in numbers(row["neighbors"])] == [int(item[1:]) % 5] * 3


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_published_model_has_learnt_from_the_held_out_edges(shop, model):
    lists, metrics = lists_of(shop, model, "for_user"), metrics_of(shop, model)
    assert np.mean([item % 2 for user in range(10) for item in numbers(lists[f"m{user}"]["neighbors"])]) > 0.85
    assert metrics["evaluation"]["metrics"]["links"]["published_model_saw_held_out"]
    assert json.loads((shop.live / "stats.json").read_text())["rows"]["held_out"] == 0
    for unit in {"pairs", "examples"} & metrics.keys():
        assert 0.25 < metrics["refit"][unit] / metrics[unit] < 0.45


@pytest.mark.slow
def test_lists_are_scored_beside_the_baselines_and_yesterdays_on_todays_edges(shop):
    measured = metrics_of(shop, "main")["evaluation"]["metrics"]
    own, popular = (measured["lists"]["for_user"][name] for name in ("model", "popularity"))
    assert popular["lead"] == pytest.approx(own["ndcg"] - popular["ndcg"], abs=2e-4)
    assert 0 < own["ndcg_margin"] < own["ndcg"]
    before, truth = graphmill.load(shop.home / "versions/2026-03-01.1"), {}
    for user, item in (
        {row[:2] for row in clicks_of(2)}
        - {row[:2] for row in clicks_of(1)}
        - {("u0", "i1"), ("u0", "i2"), ("u0", "i4")}
    ):
        truth.setdefault(user, set()).add(item)
    recalls = [
        len(items & dict(before.get_list(user, "for_user")).keys()) / len(items) for user, items in truth.items()
    ]
    assert measured["live_lists"]["for_user"]["model"]["recall"] == pytest.approx(np.mean(recalls), abs=1e-4)
    page = (shop.live / "report.html").read_text()
    assert all(
        words in page for words in ("recent popularity", "today&#39;s new edges", "<td>walks</td>", "trending ease")
    )
    assert "leaves out" not in page
    assert "The quality of model main was not checked" in (shop.home / "versions/2026-03-01.1/report.html").read_text()


@pytest.mark.slow
def test_the_reader_finds_a_list_or_the_default_one(shop):
    model, row = graphmill.load(shop.home, "walks"), lists_of(shop, "walks", "for_user")["u7"]
    assert model.get_list("u7", "for_user") == list(zip(row["neighbors"], row["scores"], strict=True))
    default = pq.read_table(shop.live / "walks/defaults/for_user.parquet")["neighbors"][0].as_py()
    assert [item for item, _ in model.get_list("stranger", "for_user")] == default
    with pytest.raises(KeyError):
        model.get_list("stranger", "similar")
    with pytest.raises(InputError, match="Name one of: for_user, similar"):
        model.get_list("u7")


@pytest.mark.slow
def test_score_measures_the_live_lists_on_a_later_log(shop):
    lists = lists_of(shop, "main", "for_user")
    rows = [("u1", lists["u1"]["neighbors"][0], 0), ("u1", "unheard of", 0), ("u2", "i0x", 0), ("stranger", "i1", 0)]
    rows += [row for row in clicks_of(1) if row[0] == "u1"]  # which the list excludes, so they do not count
    command = ["score", str(shop.config_file), str(write_log(shop, "later.csv", rows))]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)["main.for_user"]
    assert (found["users"], found["unknown_users"], found["new_users"]["users"]) == (3, 1, 1)
    assert found["model"]["recall"] == pytest.approx((0.5 + found["new_users"]["model"]["recall"]) / 3, abs=1e-4)
    assert {"item_knn", "popularity"} < found.keys()
    assert "as published" in CliRunner().invoke(app, command).stdout
    write_log(shop, "later.csv", [("stranger", "unheard of", 0)])
    assert "has no row that list for_user could have held" in str(CliRunner().invoke(app, command).exception)


@pytest.mark.slow
def test_tune_shares_the_walks_and_prints_settings_that_load(project, spark, monkeypatch):
    monkeypatch.setattr(runner, "LazySpark", lambda *_: spark)
    monkeypatch.setattr(runner.Runner, "_end_spark", lambda _: None)
    configure(project, evaluate={}, models={"walks": MODELS["walks"] | {"learning_rate": 1e-6}})
    command = ["tune", str(project.config_file), "--date", "2026-03-02", "--minutes", "0.05"]
    best = yaml.safe_load(CliRunner().invoke(app, command, catch_exceptions=False).stdout)["models"]["walks"]
    assert best["learning_rate"] >= 0.01
    stages = Counter(path.name.partition("-")[0] for path in (project.home / "stages").iterdir())
    assert (stages["dataset"], stages["walks"], stages["train"], project.live) == (1, 1, 1, None)
    project.configure(models={"walks": MODELS["walks"] | best}).start("2026-03-02")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "more", "says"),
    [
        (
            {"max_per": {"brnd": 2}},
            "",
            r'no column is called "brnd" \(for models.main.topk.a.max_per.brnd\)(.|\n)*"brand"',
        ),
        ({"where": {"in_stock": "ja"}}, "", "no item has 'ja'. The column \"in_stock\".*'no', 'yes'"),
        ({"same": "shelf"}, "i5,b5,other,yes\n", "\"i5\" with two values of column shelf: 's0' and 'other'"),
    ],
)
def test_a_rule_that_cannot_work_stops_the_run_before_training(project, rule, more, says):
    configure(project, models={"main": {"algorithm": "popular", "topk": {"a": {"from": "item", "to": "item", **rule}}}})
    project.write("catalog.csv", CATALOG + more)
    with pytest.raises(InputError, match=says):
        project.run(date="2026-03-02")
    assert not list(project.home.glob("stages/train-*"))
    assert CliRunner().invoke(app, ["check", str(project.config_file), "--date", "2026-03-02"]).exit_code == 2


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (
            {"nodes": {}},
            'where.in_stock needs a file with the column "in_stock" for each item. Name it in nodes.item.path',
        ),
        ({"evaluate": {"holdout": "bought"}}, '"bought" has learn: false'),
        ({"models": {"a": {"algorithm": "ease", "relations": "bought"}}}, '"bought", which has learn: false'),
        (
            {"models": {"a": {"algorithm": "metapath2vec", "metapaths": "user -bought-> item -> user"}}},
            "no walk takes it",
        ),
        ({"models": {"a": {"algorithm": "blend", "members": "a"}}}, '"a", which is a blend itself'),
        ({"models": MODELS | {"a": {"algorithm": "blend", "members": "wlks"}}}, 'Did you mean "walks"'),
    ],
)
def test_a_config_that_cannot_work_says_what_to_change(project, settings, says):
    with pytest.raises(InputError, match=says):
        configure(project, **settings).start("2026-03-02")
