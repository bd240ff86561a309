"""From a click log to stored sessions and examples, on real Spark."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.errors import InputError
from graphmill.store.parts import read_table
from graphmill.store.splits import Split
from project import nodes_of, quarantine_of, walks_of

pytestmark = pytest.mark.slow

USES = {Split.held_out: "test", Split.test_file: "test_file"}
MODELS = {"main": {"algorithm": "srgnn", "dim": 4, "max_clicks": 2}}


def run_sessions(project, until="graph", **settings):
    sections = {
        key: settings.pop(key)
        for key in ("delete", "validation", "max_id", "id_type", "window_days")
        if key in settings
    }
    return project.run(until, edges={}, sessions=settings, models=MODELS, evaluate={"refit": False}, **sections)


def sessions_of(run):
    """Sorted (ID, user, use, items)."""
    ids = [each for _, each in nodes_of(run)]
    rows = [row for part in run.graph.sessions for row in read_table(run.dataset.folder, part).to_pylist()]
    return sorted(
        (row["id"], row["user"] or "", USES.get(row["split"], "train"), [ids[item] for item in row["items"]])
        for row in rows
    )


def test_filters_and_a_split_by_days_equal_a_plain_implementation(project, on_spark):
    chance, log = random.Random(0), []
    for number in range(300):
        day = 1 + chance.randrange(9)
        log += [
            (f"s{number}", f"i{int(chance.random() ** 3 * 150)}", day, chance.random())
            for _ in range(chance.randint(1, 5))
        ]
    log += [("late", item, 9, place) for place, item in enumerate(["i0", "new", "new", "new", "i0"])]
    chance.shuffle(log)
    project.write("log.csv", "sid;item;date;frame\n" + "".join(f"{s};{i};2026-01-0{d};{f}\n" for s, i, d, f in log))
    columns = {"session": "sid", "item": "item", "time": "date", "order": "frame"}
    run = run_sessions(project, path="log.csv", **columns, min_length=2, min_item_count=3, test_days=2)

    sessions, days = {}, {session: day for session, _, day, _ in log}
    for session, item, _, _ in sorted(log, key=lambda click: click[3]):
        sessions.setdefault(session, []).append(item)
    counts = Counter(item for items in sessions.values() if len(items) > 1 for item in items)
    sessions = {name: kept for name, items in sessions.items() if len(kept := [i for i in items if counts[i] >= 3]) > 1}
    train = {name: items for name, items in sessions.items() if days[name] <= 7}  # the cut-off's own day is kept
    seen = {item for items in train.values() for item in items}
    test = {
        name: kept for name, items in sessions.items() if days[name] > 7 and (kept := [i for i in items if i in seen])
    }
    expected = [
        (name, "", use, items) for use, some in (("train", train), ("test", test)) for name, items in some.items()
    ]
    assert sessions_of(run) == sorted(expected)

    stats = run.graph.stats["sessions"]
    assert (stats["count"], stats["num_items"]) == (len(train), len(seen))
    assert stats["num_examples"] == sum(len(items) - 1 for items in train.values())
    assert stats["num_test_examples"] == sum(len(items) - 1 for items in test.values())
    read = stats["clicks"].pop("read")
    assert read == len(log) == sum(stats["clicks"].values())
    assert stats["dropped_by_reason"].keys() == {"min_length", "min_item_count", "unseen_test_item"}


def test_gaps_cut_a_users_clicks_in_time_order_and_bad_or_deleted_ones_are_left_out(project):
    clicks = [
        "7,2,1700000030",  # listed before the click that it follows
        "07,1,1700000001",
        "7,3,1700000030",  # a tie stays as the file has it
        "7,4,1700001830",  # exactly the gap
        "7,1,1700003631",
        "8,5,1700000000",
        "8,1,1700000001",
        "9,1,1700000000",
        "9,10,1700000001",
        "x,1,1700000001",
        ",1,1700000001",
    ]
    project.write("log.csv", "\n".join(["user,item,ts", *clicks]))
    settings = {
        "path": "log.csv",
        "user": "user",
        "item": "item",
        "time": "ts",
        "max_id": {"item": 9},
        "id_type": {"user": "int"},
        "delete": {
            kind: {"path": project.write(f"{kind}.txt", gone).name} for kind, gone in (("item", "5"), ("user", "9"))
        },
    }
    with pytest.raises(InputError, match=r"rows in the click log has an empty user ID(.|\n)*sessions\.user"):
        run_sessions(project, **settings)
    run = run_sessions(project, **settings, validation={"max_rejected_fraction": 0.5})
    assert sessions_of(run) == [
        ("7", "", "train", list("1234")),
        ("7", "7", "train", ["1"]),
        ("8", "8", "train", ["1"]),
    ]
    rejected = {(row["line"], row["reason"], row["value"]) for row in quarantine_of(run)}
    assert rejected == {(10, "dst_above_max_id", "10"), (11, "user_not_integer", "x"), (12, "src_missing", ",1")}
    assert run.graph.stats["sessions"]["dropped_by_reason"] == {"deleted": 2}


def test_users_who_share_a_session_id_have_a_session_each_in_a_run_and_in_recommend(project):
    # Session 1 has two users and a guest. In session 2 a guest logs in, and in session 3 nobody does.
    clicks = ["7,1,a", "8,1,x", ",1,p", "7,1,b", "8,1,y", ",1,q", "7,1,c", ",2,a", "9,2,x", ",2,b", ",3,p", ",3,y"]
    clicks += ["7,4,c", "8,4,y", "8,4,a"]  # together long enough, but the first user's is not
    log = project.write("log.csv", "\n".join(["user,sid,item", *clicks]))
    lists = {owner: {"from": owner, "to": "item", "k": 9, "exclude": ["sessions"]} for owner in ("session", "user")}
    run = project.run(
        edges={},
        sessions={"path": "log.csv", "user": "user", "session": "sid", "item": "item", "min_length": 2},
        id_type={"user": "int"},
        models={"main": {**MODELS["main"], "epochs": 1, "topk": lists}},
        train={"device": "cpu", "processes": 1},
    )
    expected = {("1", 7): "abc", ("1", 8): "xy", ("1", None): "pq", ("2", 9): "axb", ("3", None): "py", ("4", 8): "ya"}
    assert sorted("".join(items) for *_, items in sessions_of(run)) == sorted(expected.values())

    def left_out(path, *keys):
        """A list has every item but those of its own session."""
        rows = pq.read_table(path).to_pylist()
        return Counter((*map(row.get, keys), frozenset("abcpqxy") - set(row["neighbors"])) for row in rows)

    sessions = Counter((*key, frozenset(items)) for key, items in expected.items())
    assert left_out(project.live / "main/topk/session", "id", "user") == sessions
    latest = Counter([(7, frozenset("abc")), (8, frozenset("ya")), (9, frozenset("axb"))])
    assert left_out(project.live / "main/topk/user", "id") == latest
    done = project.command("recommend", "job.yaml", "--sessions", log, "--out", "next.parquet", "--exclude-seen")
    assert done.returncode == 0, done.stderr
    assert left_out(project.folder / "next.parquet", "id", "user") == sessions + Counter([("4", 7, frozenset("c"))])


def test_lines_are_numbered_across_the_files_and_the_last_are_the_newest(project):
    project.write("days/2026-03-04.txt", "a b,c  d\n\nb\n")
    project.write("days/2026-03-05.txt", "d a\nc new b")
    run = run_sessions(project, "walks", path="days/{date}.txt", format="lines", test_fraction=0.25, window_days=2)
    trained = [("0", "", "train", list("abcd")), ("2", "", "train", ["b"]), ("3", "", "train", list("da"))]
    assert sessions_of(run) == [*trained, ("4", "", "test", list("cb"))]
    assert sorted(map("".join, walks_of(run))) == ["ab", "abc", "bcd", "da"]


def test_a_line_of_paddlerecs_is_one_example_and_a_test_file_brings_no_items(project):
    project.write("train.txt", "1\t2\n1,2\t3\n")
    project.write("test.txt", "3,9,2\t1\n")
    run = run_sessions(project, "walks", path="train.txt", format="paddlerec", test_path="test.txt")
    stats = run.graph.stats
    assert [stats["sessions"][key] for key in ("num_items", "num_examples", "num_test_examples")] == [3, 2, 1]
    assert (stats["nodes"]["item"]["count"], sorted(map("".join, walks_of(run)))) == (3, ["12", "123"])
    assert stats["nodes"]["item"]["max_id"] == 9  # the trainer that is fed the test file meets it


@pytest.mark.parametrize(("other", "integer"), [(8, True), ("eight", False)])
def test_session_ids_are_integers_only_if_every_file_has_them_so(project, other, integer):
    for name, session in (("a", 7), ("b", other)):
        pq.write_table(pa.table({"session": [session] * 2, "item": ["x", "y"]}), project.folder / f"{name}.parquet")
    run = run_sessions(project, "validate", path="*.parquet", session="session", item="item")
    assert ("session" in run.validate.output.integer_types) == integer


def test_a_log_without_two_clicks_in_a_session_stops_the_run(project):
    pq.write_table(pa.table({"session": [1, 2], "item": [5, 6]}), project.folder / "log.parquet")
    with pytest.raises(InputError, match=r"no session of two clicks to train on\. Of 2 clicks"):
        run_sessions(project, path="log.parquet", session="session", item="item")
