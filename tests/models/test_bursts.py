"""Sales, bots and crowds of new accounts do not take over, and ordinary logs do not pay for that."""

import json
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from graphmill.config import registry
from graphmill.dataset.interactions import Interactions
from graphmill.dataset.periods import start_of_newest
from graphmill.dataset.view import Dataset
from graphmill.dataset.votes import count_votes
from graphmill.models.recommenders.base import Problem
from graphmill.models.recommenders.ranker import fit_folds
from graphmill.ranking.scorers import Nodes
from graphmill.train.algorithm import OtherFits
from in_memory import log_from, stored_model

# User u likes the items with the same remainder by TASTES. Items from ITEMS on are junk.
USERS, ITEMS, TASTES, JUNK = 300, 300, 6, 600
HOUR, DAY = 3600, 86_400
END = 20_500 * DAY


def rows(users, items, span=HOUR, end=END + HOUR):
    """A column for each click, at random times."""
    users, items = np.broadcast_arrays(users, items)
    return np.array([users.ravel(), items.ravel(), end - 1 - np.random.default_rng(3).integers(span, size=users.size)])


def shop(count=4000, seed=0):
    random, shares = np.random.default_rng(seed), 1 / np.arange(3, 3 + ITEMS // TASTES)
    users = random.integers(USERS, size=count)
    tastes = np.where(random.random(count) < 0.9, users % TASTES, random.integers(TASTES, size=count))
    return rows(users, random.choice(len(shares), count, p=shares / shares.sum()) * TASTES + tastes, 10 * DAY, END)


def sale(count, num_items, first_user=0):
    random = np.random.default_rng(1)
    return rows(first_user + random.integers(USERS, size=count), ITEMS - 1 - random.integers(num_items, size=count))


def bots(count, items):
    return rows(USERS + np.arange(count)[:, None], np.resize(items, 900))


BURSTS = {
    "a sale": sale(500, 5),
    "a large sale of one item": sale(1500, 1),
    "a large sale of 20 items": sale(1500, 20),
    "a sale to new users": sale(1500, 20, USERS),
    "a bot": bots(1, [0, *range(ITEMS, ITEMS + 20)]),
    "a bot that takes everything": bots(1, np.arange(ITEMS + JUNK)),
    "ten bots": bots(10, [0, *range(ITEMS, ITEMS + 20)]),
    "new accounts": rows(USERS + np.arange(100)[:, None], [0, 1, 2, 3, 4, ITEMS], DAY, END),
}


def log_of(*parts, dates_only=False):
    users, items, times = np.hstack(parts)
    times = times.clip(max=END - 1) // DAY * DAY if dates_only else times
    votes, shape = count_votes(users, items, times), (users.max() + 1, ITEMS + JUNK)
    is_latest = times >= start_of_newest(times, votes)
    return Interactions(users, items, np.ones(len(users), np.float32), times, is_latest, votes, shape)


def lists_of(algorithm, log, k=10):
    model = registry.parse({"algorithm": algorithm})
    dataset = SimpleNamespace(seed=0, report=lambda *_: None, feature_columns=lambda _: [])
    arrays, _ = model.fit_log(log_from(log), Problem(0, ("user",), "item", True, False, False), dataset, OtherFits())
    arrays = {f"0-{name}": each for name, each in arrays.items()} | {"task-user-item": np.array([0, 1])}
    scorer = model.scorer(stored_model(arrays))
    scores = scorer.score(Nodes.plain("user", np.arange(USERS)), Nodes.plain("item", np.arange(log.shape[1])))
    scores = scores.toarray() if sparse.issparse(scores) else scores
    scores[log.histories.weights[:USERS].nonzero()] = -np.inf
    return np.argsort(-scores, kind="stable")[:, :k]


def taste_share(lists, owners=range(USERS)):
    return np.mean((lists < ITEMS) & (lists % TASTES == np.array(owners)[:, None] % TASTES))


@pytest.mark.parametrize("dates_only", [False, True])
@pytest.mark.parametrize("burst", BURSTS)
def test_a_burst_neither_fills_the_latest_period_nor_ages_the_log_nor_makes_junk_popular(burst, dates_only):
    log, count = log_of(shop(), BURSTS[burst], dates_only=dates_only), shop().shape[1]
    assert log.votes[count:].sum() < 0.25 * log.votes[log.is_latest].sum()
    assert log.ages[:count].min() < 0.03
    assert np.argsort(-log.evidence.popularity(0.05))[:20].max() < ITEMS


@pytest.mark.parametrize("algorithm", ["blend", "item_knn", "ease", "graph_filter"])
def test_lists_stay_personal_and_free_of_junk(algorithm):
    bursts = [BURSTS[name] for name in ("a large sale of 20 items", "ten bots")]
    crowd = BURSTS["new accounts"] + [[10], [0], [0]]  # they are not the bots
    lists = lists_of(algorithm, log_of(shop(), *bursts, crowd))
    assert taste_share(lists) > 0.85
    assert lists.max() < ITEMS


def test_popular_counts_users_and_not_rows_that_came_twice():
    twice, once = rows(np.arange(4), 0, 1), rows(np.arange(4, 9), 1, 1)
    log = log_of(twice, twice, once, rows(np.arange(9, 20), 2, 1, END - DAY))
    assert log.evidence.popularity(None)[:2].tolist() == [4, 5]


def anonymous_shop():
    """Most visitors come once. For the last days, many of them take an item that no regular wants."""
    visits = shop(9000, 1)
    visits[0] = USERS + np.arange(9000)
    visits[1, (visits[2] > END - DAY) & (visits[0] % 5 == 0)] = ITEMS
    return np.hstack([shop(), visits])


def trend():
    """On the last day, ten new items draw half of the clicks."""
    clicks = shop()
    is_drawn = (clicks[2] > END - DAY) & (np.arange(clicks.shape[1]) % 2 == 0)
    clicks[1, is_drawn] = ITEMS + np.arange(is_drawn.sum()) % 10
    return clicks


def baskets():
    return np.hstack([rows(np.arange(1000), shop(1000, seed)[1], 10 * DAY, END) for seed in range(3)])


def staples():
    """Everyone buys one item again every day."""
    return np.hstack([shop(), *(rows(np.arange(USERS), 0, DAY, END - day * DAY) for day in range(10))])


@pytest.mark.parametrize("dates_only", [False, True])
@pytest.mark.parametrize("clicks", [shop, anonymous_shop, trend, baskets, staples])
def test_an_ordinary_log_keeps_its_votes(clicks, dates_only):
    assert log_of(clicks(), dates_only=dates_only).evidence.matrix(damped=False).data.min() > 0.9


@pytest.mark.parametrize("dates_only", [False, True])
@pytest.mark.parametrize(("count", "span", "end"), [(500, HOUR, END - DAY + HOUR // 2), (1500, 2 * DAY, END)])
def test_a_sale_that_runs_past_midnight_is_still_a_burst(count, span, end, dates_only):
    log = log_of(rows(*sale(count, 10)[:2], span, end), shop(), dates_only=dates_only)
    assert log.votes[:count].sum() < 150  # a day has 400 ordinary clicks


def test_without_times_a_busy_user_keeps_their_votes():
    users, items, times = np.hstack([BURSTS["a bot that takes everything"], shop()])
    assert count_votes(users, items, 0 * times)[: ITEMS + JUNK].min() == 1


def test_a_few_wrong_dates_do_not_hide_a_sale():
    wrong = rows(np.arange(5), 0, end=END + 3000 * DAY), rows(np.arange(5, 10), 0, end=DAY)
    assert log_of(BURSTS["a sale"], shop(), *wrong).votes[:500].sum() < 50


def test_the_ranker_is_fitted_on_one_thread(monkeypatch):
    from sklearn.neural_network import MLPClassifier

    threads, fit = set(), MLPClassifier.fit

    def counting_fit(*arguments):
        threads.update(each["num_threads"] for each in threadpool_info())
        return fit(*arguments)

    monkeypatch.setattr(MLPClassifier, "fit", counting_fit)
    features = np.random.default_rng(0).random((100, 3), np.float32)
    with threadpool_limits(2):
        fit_folds(features, features[:, 0] > 0.5, np.ones(100), np.arange(100) % 3, 0)
    assert threads == {1}


def write(project, name, clicks):
    project.write(name, "user,item,time\n" + "".join(f"{user},{item},{time}\n" for user, item, time in clicks.T))
    return {"path": name, "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}


FOR_USER = {"for_user": {"from": "user", "to": "item", "k": 10, "exclude": ["click"]}}


def test_a_run_with_a_holdout_and_a_refit_publishes_personal_lists_and_a_clean_default(project):
    click = write(project, "log.csv", np.hstack([shop(), BURSTS["a sale"], BURSTS["ten bots"]]))
    models = {"main": {"algorithm": "blend", "topk": FOR_USER}}
    run = project.run(edges={"click": click}, models=models, evaluate={"holdout": "click"})
    events = Dataset.of(run).events("user", "item")
    assert 300 < np.sum(events.is_latest & (events.times < END * 10**6)) < 450  # the ordinary clicks
    table = pq.read_table(project.live / "main/topk/for_user").to_pydict()
    assert taste_share(np.array(table["neighbors"], int), np.array(table["id"], int)) > 0.8
    [default] = pq.read_table(project.live / "main/defaults/for_user.parquet")["neighbors"].to_pylist()
    assert max(map(int, default)) < ITEMS


def test_a_blend_with_members_learns_where_the_holdout_is_on_another_relation(project):
    edges = {"click": write(project, "log.csv", shop())}
    edges["follow"] = write(project, "follows.csv", shop(500, 1)) | {"dst_type": "brand"}
    models = {"knn": {"algorithm": "item_knn"}, "main": {"algorithm": "blend", "members": "knn", "topk": FOR_USER}}
    models["knn"]["topk"] = FOR_USER
    run = project.run("train", edges=edges, models=models, evaluate={"holdout": "follow"})
    found = run.train("main").output.metrics["validation"]["user to item"]
    assert found["users"] > 150
    assert found["members"]["knn"]["ndcg"] > 0.05
    assert "too few" not in found.get("reason", "")


def test_a_blend_that_cannot_learn_says_why_in_its_metrics_the_log_and_the_report(project, caplog):
    project.run(edges={"click": write(project, "log.csv", shop(300))}, models={"main": {"algorithm": "blend"}})
    found = json.loads((project.live / "main/metrics.json").read_text())["validation"]["user to item"]
    assert found["ranked_by"] == "the mean of the members"
    assert f"the latest period gives {found['users']}." in found["reason"]
    assert found["reason"] in caplog.text
    assert found["reason"] in (project.live / "report.html").read_text()


@pytest.mark.slow
def test_a_burst_of_sessions_does_not_take_over_the_next_items(project):
    clicks = shop(6000)
    visits = 10 * clicks[0] + (END - 1 - clicks[2]) // (4 * DAY)
    clicks[2] = END - 1 - np.random.default_rng(0).integers(10 * DAY, size=visits.max() + 1)[visits]
    lines = [f"v{visit},,{item},{time}\n" for visit, (_, item, time) in zip(visits, clicks.T, strict=True)]
    lines += [f"s{n // 2},,{item},{time}\n" for n, (_, item, time) in enumerate(sale(1500, 5).T)]
    lines += [f"b{n // 2},bot,{ITEMS + n % 20},{END + n}\n" for n in range(1500)]
    project.write("log.csv", "visit,user,item,time\n" + "".join(lines))
    sessions = {"path": "log.csv", "session": "visit", "user": "user", "item": "item", "time": "time"}
    topk = {"next": {"from": "session", "to": "item", "k": 10}}
    project.run(edges={}, sessions=sessions, models={"main": {"algorithm": "blend", "topk": topk}})
    table = pq.read_table(project.live / "main/topk/next").to_pylist()
    ordinary = [row for row in table if row["id"].startswith("v")]
    owners = [int(row["id"][1:]) // 10 for row in ordinary]
    assert taste_share(np.array([row["neighbors"] for row in ordinary], int), owners) > 0.8
    [default] = pq.read_table(project.live / "main/defaults/next.parquet")["neighbors"].to_pylist()
    assert max(map(int, default)) < ITEMS
