"""Rows that were only seen, and dislikes: what is learnt from them, and what the lists do about them."""

import json

import pyarrow.parquet as pq
import pytest

from graphmill.errors import InputError
from project import arcs_of, nodes_of

ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
WEIGHTS = {"view": 1, "shown": 0, "dislike": -1}
CLICK = ENDS | {"path": "log.csv", "time": "time", "event": "event", "event_weights": WEIGHTS, "weight": "weight"}
FOR_USER = {"from": "user", "to": "item", "fallback": "popular"}
CROWD = [(f"u{user}", item, "view", 0, 1) for user in range(3) for item in "abc"]


def write(project, rows):
    lines = (f"{user},{item},{event},{1_700_000_000 + time},{weight}\n" for user, item, event, time, weight in rows)
    project.write("log.csv", "user,item,event,time,weight\n" + "".join(lines))


def lists_of(project, name):
    rows = pq.read_table(project.live / "main/topk" / name).to_pylist()
    return {row["id"]: set(row["neighbors"]) for row in rows}


def popular(**lists):
    return {"main": {"algorithm": "popular", "topk": lists}}


def test_seen_rows_count_for_exclude_and_for_nothing_else(project):
    rows = [("ann", "a", "shown", 1, 1), ("ann", "b", "view", 1, 0), ("ann", "never", "shown", 1, 1)]
    rows += [("bob", "c", "view", 1, -2), ("u0", "a", "shown", 1, 1), ("gone", "a", "shown", 1, 1)]
    write(project, CROWD + rows)
    project.write("deleted.txt", "gone\n")
    project.configure(edges={"click": CLICK}, validation={"drop": "weight_negative"})
    plain = project.run("graph", models=popular(), delete={"user": {"path": "deleted.txt"}})
    assert {each for _, each in nodes_of(plain)} == {"u0", "u1", "u2", "a", "b", "c"}

    run = project.run(models=popular(any=FOR_USER, new=FOR_USER | {"exclude": "click"}))
    assert arcs_of(run) == arcs_of(plain)
    assert lists_of(project, "new") == {"ann": {"c"}, "bob": {"a", "b"}, "u0": set(), "u1": set(), "u2": set()}
    assert lists_of(project, "any")["ann"] == {"a", "b", "c"}
    statuses = {row["id"]: row["status"] for row in pq.read_table(project.live / "main/state/user").to_pylist()}
    assert (statuses["ann"], statuses["u0"]) == ("cold", "trained")
    stats = json.loads((project.live / "stats.json").read_text())
    assert stats["rows"] == {"read": 15, "rejected": 0, "dropped": 6, "held_out": 0, "merged": 0}
    assert stats["dropped_by_reason"] == {"weight_negative": 1, "zero_weight": 5}

    write(project, [*CROWD, ("GONE", "a", "shown", 1, 1)])
    with pytest.raises(InputError, match='"GONE" would be published'):
        project.run("graph", accept_volume="a test")


def test_a_dislike_stands_until_a_later_row_takes_it_back(project):
    histories = {
        "only": [("dislike", 1)],
        "viewed_first": [("view", 1), ("dislike", 2)],
        "tie": [("view", 1), ("dislike", 1)],
        "shown_later": [("dislike", 1), ("shown", 2)],
        "twice": [("dislike", 1), ("view", 2), ("dislike", 3)],
        "untimed": [("view", 9)],
        "changed": [("dislike", 1), ("view", 2)],
    }
    write(project, CROWD + [(user, "a", *row, 1) for user, rows in histories.items() for row in rows])
    project.write("blocked.csv", "item,user,event\na,untimed,block\n")
    backward = {"src": "item", "dst": "user", "src_type": "item", "dst_type": "user"}
    blocked = {"path": "blocked.csv", "event": "event", "event_weights": {"block": -1}, "learn": False} | backward
    for_item = FOR_USER | {"from": "item", "to": "user"}
    run = project.run(edges={"click": CLICK, "blocked": blocked}, models=popular(for_user=FOR_USER, for_item=for_item))

    lists, liking = lists_of(project, "for_user"), {"u0", "u1", "u2", "changed"}
    assert {user for user in lists if lists[user] == {"b", "c"}} == histories.keys() - liking
    assert {user for user in lists if "a" in lists[user]} == lists_of(project, "for_item")["a"] == liking
    assert {user for _, _, user, item in arcs_of(run) if item == "a"} == liking
    stats = run.graph.stats
    assert stats["dropped_by_reason"] == {"disliked": 8 + 4, "zero_weight": 1}
    assert (stats["rows"]["read"], stats["rows"]["merged"], stats["num_edges"]) == (23, 0, 10)


@pytest.mark.slow
def test_next_items_leave_out_what_the_user_disliked(project):
    clicks = (f"s{n},u{n % 3},{item},{1_700_000_000 + n}\n" for n in range(30) for item in "abc")
    project.write("clicks.csv", "session,user,item,time\n" + "".join(clicks))
    write(project, [("u1", "b", "dislike", 0, 1)])
    sessions = {"path": "clicks.csv", "session": "session", "user": "user", "item": "item", "time": "time"}
    lists = {kind: {"from": kind, "to": "item"} for kind in ("user", "session")}
    model = {"algorithm": "blend", "next_items": True, "topk": lists}
    project.run(edges={"said": CLICK | {"learn": False}}, sessions=sessions, models={"main": model})
    assert lists_of(project, "user") == {"u0": set("abc"), "u1": set("ac"), "u2": set("abc")}
    without = {session for session, items in lists_of(project, "session").items() if "b" not in items}
    assert without == {f"s{n}" for n in range(1, 30, 3)}
