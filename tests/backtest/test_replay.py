"""`graphmill backtest`, through the real stages."""

import numpy as np
import pyarrow as pa
import pytest

from backtest.shop_days import CLICK, FOR_USER, as_json, clicks, daily_shop, invoke, log_text, ndcgs
from graphmill.backtest import logs
from graphmill.backtest.pooling import user_margin
from graphmill.errors import GraphmillError, InputError
from graphmill.ranking.measures import margin
from graphmill.runner import runner
from graphmill.store.deletions import Deletions
from graphmill.store.location import Location

WRONG_SHELF = {f"u{user}": [f"i{(user + 1) % 4}", f"i{user % 4}", "i5", "i6", "i7"] for user in range(50)}
WRONG_SHELF = {user: list(dict.fromkeys(items)) for user, items in WRONG_SHELF.items()}


def files_of(project):
    return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}


def test_a_week_with_a_closed_day_and_a_broken_one_is_scored_as_it_would_have_been_served(project):
    similar = {"from": "item", "to": "item", "k": 3}
    project.write("job.txt.j2", "a template\n")
    daily_shop(
        project,
        [1, 2, 4, 5, 6],
        topk={"for_user": FOR_USER, "similar": similar},
        propagate=[{"template": "job.txt.j2", "output": "out/job.txt"}],
    )
    project.write("in/2026-03-05/clicks.csv", log_text(5) + ",i1,2026-03-05T20:00:00\n")
    rows = "".join(f"{user},{item}\n" for user, items in WRONG_SHELF.items() for item in items)
    for day in (2, 3, 4):
        project.write(f"mine/2026-03-0{day}.csv", rows)
    Deletions(Location(str(project.home))).add("user", pa.array(["u1"]))
    before = files_of(project)

    found = as_json(project, "backtest", "--days", 4, "--against", project.folder / "mine/{date}.csv")

    page = (project.folder / "page.html").read_text()
    (project.folder / "page.html").unlink()
    assert files_of(project) == before
    assert [version[-2:] for version in found["served"].values()] == ["02", "02", "04", "04"]
    later = [[row for row in clicks(day) if row[0] != "u1"] for day in (4, 5, 6)]
    segments, details = found["lists"]["main.for_user"], found["details"]["main.for_user"]
    expected = np.mean([each for rows in later for each in ndcgs(WRONG_SHELF, rows)])
    assert segments["all"]["against"]["ndcg"] == pytest.approx(expected, abs=1e-4)
    assert segments["all"]["users"] == len({user for rows in later for user, _ in rows})
    assert (segments["new_items"]["users"], segments["new_items"]["model"]["ndcg"]) == (15, 0)
    assert details["verdicts"]["against"]["outcome"] == "better"
    assert list(found["not_scored"]) == ["main.similar"]
    for said in (
        "2026-03-03 has no data",
        "2026-03-03 gave no version, so the version of 2026-03-02 serves. It has no input",
        "2026-03-05 gave no version, so the version of 2026-03-04 serves. Its run was stopped",
        "You have no lists of 2026-03-05, so those of 2026-03-04 serve",
        "On the other users alone: main.for_user is better than your lists",
        "<polyline",
    ):
        assert said in page
    assert ".backtest-" not in page


def test_an_undated_file_scores_as_its_days_would_and_no_later_row_is_learnt(project):
    daily_shop(project, [1, 2, 3], window_days=9, evaluate={"holdout": "click"})
    daily = as_json(project, "backtest", "--date", "2026-03-02", "--days", 1)["lists"]
    project.write("all.csv", log_text(4, 3, 2, 1))
    project.write("stock.csv", "i1\n")
    project.configure(edges={"click": {"path": "all.csv", **CLICK}}, nodes={"item": {"path": "stock.csv"}})
    undated = as_json(project, "backtest", "--date", "2026-03-02", "--days", 1)
    assert undated["lists"] == daily
    assert daily["main.for_user"]["new_items"]["users"] == 5
    assert "nodes.item as of today" in undated["notes"][0]
    assert not (project.folder / "work").exists()


def test_a_first_date_without_input_is_served_by_the_one_before_and_repeated_rows_are_not_truth(project):
    daily_shop(project, [1])
    project.write("in/2026-03-03/clicks.csv", log_text(3))
    project.write("in/2026-03-04/clicks.csv", log_text(3) + "u1,i1,2026-03-04T10:00:00\n")
    found = as_json(project, "backtest", "--days", 2)
    assert found["served"]["2026-03-02"] == "2026-03-01"
    assert found["details"]["main.for_user"]["by_date"]["2026-03-03"]["users"] == 1


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({}, "2026-03-03 .* that day .* has not arrived.\n.* use --date 2026-03-02"),
        ({"click": {**CLICK, "path": "all.csv", "time": None}}, "cannot be cut into days"),
        ({"bought": {**CLICK, "path": "all.csv", "time": None}}, "may tell main.for_user what happened later"),
    ],
)
def test_what_cannot_be_replayed_soundly_is_refused(project, edges, message):
    project.write("all.csv", log_text(1, 2, 3))
    daily_shop(project, [1, 2, 3]).configure(edges=project.settings["edges"] | edges)
    with pytest.raises(InputError, match=message):
        invoke(project, "backtest", "--date", "2026-03-03")


def test_undated_files_beside_daily_ones_may_not_reach_past_the_first_date(project):
    project.write("all.csv", log_text(1, 2))
    daily_shop(project, [3], edges={"click": {**CLICK, "path": ["all.csv", "in/{date}/"]}})
    with pytest.raises(InputError, match="rows up to 2026-03-02, which the lists of 2026-03-01 must not know"):
        invoke(project, "backtest", "--days", 2)


def test_ctrl_c_leaves_nothing_in_an_object_store(project, monkeypatch):
    daily_shop(project, [1, 2], workdir=f"memory://{project.folder.name}")
    execute, workdir, seen = runner.Runner.execute, Location(project.settings["workdir"]), []

    def interrupt(self, step):
        if step.stage == "dataset":
            seen.extend(workdir.children())
            raise KeyboardInterrupt
        return execute(self, step)

    monkeypatch.setattr(runner.Runner, "execute", interrupt)
    with pytest.raises(GraphmillError, match="interrupted") as stop:
        invoke(project, "backtest", "--days", 1)
    assert (stop.value.exit_code, len(seen), workdir.children()) == (130, 1, [])


def test_a_user_on_many_days_is_one_unit():
    values, users = np.random.default_rng(0).random(40), np.arange(40)
    assert user_margin(np.tile(values, 7), np.tile(users, 7)) == pytest.approx(margin(values))


@pytest.fixture
def shared_spark(spark, monkeypatch):
    for module in (runner, logs):
        monkeypatch.setattr(module, "LazySpark", lambda *_: spark)
    monkeypatch.setattr(spark, "close", lambda: None)


@pytest.mark.slow
@pytest.mark.usefixtures("shared_spark")
@pytest.mark.parametrize("condition", ["", " WHERE to_date(ts) = :date"])
def test_a_query_scores_as_its_file_does(project, condition):
    path = project.write("all.csv", log_text(1, 2, 3))
    daily_shop(project, [], edges={"click": {**CLICK, "path": "all.csv"}}, evaluate={"holdout": "click"})
    from_file = as_json(project, "backtest", "--date", "2026-03-02", "--days", 1)["lists"]
    rows = f"SELECT _c0 AS user, _c1 AS item, try_cast(_c2 AS timestamp) AS ts FROM csv.`{path}` WHERE _c0 <> 'user'"
    project.configure(edges={"click": {**CLICK, "sql": f"SELECT * FROM ({rows}){condition}"}})
    assert as_json(project, "backtest", "--date", "2026-03-02", "--days", 1)["lists"] == from_file


@pytest.mark.slow
@pytest.mark.usefixtures("shared_spark")
def test_next_item_lists_are_scored_for_users_and_named_for_sessions(project):
    project.write("all.csv", log_text(1, 2, 3))
    topk = {"for_user": {**FOR_USER, "exclude": ["sessions"]}, "visit": {**FOR_USER, "from": "session"}}
    project.configure(
        edges=None,
        sessions={"path": "all.csv", "session": "user", "user": "user", "item": "item", "time": "ts"},
        models={"main": {"algorithm": "blend", "topk": topk}},
    )
    found = as_json(project, "backtest", "--days", 1)
    segments, seen = found["lists"]["main.for_user"], {*clicks(1), *clicks(2)}
    assert segments["all"]["users"] == len({user for user, _ in set(clicks(3)) - seen})
    assert segments["new_users"]["users"] == 5
    whole = segments["all"]
    assert min(whole["model"]["ndcg"], whole["item_knn"]["ndcg"]) > 2 * whole["popularity"]["ndcg"] > 0
    assert list(found["not_scored"]) == ["main.visit"]
