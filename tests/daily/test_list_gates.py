"""With no setting, bad days and bad models leave the live lists alone, and ordinary ones go live."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from graphmill.errors import InputError
from project import Project

TASTES, USERS, ITEMS, MARCH = 10, 400, 300, 1772323200
CLICK = {"path": "in/{date}.csv", "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}
FOR_USER = {
    "from": "user",
    "to": "item",
    "k": 10,
    "exclude": "click",
    "where": {"in_stock": "yes"},
    "fallback": "popular",
}
MAIN = {"algorithm": "item_knn", "topk": {"for_user": FOR_USER, "similar": {"from": "item", "to": "item", "k": 10}}}
SHOP = {
    "window_days": 3,
    "edges": {"click": CLICK},
    "nodes": {"item": {"path": "items.csv", "id": "sku"}},
    "models": {"main": MAIN},
    "export": {"shards": 1},
}


def clicks(day, rows=2000, seed=0):
    """A user likes the items whose number has the same remainder by `TASTES`."""
    random = np.random.default_rng([day, seed])
    users, shares = random.integers(USERS, size=rows), 1 / (np.arange(ITEMS // TASTES) + 5)
    tastes = np.where(random.random(rows) < 0.8, users % TASTES, random.integers(TASTES, size=rows))
    items = TASTES * random.choice(len(shares), rows, p=shares / shares.sum()) + tastes
    return frame(users, items, MARCH + 86400 * (day - 1) + random.integers(80000, size=rows))


def frame(users, items, times):
    return pd.DataFrame({"user": [f"u{each}" for each in users], "item": [f"i{each}" for each in items], "time": times})


def shuffled(rows):
    return rows.assign(item=np.random.default_rng(0).permutation(rows["item"]))


def save(shop, day, rows):
    shop.write(f"in/2026-03-0{day}.csv", rows.to_csv(index=False))


def stock(shop, count=ITEMS):
    shop.write("items.csv", "sku,in_stock\n" + "".join(f"i{n},{'yes' if n < count else 'no'}\n" for n in range(ITEMS)))


def run(shop, day, until="publish", **settings):
    return shop.run(until, f"2026-03-0{day}", **settings)


def stop(shop, day, **settings):
    live = shop.live
    with pytest.raises(InputError, match="did not pass its gate") as stopped:
        run(shop, day, **settings)
    assert shop.live == live
    return str(stopped.value)


def days_read(shop, day):
    return [each.date.day for each in shop.start(f"2026-03-0{day}").plan.inputs["click"] if each.files]


def verdicts(ran, model="main"):
    """The worst of each gate."""
    checks = sorted(ran.evaluation(model).checks, key=lambda each: [True, None, False].index(each.passed))
    return {each.measure: each.passed for each in checks}


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory, spark):
    shop = Project(tmp_path_factory.mktemp("gates") / "shop", spark).configure(**SHOP)
    stock(shop)
    for day in range(1, 7):
        save(shop, day, clicks(day))
    run(shop, 2)
    run(shop, 3)
    return shop.folder, shutil.copytree(shop.folder, shop.folder.with_name("saved"))


@pytest.fixture
def shop(two_versions, spark):
    """The versions of the second and the third day are published."""
    folder, saved = two_versions
    shutil.rmtree(folder)
    return Project(shutil.copytree(saved, folder), spark).configure(**SHOP)


def test_an_ordinary_day_passes_every_gate_and_all_of_it_is_learnt(shop):
    ran = run(shop, 4)
    gates = "no_signal lost_signal unlike_day worse_than_live lost_owners empty_lists all_fallback low_coverage"
    assert verdicts(ran) == dict.fromkeys(gates.split(), True)
    assert ran.graph.stats["rows"]["held_out"] > 0
    assert json.loads((shop.live / "stats.json").read_text())["rows"]["held_out"] == 0
    published = json.loads((shop.live / "main/metrics.json").read_text())["evaluation"]["metrics"]
    assert all(published[key].keys() == {"for_user", "similar"} for key in ("lists", "live_lists", "published_lists"))


def test_a_shuffled_day_stops_and_stays_out_until_it_is_mended(shop):
    save(shop, 4, shuffled(clicks(4)))
    message = stop(shop, 4)
    assert all(words in message for words in ("unlike_day", "--accept-quality", "leave 2026-03-04 out"))
    stock(shop, ITEMS - 1)  # which mends nothing, nor does a run that gets no further
    run(shop, 4, "validate")
    assert run(shop, 5).final.graph.stats["rows"]["read"] == 4000
    assert "failed its gate" in (shop.live / "report.html").read_text()
    save(shop, 4, clicks(4))
    assert days_read(shop, 6) == [4, 5, 6]


@pytest.mark.parametrize(("column", "count"), [("item", ITEMS), ("user", USERS)])
def test_ids_that_are_off_by_one_stop_though_the_day_has_a_signal_of_its_own(shop, column, count):
    rows = clicks(4)
    rows[column] = [f"{each[0]}{(int(each[1:]) + 1) % count}" for each in rows[column]]
    save(shop, 4, rows)
    assert "unlike_day" in stop(shop, 4)


def test_an_accepted_day_goes_live_and_counts_again(shop):
    save(shop, 4, shuffled(clicks(4)))
    stop(shop, 4)
    run(shop, 4, accept_quality="a lottery")
    assert shop.live.name == "2026-03-04.1"
    assert "a lottery" in (shop.live / "report.html").read_text()
    assert days_read(shop, 5) == [3, 4, 5]
    stock(shop, ITEMS - 1)
    run(shop, 4)
    assert shop.live.name == "2026-03-04.2"
    stock(shop, 5)
    assert "low_coverage" in stop(shop, 4)


@pytest.mark.parametrize("off", [{"holdout": False}, {"accept": ["unlike_day", "lost_signal", "no_signal"]}])
def test_gates_are_turned_off_by_name(shop, off):
    save(shop, 4, shuffled(clicks(4)))
    assert False not in verdicts(run(shop, 4, "compare", evaluate=off)).values()


def test_a_sale_that_fills_the_holdout_stops_nothing(shop):
    random = np.random.default_rng(0)
    sale = frame(random.integers(USERS, size=700), random.integers(200, 205, 700), MARCH + 86400 * 4 - 100)
    save(shop, 4, pd.concat([clicks(4), sale]))
    assert False not in verdicts(run(shop, 4, "compare", evaluate={"min_cases": 30})).values()


def test_a_late_file_does_not_mend_a_day_and_only_the_relation_at_fault_stays_out(project):
    edges = {"buy": CLICK | {"path": "buy/{date}.csv"}, "click": CLICK | {"path": "in/{date}*.csv"}}
    stock(project.configure(**SHOP | {"edges": edges}))
    for day in range(1, 6):
        project.write(f"buy/2026-03-0{day}.csv", clicks(day, 60, seed=1).to_csv(index=False))
        save(project, day, shuffled(clicks(day)) if day == 4 else clicks(day))
    run(project, 2)
    run(project, 3)
    assert "new rows of click" in stop(project, 4)
    project.write("in/2026-03-04-late.csv", clicks(4, 1).to_csv(index=False))
    assert days_read(project, 5) == [3, 5]
    assert all(each.files for each in project.start("2026-03-05").plan.inputs["buy"])


def test_a_missed_threshold_does_not_cost_the_day(shop):
    save(shop, 5, clicks(5, 6000))
    shop.configure(evaluate={"min_recall": 0.99, "min_cases": 300})
    run(shop, 4)  # with too few cases
    assert "min_recall" in stop(shop, 5, accept_volume="a campaign")
    assert days_read(shop, 6) == [4, 5, 6]


def test_a_version_without_figures_is_measured_from_its_lists(shop):
    for file in shop.home.glob("versions/*/main/metrics.json"):
        file.write_text(json.dumps({"evaluation": {"metrics": {}, "checks": []}}))
    stock(shop, 5)
    assert "low_coverage" in stop(shop, 4, evaluate={"holdout": False})


def test_a_worse_model_stops_and_the_day_is_not_blamed(shop):
    message = stop(shop, 4, models={"main": MAIN | {"algorithm": "popular"}}, evaluate={"min_cases": 100})
    assert "worse_than_live" in message
    assert days_read(shop, 5) == [3, 4, 5]


@pytest.mark.parametrize("day", [3, 4])
def test_lost_stock_stops_with_no_test_cases_and_the_day_is_not_blamed(shop, day):
    stock(shop, 5)
    assert "low_coverage" in stop(shop, day, evaluate={"holdout": False})
    assert days_read(shop, day + 1) == [day - 1, day, day + 1]


def test_owners_who_lose_their_lists_stop_the_run(shop):
    assert "lost_owners" in stop(shop, 4, graph={"min_degree": {"user": 16}}, evaluate={"holdout": False})


def test_accepting_a_small_day_is_enough(shop):
    save(shop, 4, clicks(4, 150))
    ran = run(shop, 4, window_days=1, accept_volume="a holiday")
    assert False in verdicts(ran).values()
    assert shop.live.name == "2026-03-04.1"


def test_a_model_has_its_own_thresholds_and_accepting_does_not_lift_them(shop):
    models = {"main": MAIN, "strict": MAIN | {"evaluate": {"min_recall": 0.99}}}
    assert 'Model "strict"' in stop(shop, 4, models=models, evaluate={"min_cases": 50}, accept_quality="no")


def test_yesterdays_lists_are_scored_again_after_a_rollback(shop):
    def scored():
        return run(shop, 4, "evaluate", evaluate={"holdout": False}).evaluate("main").output.metrics["live_lists"]

    assert scored()["for_user"]["version"] == "2026-03-03.1"
    assert shop.command("rollback", shop.config_file, "--to", "2026-03-02.1").returncode == 0
    assert scored()["for_user"]["version"] == "2026-03-02.1"


def test_the_baselines_are_fitted_in_shards(shop):
    shop.configure(graph={"shards": 3})
    found = run(shop, 4, "evaluate").evaluate("main").output.metrics["lists"]["for_user"]
    assert found["item_knn"]["ndcg"] > 2 * found["popularity"]["ndcg"] > 0


def test_a_model_without_lists_stops_on_a_shuffled_day(project):
    project.configure(**SHOP | {"nodes": {}, "models": {"main": {"algorithm": "fastrp", "dim": 32}}})
    for day in (1, 2, 3):
        save(project, day, clicks(day, 3000) if day < 3 else shuffled(clicks(day, 3000)))
    run(project, 2)
    assert "lost_signal" in stop(project, 3)


def test_lists_that_score_nothing_stop_the_first_run(project):
    """Everyone goes on to the bestsellers, and the cosine lists only the rarest items."""
    random, users = np.random.default_rng(0), np.arange(4000) % USERS
    rare = frame(users, 100 + 12 * (users % 100) + random.integers(12, size=4000), MARCH)
    best = frame(random.integers(USERS, size=3000), random.integers(20, size=3000), MARCH + 1 + np.arange(3000))
    save(project, 1, pd.concat([rare, best]))
    lists = {"for_user": {"from": "user", "to": "item", "k": 2}}
    models = {"main": {"algorithm": "fastrp", "topk": lists}}
    project.configure(**SHOP | {"nodes": {}, "models": models})
    assert "no_signal" in stop(project, 1)


def test_many_cases_of_five_customers_are_inconclusive(project):
    random = np.random.default_rng(0)
    late = frame(np.arange(400) % 5, random.integers(ITEMS, size=400), MARCH + 85000)
    save(project, 1, pd.concat([clicks(1, 6000), late]))
    stock(project)
    ran = run(project.configure(**SHOP), 1, "evaluate", evaluate={"holdout": "click", "min_cases": 50})
    assert ran.evaluate("main").output.metrics["links"]["cases"] >= 50
    assert verdicts(ran) == {"matched_auc": None, "no_signal": None}


def test_each_model_is_judged_on_what_it_learns_from(project):
    save(project, 1, clicks(1, 6000))
    stock(project)
    project.write("baskets.csv", clicks(2, 6000).replace("^u", "b", regex=True).to_csv(index=False))
    edges = {"click": CLICK, "basket": CLICK | {"path": "baskets.csv", "src_type": "basket"}}
    together = {"algorithm": "item_knn", "relations": "basket", "topk": {"with": {"from": "item", "to": "item"}}}
    models = {"main": MAIN, "together": together, "bare": {"algorithm": "item_knn", "relations": "basket"}}
    ran = run(project.configure(**SHOP), 1, "evaluate", edges=edges, models=models, evaluate={"holdout": "click"})
    found = ran.evaluate("together").output.metrics["lists"]["with"]
    assert (found["relation"], found["lift"]["value"] > found["lift"]["margin"]) == ("basket", True)
    assert ran.evaluate("bare").output.metrics["links"]["relation"] == "basket"
    assert verdicts(ran, "bare") == {"matched_auc": True}


@pytest.mark.slow
def test_next_item_lists_are_judged_with_their_rules_by_default(project):
    for day in (1, 2, 3, 4):
        rows = clicks(day, 3000).replace("^u", f"day{day}-", regex=True)
        save(project, day, rows if day < 4 else shuffled(rows))
    stock(project, ITEMS // 2)
    rules = {"from": "session", "to": "item", "exclude": "sessions"}
    lists = {
        "any": rules,
        "in_stock": rules | {"where": {"in_stock": "yes"}},
        "similar": {"from": "item", "to": "item"},
    }
    sessions = {"path": CLICK["path"], "session": "user", "item": "item"}
    settings = {"edges": {}, "sessions": sessions, "window_days": 3}
    project.configure(**SHOP | settings | {"models": {"main": {"algorithm": "blend", "topk": lists}}})
    found = run(project, 3).evaluate("main").output.metrics["lists"]
    assert found["in_stock"]["model"]["coverage"] <= 0.5 < found["any"]["model"]["coverage"]
    assert found["similar"]["lift"]["value"] > 0
    assert "lost_signal" in stop(project, 4)
