"""Which rows become which edges: events, decay, degree limits, lists, queries and the holdout."""

import datetime as dt
from collections import Counter

import pytest

from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.partitions import missing_inputs
from graphmill.store.csr import read_arcs
from project import arcs_of, nodes_of, quarantine_of

CLICK = {"src_type": "user", "dst_type": "item"}


def forward(run):
    return {key[2:]: weight for key, weight in arcs_of(run).items() if not key[1]}


@pytest.mark.slow
def test_events_and_age_scale_the_weights(project):
    project.write("logs/2026-03-03.csv", "user,item,event,weight\nu,a,buy,2\n")
    project.write("logs/2026-03-05.csv", "user,item,event,weight\nu,a,view,1\nu,b,buy,3\nu,c,skip,1\nu,d,wish,1\n")
    events = {"event": "event", "event_weights": {"view": 1, "buy": 10, "skip": 0}, "weight": "weight"}
    edges = {"click": {"path": "logs/{date}.csv", "half_life_days": 1, **events, **CLICK}}
    run = project.run("graph", edges=edges, window_days=3, validation={"max_rejected_fraction": 0.5})
    assert forward(run) == {("u", "a"): 1 + 20 / 4, ("u", "b"): 30}
    assert [(row["reason"], row["value"]) for row in quarantine_of(run)] == [("unknown_event", "wish")]
    assert run.validate.output.counts["click"].newest == 4


@pytest.mark.slow
def test_degree_limits_and_lists_decide_the_nodes(project):
    rows = ["bot,1,1", "bot,2,5", "bot,3,4", "ann,1,1", "ann,2,1", "once,300,1", "gone,1,1", "gone,2,1", "ann,7,1"]
    project.write("edges.csv", "\n".join(["user,item,weight", *rows]))
    project.write("items.csv", "item,title\n01,Hat\n9,Never sold\n7,Withdrawn\n")
    project.write("users.txt", "gone\n123\n456\n")  # which looks like a header above numbers
    project.write("withdrawn.txt", "+007\n")
    run = project.run(
        "graph",
        edges={"click": {"path": "edges.csv", "weight": "weight", **CLICK}},
        id_type={"item": "int"},
        nodes={"item": {"path": "items.csv", "id": "item"}},
        delete={"user": {"path": "users.txt"}, "item": {"path": "withdrawn.txt"}},
        graph={"min_degree": {"user": 2}, "max_degree": {"user": 2}},
    )
    assert forward(run).keys() == {("bot", "2"), ("bot", "3"), ("ann", "1"), ("ann", "2")}
    assert [each for _, each in nodes_of(run)] == ["2", "1", "3", "9", "ann", "bot"]
    assert run.graph.stats["dropped_by_reason"] == {"deleted": 3, "max_degree": 1, "min_degree": 1}
    assert run.graph.stats["nodes"]["item"] == {"count": 4, "max_id": 300}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "says"),
    [("1,x\n2,y\n", "does not say which is the ID"), ("1\n2\n99\n", "line 3: '99' is not between 0 and 5")],
)
def test_a_doubtful_list_stops_the_run(project, text, says):
    project.write("edges.csv", "1,2\n")
    project.write("nodes.csv", text)
    with pytest.raises(InputError, match=says):
        project.run("validate", max_id=5, nodes={"node": {"path": "nodes.csv"}})


@pytest.mark.slow
def test_the_newest_pairs_are_held_out_with_every_edge_between_them(project):
    # Listed newest first. 0-1 is the newest row of all, but that pair was first joined long before.
    rows = [(0, 1, 99), *((node, (node + 1) % 10, 10 + node) for node in reversed(range(10)))]
    project.write("follows.csv", "src,dst,ts\n" + "".join(f"{a},{b},{1700000000 + at}\n" for a, b, at in rows))
    project.write("back.csv", "src,dst,ts\n0,9,1700000050\n9,4,1700000060\n")
    edges = {name: {"path": f"{name}.csv", "time": "ts", "directed": True} for name in ("follows", "back")}
    run = project.run("graph", edges=edges, evaluate={"holdout": "follows", "fraction": 0.2})
    graph, ids = run.graph, [each for _, each in nodes_of(run)]
    held_out = {
        (each.direction.relation, ids[src], ids[dst])
        for each in graph.held_out
        for csr in each.shards * (not each.direction.backward)
        for src, dst in zip(*read_arcs(run.dataset.folder, csr, graph.num_shards), strict=True)
    }
    assert held_out == {("follows", "8", "9"), ("follows", "9", "0"), ("back", "0", "9")}
    assert not forward(run).keys() & {("8", "9"), ("9", "0"), ("0", "9")}
    assert graph.stats["rows"] == {"read": 13, "rejected": 0, "dropped": 0, "held_out": 3, "merged": 1}


@pytest.mark.slow
def test_every_filter_works_with_the_others(project):
    project.write(
        "edges.csv", "".join(f"{user},{user * step % 17}\n" for user in range(60) for step in range(user % 7))
    )
    project.write("gone.txt", "5\n")
    run = project.run(
        "graph",
        edges={"click": {"path": "edges.csv", **CLICK}},
        delete={"user": {"path": "gone.txt"}},
        evaluate={"holdout": "click"},
        graph={"min_degree": 2, "max_degree": {"item": 8}},
    )
    stats = run.graph.stats
    assert stats["dropped_by_reason"].keys() == {"deleted", "min_degree", "max_degree"}
    assert stats["rows"]["held_out"] > 0
    assert max(Counter(item for _, item in forward(run)).values()) == 8


@pytest.mark.slow
def test_a_query_is_run_for_each_day_of_the_window(project, spark):
    spark.session.sql(
        """CREATE OR REPLACE TEMP VIEW clicks AS SELECT * FROM VALUES
        (DATE'2026-03-03', 'old', 1L, 1D), (DATE'2026-03-04', 'ann', 9007199254740993L, 2D),
        (DATE'2026-03-05', 'bob', 2L, 0.5D), (DATE'2026-03-05', NULL, 2L, 1D) AS rows(day, `it's me`, sku, dwell)"""
    )
    click = {
        "sql": "SELECT * FROM clicks WHERE day = :date",
        "src": "it's me",
        "dst": "sku",
        "weight": "dwell",
        **CLICK,
    }
    run = project.run("graph", edges={"click": click}, window_days=2, validation={"max_rejected_fraction": 0.5})
    assert forward(run) == {("ann", "9007199254740993"): 2, ("bob", "2"): 0.5}
    assert [kind.integer for kind in run.graph.types] == [True, False]
    assert [row["file"] for row in quarantine_of(run)] == ["edges.click.sql for 2026-03-05"]
    for change, says in (
        ({"dst": "dwell"}, "rounds large IDs"),
        ({"dst": "skew"}, 'no column "skew"'),
        ({"sql": "SELECT * FROM no"}, "sql: "),
    ):
        with pytest.raises(InputError, match=says):
            project.run("validate", edges={"click": {**click, **change}})


@pytest.mark.parametrize(
    ("path", "marker"),
    [("in/dt={date}/", "in/dt=2026-03-05/"), ("in/{date}/*/*.csv", "in/2026-03-05/"), ("in/{date}.csv.gz", "in/")],
)
def test_the_marker_lies_with_the_days_files(project, path, marker):
    project.configure(edges={"link": {"path": path}}, wait={"marker": "_DONE"})
    assert (
        missing_inputs(load_config(project.config_file), dt.date(2026, 3, 5))[-1] == f"{project.folder}/{marker}_DONE"
    )


def test_the_days_labels_and_test_sessions_are_waited_for(project):
    sessions = {"path": "clicks.txt", "format": "lines", "test_path": "test/{date}.txt"}
    project.configure(sessions=sessions, labels={"path": "labels/{date}.csv"})
    config, day = load_config(project.config_file), dt.date(2026, 3, 5)
    late = [f"labels/{day}.csv", f"test/{day}.txt"]
    assert missing_inputs(config, day) == [f"{project.folder}/{name}" for name in late]
    for name in late:
        project.write(name, "1,2\n")
    assert missing_inputs(config, day) == []


def test_a_marker_is_found_through_wildcards_and_is_not_data(project):
    data = project.write("in/east/2026-03-05/part.csv", "1,2\n")
    project.write("in/east/2026-03-05/DONE", "3 rows")
    run = project.configure(edges={"link": {"path": "in/*/{date}"}}, wait={"marker": "DONE"}).start()
    assert [file.url for file in run.plan.inputs["link"][0].files] == [str(data)]
