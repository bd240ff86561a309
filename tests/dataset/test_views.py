"""The inner split, the holdout and the refit are filters on one set of numbered events."""

from collections import Counter

import numpy as np
import pytest

from graphmill.dataset.sources import LogSpec
from graphmill.dataset.view import Dataset
from graphmill.spark.workers import Workers
from graphmill.store.csr import read_arcs
from project import arcs_of, nodes_of

START = 1_700_000_000
KINDS = {"view": 1, "buy": 5}
ENDS = {"path": "log.csv", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
CLICK = ENDS | {"time": "time", "event": "event", "event_weights": KINDS}
METAPATHS = ["user -click-> item -click-> user", "user -buy-> item -buy-> user"]
WITH_MEMBER = {"knn": {"algorithm": "item_knn"}, "main": {"algorithm": "blend", "members": "knn"}}


def random_log(count=3000):
    """(user, item, time, event), with many repeats."""
    random = np.random.default_rng(0)
    users, items = (150 * random.random(count) ** 2).astype(int), (80 * random.random(count) ** 3).astype(int)
    events = random.choice(list(KINDS), count).tolist()
    return [
        (f"u{user}", f"i{item}", START + n, events[n]) for n, (user, item) in enumerate(zip(users, items, strict=True))
    ]


def write(project, log, name="log.csv"):
    project.write(name, "user,item,time,event\n" + "".join(",".join(map(str, row)) + "\n" for row in log))


def rows_of(run, src="user", dst="item", relations=()):
    """A view's events as (source, target, time, kind, weight, is_latest)."""
    dataset = Dataset.of(run)
    events = dataset.events(src, dst, relations)
    ends = dataset.ids(src, events.sources).to_pylist(), dataset.ids(dst, events.targets).to_pylist()
    values = events.times // 10**6, events.kinds, events.weights, events.is_latest
    return list(zip(*ends, *(each.tolist() for each in values), strict=True))


def summed(rows):
    weights = Counter()
    for user, item, _, _, weight, _ in rows:
        weights["click", False, user, item] += weight
        weights["click", True, item, user] += weight
    return weights


def test_every_row_is_one_event_and_each_view_leaves_some_out(project):
    write(project, log := random_log())
    run = project.run(
        "graph", edges={"click": CLICK}, evaluate={"holdout": "click"}, models=WITH_MEMBER, graph={"shards": 3}
    )
    inner, gated, final = (rows_of(run.with_view(view)) for view in ("inner", "gated", "final"))
    given = [(user, item, time, sorted(KINDS).index(event), KINDS[event]) for user, item, time, event in log]
    assert sorted(row[:5] for row in final) == sorted(given)
    assert sorted((user, item, *rest) for item, user, *rest in rows_of(run, "item", "user")) == sorted(gated)

    held_out = {row[:2] for row in final} - {row[:2] for row in gated}
    assert len(held_out) == run.graph.stats["rows"]["held_out"] > 30
    assert sorted(row[:5] for row in gated) == sorted(row for row in given if row[:2] not in held_out)
    assert sorted(row[:5] for row in inner) == sorted(row[:5] for row in gated if not row[5])
    for view, rows in (("inner", inner), ("gated", gated)):
        latest, earlier = ([row[2] for row in rows if row[5] == wanted] for wanted in (True, False))
        assert min(latest) > max(earlier)
        assert len(latest) == pytest.approx(len(rows) / 10, rel=0.05)  # repeats share a vote
        assert arcs_of(run.with_view(view)) == summed(rows)
    assert arcs_of(run.final) == summed(final)


def test_the_order_of_the_nodes_tells_nothing_of_what_is_held_out(project):
    """The items have one user each, but for the held-out edges, which all lead to the last."""
    log = [(f"u{n:02d}", f"i{n:02d}", START, "view") for n in range(20)]
    write(project, log + [(f"u{n:02d}", "i19", START + 1, "view") for n in range(5)])
    run = project.run("graph", edges={"click": CLICK}, evaluate={"holdout": "click", "fraction": 0.2})
    assert [each for kind, each in nodes_of(run) if kind == "item"] == [f"i{n:02d}" for n in range(20)]
    assert (Dataset.of(run).degrees("item")[-1], Dataset.of(run.final).degrees("item")[-1]) == (1, 6)


@pytest.mark.parametrize("limits", [{"min_degree": 6}, {"max_degree": 12}])
def test_each_view_has_the_limits_on_degree_of_a_run_of_its_own(project, limits):
    write(project, random_log())
    holdout = {"holdout": "click", "fraction": 0.2}
    whole = project.run("graph", edges={"click": CLICK}, graph=limits)
    alone = project.run("graph", evaluate=holdout | {"refit": False})
    run = project.run("graph", evaluate=holdout)
    assert (arcs_of(run), arcs_of(run.final)) == (arcs_of(alone), arcs_of(whole))
    assert arcs_of(run) != arcs_of(run.final)
    assert (run.graph.stats["rows"], run.final.graph.stats["rows"]) == (
        alone.graph.stats["rows"],
        whole.graph.stats["rows"],
    )

    # A node that only the refit learns about would be a case that no model can pass.
    degrees = np.concatenate([Dataset.of(run).degrees(kind.name) for kind in run.graph.types])
    [tested] = (read_arcs(run.dataset.folder, csr, 1) for csr in run.graph.held_out[0].shards)
    assert degrees[np.concatenate(tested)].min() > 0


def test_the_members_of_a_blend_see_what_the_blend_sees_without_the_latest_period(project):
    write(project, random_log())
    run = project.run("graph", edges={"click": CLICK}, models=WITH_MEMBER, graph={"min_degree": 5, "max_degree": 12})
    assert arcs_of(run.with_view("inner")) == summed(row for row in rows_of(run) if not row[5])


@pytest.mark.parametrize(
    "member", [{"algorithm": "gatne", "epochs": 1}, {"algorithm": "metapath2vec", "metapaths": METAPATHS}]
)
def test_a_member_gets_by_without_a_relation_that_has_only_just_been_logged(project, member):
    write(project, log := random_log(500))
    write(project, log[-20:], "buys.csv")
    models = {"deep": member | {"dim": 4}, "main": {"algorithm": "blend", "members": "deep"}}
    run = project.run("train", edges={"click": CLICK, "buy": CLICK | {"path": "buys.csv"}}, models=models)
    assert run.with_view("inner").graph.stats["edges"]["buy"]["count"] == 0
    assert "inner deep" in project.worked


def test_nodes_that_only_the_refit_has_change_no_measure(project):
    write(project, random_log(1000))
    settings = {"edges": {"click": CLICK}, "graph": {"min_degree": 6}, "models": {"main": {"algorithm": "popular"}}}
    alone, run = (
        project.run("evaluate", evaluate={"holdout": "click", "fraction": 0.3, "refit": refit}, **settings)
        for refit in (False, True)
    )
    assert run.graph.type_named("item").count > alone.graph.type_named("item").count
    for who in ("model", "popularity"):
        ours, theirs = (each.evaluate("main").output.metrics["links"][who] for each in (run, alone))
        assert ours == theirs


def test_files_and_the_order_of_their_rows_change_no_event(project, monkeypatch):
    log = [(user, item, time // 500 * 500, event) for user, item, time, event in random_log()]
    write(project, log)
    settings = {"evaluate": {"holdout": "click"}, "graph": {"shards": 2}}
    first = project.run("graph", edges={"click": CLICK}, **settings)
    for number in range(3):
        write(project, log[::-1][number::3], f"parts/{number}.csv")
    monkeypatch.setattr(project.spark, "count_tasks", lambda rows: 5)
    second = project.run("graph", edges={"click": CLICK | {"path": "parts"}})
    assert rows_of(first) == rows_of(second)


@pytest.mark.parametrize(
    ("times", "late"),
    [(range(100), range(90, 100)), ([1] * 50 + [2] * 50, range(50, 100)), ([1] * 97 + [2] * 3, range(97, 100))],
)
def test_the_latest_period_keeps_equal_times_together_and_may_hold_new_nodes(project, times, late):
    write(project, [(f"u{n}", f"i{n}", START + time, "view") for n, time in enumerate(times)])
    rows = rows_of(project.run("graph", edges={"click": CLICK}))
    assert {user for user, *_, is_latest in rows if is_latest} == {f"u{n}" for n in late}


def test_relations_between_the_same_types_share_their_latest_period(project):
    write(project, [(f"u{n}", "i0", START + n, "view") for n in range(90)])
    write(project, [(f"u{n}", "i1", START + 80 + n, "buy") for n in range(10)], "buys.csv")
    write(project, [(f"u{n}", "i2", 0, "") for n in range(200)], "wishes.csv")
    edges = {"click": CLICK, "buy": CLICK | {"path": "buys.csv"}, "wish": ENDS | {"path": "wishes.csv"}}
    run = project.run("graph", edges=edges)
    latest = [(item, time - START) for _, item, time, *_, is_latest in rows_of(run) if is_latest and time]
    assert sorted(latest) == [(item, time) for item in ("i0", "i1") for time in range(85, 90)]
    mixed, untimed = (
        LogSpec(("user",), "item", names).read(Dataset.of(run), Workers()).sample for names in ((), ("wish",))
    )
    assert (mixed.is_latest.sum(), 8 < untimed.is_latest.sum() < 35) == (10, True)


def test_without_times_a_pair_is_set_aside_whole_and_both_ways_and_no_node_loses_itself(project):
    pairs = [(node, (node + step) % 300) for node in range(300) for step in (0, 1, 7)]
    write(project, [(f"n{a}", f"n{b}", 0, "") for a, b in pairs + [(b, a) for a, b in pairs]])
    link = {"path": "log.csv", "src": "user", "dst": "item"}
    rows = rows_of(project.run("graph", edges={"link": link, "arrow": link | {"directed": True}}), "node", "node")
    latest = {frozenset(row[:2]) for row in rows if row[5]}
    assert not latest & {frozenset(row[:2]) for row in rows if not row[5]}
    assert (35 < len(latest) < 85, {len(pair) for pair in latest}) == (True, {2})


@pytest.mark.slow
def test_sessions_are_numbered_once_and_an_item_of_the_test_sessions_waits_for_the_refit(project):
    project.write("s.txt", "".join(f"a b{n % 3} c\n" for n in range(100)) + "a fresh c\n" * 25)
    sessions = {"path": "s.txt", "format": "lines", "test_fraction": 0.2}
    models = {"next": {"algorithm": "srgnn", "dim": 4, "epochs": 1}, "main": {"algorithm": "blend", "members": "next"}}
    run = project.run("evaluate", edges={}, sessions=sessions, models=models)
    for view, count, num_latest, num_items in (("inner", 90, 9, 5), ("gated", 100, 10, 5), ("final", 125, 35, 6)):
        dataset = Dataset.of(run.with_view(view))
        [table] = dataset.sessions()
        by_age = table.flatten().sort_by("ending.line")["split"].to_numpy()
        assert dataset.is_latest(by_age).tolist() == [False] * (count - num_latest) + [True] * num_latest
        stats = dataset.graph.stats["sessions"]
        assert (stats["count"], stats["num_examples"], stats["num_items"]) == (count, 2 * count, num_items)
    assert nodes_of(run)[-1] == ("item", "fresh")
    assert (Dataset.of(run).degrees("item")[-1], Dataset.of(run.final).degrees("item")[-1]) == (0, 25)
    assert run.evaluate("main").output.metrics["links"]["cases"] == 25  # from a to c, and none with the fresh item
