"""`target` and event weights: what the lists aim at, and what they are measured on."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphmill.backtest.score import score_version
from graphmill.config.loader import load_config
from graphmill.config.target import Target
from graphmill.dataset.sources import LogSpec
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.ranking.measures import measure_lists
from graphmill.spark.workers import Workers

START = 1_772_000_000
ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item", "time": "time"}
WEIGHTS = {"view": 1, "buy": 20, "shown": 0, "dislike": -1}
CLICK = ENDS | {"path": "log.csv", "event": "event", "event_weights": WEIGHTS}
TOPK = {"for_user": {"from": "user", "to": "item", "k": 5}}


def write(project, rows, name="log.csv"):
    lines = (f"{user},{item},{event},{START + time}\n" for user, item, event, time in rows)
    return project.write(name, "user,item,event,time\n" + "".join(lines))


def window_shoppers(num_users):
    """Each of two kinds of user looks at items that nobody buys, and buys others."""
    random, rows = np.random.default_rng(0), []
    for user in range(num_users):
        rows += [(f"u{user}", f"look{user % 2}-{item}", "view") for item in random.integers(15, size=10)]
        rows += [(f"u{user}", f"sell{user % 2}-{item}", "buy") for item in random.choice(15, 3, replace=False)]
    return [(*row, time) for row, time in zip(rows, random.permutation(len(rows)), strict=True)]


def of_event(event):
    return ENDS | {"path": "log.csv", "where": {"event": event}}


@pytest.mark.parametrize(
    ("num_users", "edges", "target"),
    [
        (200, {"click": CLICK}, None),
        (200, {"view": of_event("view"), "buy": of_event("buy")}, "buy"),
        (30, {"click": CLICK | {"event_weights": {"view": 1, "buy": 1}}}, "buy"),  # too few to learn a ranker
    ],
)
def test_the_lists_hold_what_sells(project, num_users, edges, target):
    write(project, window_shoppers(num_users))
    project.run(edges=edges, models={"main": {"algorithm": "blend", "target": target, "topk": TOPK}})
    rows = pq.read_table(project.live / "main/topk/for_user").to_pylist()
    assert (
        np.mean([item.startswith(f"sell{int(row['id'][1:]) % 2}") for row in rows for item in row["neighbors"]]) > 0.85
    )
    [default] = pq.read_table(project.live / "main/defaults/for_user.parquet").to_pylist()
    assert all(item.startswith("sell") for item in default["neighbors"])


def test_quantities_and_events_that_never_come_give_no_aim(project):
    project.write("log.csv", f"user,item,event,time,quantity\nann,a,view,{START},1\nann,b,view,{START},9\n")
    models = {"main": {"algorithm": "popular", "topk": TOPK}}
    dataset = Dataset.of(project.run("train", edges={"click": CLICK | {"weight": "quantity"}}, models=models))
    for target in (Target(), Target("click"), Target("click", "buy")):
        assert not LogSpec(("user",), "item", target=target).read(dataset, Workers()).has_worth


def test_a_target_with_no_row_stops_the_run(project):
    write(project, [("ann", "a", "view", 1), ("ann", "b", "view", 2)])
    with pytest.raises(InputError, match=r'target is "buy", but .* no such row to learn from, only 2 view rows'):
        project.run(edges={"click": CLICK}, models={"main": {"algorithm": "popular", "target": "buy", "topk": TOPK}})
    assert project.live is None


def test_a_target_whose_rows_are_all_held_out_is_still_aimed_at(project):
    """Purchases have only just begun to arrive, so the member and the model that the gates test have none."""
    rows = window_shoppers(200)
    write(project, [(*row[:2], "view" if row[3] < 0.75 * len(rows) else row[2], row[3]) for row in rows])
    models = {"knn": {"algorithm": "item_knn"}, "main": {"algorithm": "blend", "members": ["knn"]}}
    models = {name: model | {"target": "buy", "topk": TOPK} for name, model in models.items()}
    evaluate = {"holdout": "click", "fraction": 0.3, "refit": True}
    project.run(edges={"click": CLICK | {"event_weights": {"view": 1, "buy": 1}}}, models=models, evaluate=evaluate)
    lists = pq.read_table(project.live / "main/topk/for_user")["neighbors"].to_pylist()
    assert np.mean([item.startswith("sell") for each in lists for item in each]) > 0.85


def test_only_the_target_is_a_hit(project):
    """The five items that sell are the list of everyone."""
    rows = [(f"u{user}", f"sell{item}", "buy", 2) for user in range(3) for item in range(5)]
    rows += [(f"v{user}", "look", "view", 1) for user in range(9)] + [
        ("v8", "sell4", "view", 1),
        ("u0", "rare", "view", 1),
    ]
    late = [("v0", "sell0", "buy", 5), ("v1", "sell0", "view", 5), ("v7", "rare", "view", 5)]
    write(project, rows + late + [("v2", "sell0", "shown", 6), ("v3", "sell0", "dislike", 6)])
    models = {name: {"algorithm": "popular", "topk": TOPK, "target": name} for name in ("buy", "click")}
    run = project.run(edges={"click": CLICK}, models=models, evaluate={"holdout": "click", "fraction": 0.11})
    bought, weighed = (run.evaluation(name).metrics for name in models)
    assert (bought["links"]["cases"], weighed["links"]["cases"]) == (1, 3)
    bought, weighed = bought["lists"]["for_user"], weighed["lists"]["for_user"]
    assert (bought["target"], bought["users"], bought["model"]["recall"]) == ("the buy events of click", 1, 1)
    assert (weighed["users"], weighed["model"]["recall"]) == (3, round(21 / 22, 4))
    assert "measured on the buy events of click" in (project.live / "report.html").read_text()

    # v8 has viewed the item before. v5 thinks better of the purchase.
    later = [
        ("v8", "sell4", "buy", 9),
        ("v4", "look", "buy", 9),
        ("v5", "sell1", "buy", 9),
        ("v5", "sell1", "dislike", 10),
    ]
    later += [("v6", "sell1", "view", 9), ("v7", "sell1", "shown", 9)]
    _, scored = score_version(run.config, str(write(project, later, "later.csv")))
    bought, weighed = (scored.lists[f"{name}.for_user"].segments["all"] for name in models)
    assert (bought["users"], bought["model"]["recall"]) == (2, 0.5)
    assert (weighed["users"], weighed["model"]["recall"]) == (3, round(21 / 41, 4))

    write(project, rows + late + later)
    live = project.run("evaluate", date="2026-03-06").evaluate("buy").output.metrics["live_lists"]["for_user"]
    assert (live["users"], live["model"]["recall"]) == (2, 0.5)


def test_ndcg_goes_by_worth():
    found = measure_lists(np.array([[0, 2], [1, -1]]), sparse.csr_array(np.array([[1, 0, 3], [0, 1, 0]])))
    second = 1 / np.log2(3)
    assert found.ndcg.mean() == pytest.approx((3 * (1 + 3 * second) / (3 + second) + 1) / 4)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("veiw", 'no relation or event. Did you mean "view"'),
        ("buy", 'has 2 meanings. Write click.buy, or rename the relation "buy"'),
        ("dislike", "nothing is learnt from that event"),
        ("old", 'does not learn from the relation "old"'),
        ("follow", "joins the types of no list"),
        ("click.buy", None),
    ],
)
def test_a_target_must_have_one_meaning(project, target, message):
    edges = {"buy": of_event("buy"), "click": CLICK, "old": of_event("buy") | {"learn": False}}
    edges["follow"] = of_event("follow") | {"dst_type": "user"}
    project.configure(edges=edges, models={"main": {"algorithm": "blend", "target": target, "topk": TOPK}})
    if message:
        with pytest.raises(InputError, match=message):
            load_config(project.config_file)
    else:
        config = load_config(project.config_file)
        model = config.models["main"]
        assert config.holdout.way_of_list(model, model.topk["for_user"]).relation == "click"
