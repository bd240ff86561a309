"""Input that is not what it seems. `check` applies the rules of a run, so most cases need no Spark."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.config.edges import Relation
from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest import sources
from graphmill.ingest.read import list_files, plan_splits
from graphmill.runner.preflight.input_size import measure_input
from project import DATE, TINY, nodes_of, quarantine_of

USER_ITEM = {"src_type": "user", "dst_type": "item"}


@pytest.fixture
def surveyed(project):
    def look(text, relation=None, **settings):
        project.write("in/day.txt", text)
        project.configure(edges={"link": {"path": "in", **(relation or {})}}, **settings)
        return measure_input(load_config(project.config_file), dt.date.fromisoformat(DATE))

    return look


@pytest.mark.parametrize(
    ("text", "relation", "says"),
    [
        ("1 2 3\n4 2\n", {}, ["line 2: 4 2", "2 cells, where other rows have 3", "edges.link.format: adjacency"]),
        ("from,to\n1,a,b\n2,b,c\n", {}, ["line 2: 1,a,b", "3 cells, where the header has 2", "skip_rows: 1"]),
        ("2\n1 2\n2 3\n", {}, ["line 1: 2", "1 cell, where", "edges.link.skip_rows: 1"]),
        ('a\tb\n"c\td\ne\tf\n', {}, ['line 2: "c\\td', "edges.link.quotes: false"]),
        ('a\tb\tx\nc\t"d\te"\nf\tg\ty\n', {}, ["line 2", "edges.link.quotes: false"]),
        ("from,to\na,b\nSmith, J,c\n", {}, ["line 3", "Put quotes round a cell that holds a comma"]),
        ("a,b,1\n,b,1\na,b,-1\n", {"weight": 2}, ["validation.drop: [src_missing, weight_negative]"]),
        ("a,b,x\nc,d,y\n", {"weight": 2}, ["2 of 2 rows", "not a number"]),
        ("a,b,x\n", {"event": 2, "event_weights": {"view": 1}}, ["line 1: x", "event_weights"]),
        ("a,b,0\n", {"weight": 2}, ["no usable rows"]),
    ],
)
def test_a_bad_line_is_shown_with_the_setting_that_helps(surveyed, text, relation, says):
    message = "\n".join(surveyed(text, relation).failures)
    assert [words for words in says if words not in message] == []
    assert "separator" not in message


def test_sections_are_named_with_the_lines_to_skip(surveyed):
    text = '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n'
    assert "set edges.link.skip_rows: 4." in "\n".join(surveyed(text).failures)
    assert surveyed(text, {"skip_rows": 4}).rows == 1


def test_integer_ids_may_be_floats_with_all_their_digits(surveyed):
    found = surveyed("12001,5\n12001.0,5.000000000000000000e+00\n", id_type="int")
    assert (found.nodes, found.edges, found.failures) == ({"node": 2}, {"link": 1}, [])
    assert "lost digits" in surveyed("1,4.00638E+12\n").failures[0]


def test_check_numbers_lines_across_splits_and_keeps_to_the_allowed_share(surveyed, monkeypatch):
    monkeypatch.setattr(sources, "plan_splits", lambda *arguments: plan_splits(*arguments, split_bytes=100))
    text = "1,2\n" * 99 + "1,7\n"
    assert surveyed(text, max_id=5).failures[1].endswith("day.txt line 100: 7")
    assert surveyed(text, validation={"max_rejected_fraction": 0.01}).failures == []


@pytest.mark.parametrize("header", ["V1,V2", "_c0,_c1", "Column1,Column2", "column_0,column_1"])
def test_the_names_that_tools_give_to_unnamed_columns_are_a_header(surveyed, header):
    assert surveyed(f"{header}\nu1,p1\nu2,p2\n").rows == 2
    assert surveyed("V1,V2\nV2,V3\n").rows == 2


def test_a_frame_with_an_index_and_no_names_asks_for_the_ends(surveyed):
    with pytest.raises(InputError, match="Set src and dst"):
        surveyed(",0,1\n0,5,6\n1,6,7\n")


ENDS = [
    ("Unnamed: 0,source,target", {}, (1, 2)),
    (",src,dst", {}, (1, 2)),
    ("Target,Source", {}, (1, 0)),
    ("id,ToNodeId,FromNodeId,weight", {}, (2, 1)),
    ("head,relation,tail", {}, (0, 2)),
    ("timestamp,userId,movieId", {}, (1, 2)),
    ("sku,customer_id", USER_ITEM, (1, 0)),
    ("author,paper", {"src_type": "paper", "dst_type": "author"}, (1, 0)),
    ("ts,who,item_id", {"src": "who"}, (1, 2)),
    ("user,item,from,to", {}, (0, 1)),
    ("item,user", {}, (0, 1)),
    ("id,friend_id,ts", {}, (0, 1)),
    ("user,friend,item", {"src_type": "user", "dst_type": "user"}, (0, 1)),
    ("index,source,target", {"src": 0, "dst": 1}, (0, 1)),
    ("Unnamed: 0,payer,payee", {}, None),
    ("caller,callee,from,to", {}, None),
    ("payer,weight,payee", {}, None),
    ("session,user_id,item_id", USER_ITEM, None),
    ("index,src,source,target", {}, None),
    ("payee,payer", {"src": "payer"}, None),
]


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(("header", "settings", "positions"), ENDS, ids=[each[0] for each in ENDS])
def test_the_ends_follow_the_names_or_are_asked_for(tmp_path, format, header, settings, positions):
    path, names = tmp_path / "edges", header.split(",")
    if format == "csv":
        path.write_text(header + "\n" + ",".join("1" * len(names)))
    else:
        pq.write_table(pa.table({name: [1] for name in names}), path)
    relation = Relation(path=str(path), **settings)
    arguments = list_files(str(path))[0], relation, relation.columns
    if positions:
        assert tuple(role.position for role in plan_splits(*arguments).splits[0].roles) == positions
    else:
        with pytest.raises(InputError, match="Set src and dst"):
            plan_splits(*arguments)


def test_check_fails_where_a_run_would(project):
    project.write("edges.csv", "a,1.0\n,b\nc,1\n")
    done = project.configure().command("check", "job.yaml")
    assert done.returncode == 2
    assert "validation.drop: [src_missing]" in done.stdout
    assert "validation.accept: [two_spellings]" in done.stdout


@pytest.mark.slow
def test_a_run_drops_by_reason(project):
    project.write("in/monday.csv", "Unnamed: 0,user,item,n\n0,12001,a,1\n1,,b,1\n2,12002,b,-1\n3,12002,<i>,1\n")
    project.write("in/tuesday.csv", "user,item,n\n12001.0,c,1\n\\N,a,1\n")
    project.write("lists.txt", "12001 a b\n12003 a\n")
    project.write("clicks.csv", "user,item,time\n1,a,1\n1,b,2\n,a,3\n")
    edges = {
        "buy": {"path": "in", "weight": "n", **USER_ITEM},
        "like": {"path": "lists.txt", "format": "adjacency", **USER_ITEM},
    }
    run = project.run(
        edges=edges,
        sessions={"path": "clicks.csv", "user": "user", "item": "item", "time": "time"},
        id_type={"user": "int"},
        validation={"drop": ["src_missing", "weight_negative"]},
        models={"main": TINY},
    )
    stats = run.graph.stats
    assert sorted(each for kind, each in nodes_of(run) if kind == "user") == ["12001", "12002", "12003"]
    assert stats["rows"] == {"read": 9, "rejected": 0, "dropped": 3, "held_out": 0, "merged": 0}
    assert stats["dropped_by_reason"] == {"src_missing": 2, "weight_negative": 1}
    assert stats["sessions"]["clicks"] == {"read": 3, "rejected": 0, "dropped": 1, "held_out": 0, "kept": 2}
    assert quarantine_of(run) == []


@pytest.mark.slow
def test_a_run_stops_at_a_deleted_id_in_another_spelling(project):
    project.write("edges.csv", "12001,a\n12003.0,b\n")
    project.write("gone.txt", "12003\n")
    with pytest.raises(InputError, match=r'edges.csv line 2: "12003.0" would be published'):
        project.run(delete={"node": {"path": "gone.txt"}})
