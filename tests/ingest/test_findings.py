"""Input that passes every rule and would give a wrong result, beside ordinary input that looks like it."""

import datetime as dt
import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.cli.inspect import inspect
from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest import sources
from graphmill.ingest.read import plan_splits
from graphmill.runner.preflight.input_size import measure_input
from project import DATE, TINY, nodes_of, quarantine_of

USER_ITEM = {"src_type": "user", "dst_type": "item"}
TIMED = {"src": 0, "dst": 1, "time": 2, **USER_ITEM}
FAR = dt.date.today().year + 10


def lines(form, count=60):
    """In `form`, {0} is one of 17 users, {1} one of 23 items, {2} the row's number and {3} an event."""
    events = ("view", "cart", "purchase")
    return "".join(form.format(row % 17 + 1, row % 23 + 1, row, events[row % 3]) + "\n" for row in range(count))


@pytest.fixture
def check(project):
    def measure(text, relation=None, **settings):
        if text is not None:
            project.write("in/day.txt", text)
        project.configure(**{"edges": {"link": {"path": "in", **(relation or {})}}, **settings})
        return measure_input(load_config(project.config_file), dt.date.fromisoformat(DATE))

    return measure


def names_in(found):
    return re.findall(r"\((\w+)\)$", "\n".join(found.failures), re.MULTILINE)


STOPS = {
    "two_spellings": [
        ("7,a\n7.0,b\n", ['"7.0"', '"7"', "line 2", "id_type: {node: int}"]),
        ("12001,a\n12002.0,b\n", ['"12002.0"']),
        ("5.000000000000000000e+00 a\n5 b\n", ["line 1"]),
        ('{"a": "x", "b": 7.0}\n{"a": "x", "b": 7}\n', ["edges.link.dst"]),
        ("00123,a\n12345,a\n123,b\n", ['"00123"', '"123"', "line 3"]),
        (lines("{0}.0,{1}"), ['the type "node"', '"1.0"']),
    ],
    "damaged_ids": [
        ("a,4006381333931\nb,4.00638E+12\n", ["lost digits", '"4.00638E+12"', "line 2"]),
        (lines("u{0};{1}A") + "u1;4,00638E+12\n", ["lost digits"]),
        ("u1,p1\nb'u1',p2\n", ["another notation", "line 2"]),
        ("ann,p1\n'ann',p2\n", ["'ann'"]),
        ('="007",p1\n', ["another notation"]),
        ('u1,"[3, 4]"\n', ["[3, 4]"]),
        ("u1\x01p1\x02p7\n", ["another notation"]),
        ("999;a\n12,001;b\n", ['"12,001"']),
        (lines("{0};p{1}") + "7,0;p1\n", ['"7,0"']),
        ("*Vertices 3\n1 a\n2 b\n3 c\n*Arcs :1\n" + lines("{0} {1}", 600), ['"*Vertices"', '"*Arcs"']),
        (lines("{0}: {1}"), ['"1:"']),
        (lines("({0},p{1}"), ['"(1"']),
    ],
    "placeholder_ids": [
        (lines("u{0},p{1}") + lines("NULL,p{1}", 15), ["15 of 75", '"NULL"', "line 61"]),
        (lines("{0},p{1}") + "nan,p1\n", ['"nan"']),
        (lines("{0},p{1}") + lines("NA,p{1}"), ['"NA"']),
        (lines("{0},{1}", 6) + "guest,1\n" * 110, ["110 of 116"]),
        ("ann,a\nbob,b\ncy,c\n" * 9 + "None,d\n" * 6, ['"None"']),
        (lines("u{0},p{1}") + "00000000-0000-0000-0000-000000000000,p2\n" * 9, ["line 61"]),
        (lines("u{0},p{1}") + lines("[object Object],p{1}", 9), ['"[object Object]"']),
        (lines("u{0},p{1}") + lines("Anonymous User,p{1}", 9), ['"Anonymous User"']),
        (lines("{0}0,p{1}") + lines("-1,p{1}", 20), ["20 of 80", '"-1"', "line 61"]),
    ],
    "odd_row": [
        ("kunde,artikel\n" + lines("u{0},p{1}"), ['"kunde"', "line 1", "header: true"]),
        ("user,item\nstring,string\n" + lines("u{0},p{1}"), ['"string"', "line 2"]),
        (lines("{0},{1}") + "Total,60\n", ['"Total"', "line 61"]),
        (lines("{3},p{1}") + "all,60\n", ['"60"', "line 61"]),
        ("17 23\n" + lines("u{0} p{1}"), ['"17"', "skip_rows"]),
        ("4 3\n0 1\n1 2\n2 3\n", ['line 1: "4 3"', "skip_rows: 1"]),
        ("% sizes\n9 9 2\n1 2 5\n1 3 1\n", ['line 2: "9 9 2"', "skip_rows: 2"]),
        ("18 24\n" + lines("{0} {1}"), ["size line"]),
        ("40 60\n" + lines("100{0} 200{1}"), ["size line"]),
        ("0,1\n" + lines("12{0},55{1}"), ['"0 1"', "pandas"]),
    ],
    "unclear_columns": [
        (lines("u{0},{3},p{1}"), ['"purchase"', "src: 0 and dst: 2"]),
        ("who,what,when,which\n" + lines("{0},{3},17000000{2:02},{1}"), ['"view"', "src: 0 and dst: 3"]),
        (lines("{3},u{0},p{1}"), ["src holds only", "src: 1 and dst: 2"]),
        (lines("u{0},2026-03-05 12:{2:02},p{1}"), ["only times", "src: 0 and dst: 2"]),
        (lines("17700000{2:02},u{0},p{1}"), ["only times", "src: 1 and dst: 2"]),
        (lines("{0} -> {1}"), ['"->"']),
        (lines("{2},u{0},p{1}"), ["only numbers the rows", "src: 1 and dst: 2"]),
        ("id,payer,payee\n" + lines("{2},u{0},u{1}"), ["only numbers the rows"]),
        ("u1\tp0 p17 p9\nu2\tp3\n", ["format: adjacency", '"p0 p17 p9"']),
        ("1,2,3\t4\n5,6\t7\n8\t9\n", ["format: paddlerec"]),
        ("1 2 3 4\n2 5 6 1\n3 1 4 6\n", ["format: adjacency"]),
        ("u1\tp1\tp2\nu2\tp3\nu3\tp1\tp4\nu4\tp9\n", ["format: adjacency"]),
        ("ann,bob,cy\nbob,cy,di\ncy,di,ann\ndi,ann,bob\n", ["format: adjacency"]),
    ],
}


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [pytest.param(name, *case, id=f"{name}-{at}") for name in STOPS for at, case in enumerate(STOPS[name])],
)
def test_a_sign_of_a_wrong_result_stops_check_and_shows_in_inspect(project, check, capsys, name, text, says):
    found = check(text)
    assert names_in(found) == [name]
    assert [words for words in [*says, "day.txt"] if words not in found.failures[0]] == []
    assert found.failures[-1].endswith(f"validation.accept: [{name}]")
    assert check(text, validation={"accept": name}).failures == []
    inspect(str(project.folder / "in"), as_json=True)
    assert json.loads(capsys.readouterr().out)["warnings"] == [found.failures[0].replace("edges.link.", "edges.file.")]


def _hashes():
    generator = random.Random(0)
    return "".join(f"{generator.getrandbits(32):08x},{generator.getrandbits(48):012x}\n" for _ in range(3000))


def _words(count):
    generator = random.Random(0)
    return "".join(",".join("".join(generator.choices("abcdefg", k=3)) for _ in "ab") + "\n" for _ in range(count))


ORDINARY = {
    "a triangle": ("1 2\n2 3\n3 1\n", {}),
    "pairs": ("1 2\n3 4\n5 6\n", {}),
    "a sorted list from 0,1": ("0,1\n1,2\n2,3\n3,4\n", {}),
    "0,1 and the node 0 again": ("0,1\n" + lines("5{0},6{1}") + "7,0\n", {}),
    "0,1 and a last separator": ("0,1,\n1,2,\n2,3,\n3,4,\n", {}),
    "0,1 said to be data": ("0,1\n" + lines("12{0},55{1}"), {"header": False}),
    "a size line said to be an edge": ("4 3\n0 1\n1 2\n2 3\n", {"skip_rows": 0}),
    "an ID that equals the count of rows": ("60,5\n" + lines("{0}0,{1}"), {}),
    "postage among product codes": (lines("1{0},2{1}") + "11,POST\n12,M\n13,85123A\n" * 3, USER_ITEM),
    "postage once, and last": (lines("1{0},2{1}") + "11,POST\n", USER_ITEM),
    "a named user, last": (lines("u{0},p{1}") + "jane@example.com,p1\n", USER_ITEM),
    "a bestseller called 0": (lines("u{0},1{1}") + lines("u{0},0"), USER_ITEM),
    "users who are numbered from the busiest down": (
        lines("0,p{1}") + lines("1,p{1}", 20) + lines("{0},p{1}"),
        USER_ITEM,
    ),
    "a busy account": (lines("u{0},p{1}") + lines("bot,p{1}"), USER_ITEM),
    "a few words in most rows": (lines("u{0},{3}", 110) + lines("u{0},{1}", 6), USER_ITEM),
    "a vocabulary": (_words(900) + "null,None\nnan,null\n7,7.0\n7.0,7\n'em',(sic\n" * 2 + _words(9), {}),
    "awkward names": ("7,7\n7,07\n7,7.0\n7,1e3\n7,NA\n7,null\n7,C#\n7,red shoe\n7,鞋\n7,07\n", USER_ITEM),
    "Namibia": ("ann,NA\nbob,DE\ncy,NA\ndi,US\ned,NA\n", {}),
    "versions": ("a,1.0\nb,2.5\nc,2\nd,2.0\ne,3.1.4\n", {}),
    "only floats": (lines("{0}.0,{1}"), USER_ITEM),
    "padded codes": (lines("{0:05},{1:03}") + "12345,96385074\n77,100\n", USER_ITEM),
    "hashes": (_hashes(), {}),
    "keys of two parts": (lines("{0}|{1}\tp{1}"), {}),
    "titles": ("00123,Up (2009)\n12345,'Til Dawn\n123456,[REC]\n", {}),
    "analytics IDs": (lines("1234567890.17000000{1},4.5.{1}"), {}),
    "ratings and times that are not read": (lines("{2}7\t{2}9\t{0}\t17000000{1:02}", 200), {}),
    "events that are not read": (lines("u{0},p{1},{3}"), {}),
    "three categories and a time": (lines("u{0},{3},17000000{2:02}"), {}),
    "three items that the header names": ("user,item,page\n" + lines("u{0},{3},p{1}"), {}),
    "a hub at the top of a sorted file": (lines("the,w{2},{2}", 1200) + _words(60).replace("\n", ",1\n"), {}),
    "ends that are set": (lines("u{0},{3},p{1}"), {"src": 0, "dst": 1}),
    "weights": ("1 2 3\n2 5 6\n", {"weight": 2}),
}


@pytest.mark.parametrize(("text", "relation"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_input_is_read_whole_and_quietly(check, caplog, text, relation):
    with caplog.at_level("INFO"):
        found = check(text, relation)
    assert (found.failures, caplog.messages) == ([], [])
    assert found.rows == text.count("\n") - text.startswith("user,")


def test_the_names_that_pandas_gives_are_skipped_above_text(check):
    found = check("0,1\n" + lines("u{0},{1}"))
    assert (found.rows, found.failures) == (60, [])


def test_integer_ids_are_advised_only_where_they_can_help(check):
    assert "id_type" not in check(lines("u{0},{1}A") + "u1,7\nu1,7.0\nu1,8A\n").failures[0]


def test_findings_do_not_depend_on_how_a_file_is_split(check, monkeypatch):
    text = lines("{2:05},{1}", 300) + lines("{2}0,{1}") + "Total,360\n"
    whole = check(text, USER_ITEM)
    monkeypatch.setattr(sources, "plan_splits", lambda *arguments: plan_splits(*arguments, split_bytes=200))
    assert check(text, USER_ITEM).failures == whole.failures
    assert names_in(whole) == ["odd_row", "two_spellings"]


def test_a_typed_file_has_findings_too(project, check):
    (project.folder / "in").mkdir()
    pq.write_table(pa.table({"id": range(20), "a": range(50, 70), "b": range(51, 71)}), project.folder / "in/edges")
    assert "numbers the rows" in check(None).failures[0]


@pytest.mark.parametrize("guest", [0, -1])
def test_guests_who_share_a_number_stop_a_file_of_integers(project, check, guest):
    (project.folder / "in").mkdir()
    users = [row + 1 if row % 5 else guest for row in range(200)]
    pq.write_table(pa.table({"user": users, "item": [row % 23 for row in range(200)]}), project.folder / "in/clicks")
    found = check(None, USER_ITEM)
    assert names_in(found) == ["placeholder_ids"]
    assert f'40 of 200 IDs are "{guest}"' in found.failures[0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (lines("u{0},p{1}", 80) + lines("NULL,p{1}", 20), "placeholder_ids"),
        (lines("u{0},p{1}", 80) + lines("0,p{1}", 20), "placeholder_ids"),
        (lines("u{0},p{1}", 80) + lines("b'v{0}',p{1}", 20), "damaged_ids"),
        (lines("u{0},{3},p{1}", 100), "unclear_columns"),
    ],
    ids=["NULL", "0", "bytes", "events"],
)
def test_a_long_window_does_not_hide_a_bad_day(project, check, text, name):
    project.write("in/2026-03-04/log.csv", lines("u{0},p{1}", 3000))
    project.write(f"in/{DATE}/log.csv", text)
    found = check(None, {"path": "in/{date}", **USER_ITEM}, window_days=2)
    assert names_in(found) == [name]
    assert f"{DATE}/log.csv" in found.failures[0]


def test_files_must_agree_on_ends_that_are_taken_by_position(project, check):
    project.write("in/more.json", '{"payee": "b", "payer": "a"}\n')
    text = '{"payer": "a", "payee": "b"}\n'
    assert names_in(check(text)) == ["unclear_columns"]
    assert check(text, {"src": "payer", "dst": "payee"}).failures == []


@pytest.mark.parametrize("section", ["nodes", "features"])
@pytest.mark.parametrize(
    ("top", "bottom", "names"),
    [
        ("artikel,farbe\n", "", ["odd_row"]),
        ("", "Grand total,23\n", ["odd_row"]),
        ("", "4.00638E+12,red\n", ["damaged_ids"]),
        ("", "POST,none\n", []),
        ("0,1\n", "", []),
    ],
)
def test_a_catalogue_has_findings_of_its_own(project, check, section, top, bottom, names):
    project.write("items.csv", top + lines("p{1},{3}", 23) + bottom)
    table = {"path": "items.csv", "id": 0, **({"slots": [1]} if section == "features" else {})}
    assert names_in(check(lines("u{0},p{1}"), USER_ITEM, **{section: {"item": table}})) == names


def test_a_day_that_drop_leaves_empty_stops_and_a_file_of_guests_does_not(project, check):
    project.write("in/2026-03-04/users.csv", lines("u{0},p{1}"))
    project.write(f"in/{DATE}/guests.csv", lines(",p{1}"))
    settings = {"window_days": 2, "validation": {"drop": "src_missing", "max_volume_change": False}}
    found = check(None, {"path": "in/{date}"}, **settings)
    assert names_in(found) == ["all_dropped"]
    assert f"{DATE}/guests.csv: none of the 60 rows" in found.failures[0]
    project.write(f"in/{DATE}/users.csv", lines("u{0},p{1}"))
    assert check(None, {"path": "in/{date}"}).failures == []


@pytest.mark.parametrize(
    ("path", "time", "items"),
    [
        ("in", f"{FAR}-02-18", 23),
        ("in", (dt.datetime.now(dt.UTC) + dt.timedelta(hours=30)).isoformat(), 24),
        ("in", "2026-07-01", 24),
        ("in/{date}", "2026-07-01", 23),
        ("in/{date}", "2026-03-06T23:00-12:00", 24),
    ],
    ids=["years ahead", "a wrong time zone", "after the data date", "months after its day", "just after its day"],
)
def test_only_rows_far_in_the_future_are_dropped(project, check, path, time, items):
    project.write(f"in/{DATE}/log.csv", lines(f"u{{0}},p{{1}},{DATE}") + lines(f"u{{0}},p99,{time}", 8))
    found = check(None, {**TIMED, "path": path})
    assert (found.nodes["item"], found.failures) == (items, [])


def test_a_small_file_from_one_wrong_clock_is_dropped(project, check):
    project.write("in/till.csv", lines(f"u{{0}},p99,{FAR}-02-18", 12))
    found = check(lines(f"u{{0}},p{{1}},{DATE}", 600), TIMED)
    assert (found.nodes["item"], found.failures) == (23, [])


def test_a_file_whose_times_are_misread_stops(project, check):
    project.write("in/good.csv", lines(f"u{{0}},p{{1}},{DATE}"))
    text = lines("u{0},q{1},20260305{2:03}")
    found = check(text, TIMED)
    assert names_in(found) == ["future_times"]
    assert "day.txt: 60 of 60 rows" in found.failures[0]
    assert "2612-01-10 on line 1" in found.failures[0]
    dropped, kept = (
        check(text, TIMED, validation=each) for each in ({"drop": "future_time"}, {"accept": "future_times"})
    )
    assert (dropped.failures, dropped.nodes["item"], kept.failures, kept.nodes["item"]) == ([], 23, [], 46)


@pytest.mark.slow
def test_a_run_stops_at_a_finding_and_counts_rows_from_the_future(project):
    log = lines(f"u{{0}},p{{1}},{DATE}") + lines(f"u{{0}},p99,{FAR}-02-18", 8) + lines(f"NULL,p{{1}},{DATE}", 9)
    project.write("log.csv", log)
    sessions = {"path": "log.csv", "user": 0, "item": 1, "time": 2}
    project.configure(edges={"click": {"path": "log.csv", **TIMED}}, sessions=sessions, models={"main": TINY})
    with pytest.raises(InputError, match=r'(?s)edges.click.src: 9 of 69 .*"NULL" \(.*log.csv line 69\).*sessions.user'):
        project.run("graph")
    run = project.run("graph", validation={"accept": "placeholder_ids"})
    stats = run.graph.stats
    assert (stats["dropped_by_reason"], stats["sessions"]["clicks"]["dropped"]) == ({"future_time": 8}, 8)
    assert ("item", "p99") not in nodes_of(run)
    assert quarantine_of(run) == []
