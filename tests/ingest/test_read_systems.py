"""`where`, and the files of Euler, Graph4Rec and PaddleRec."""

import gzip
import json
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from graphmill.cli.main import app
from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import count_lines, euler, list_files, plan_splits, read_split

EDGE = {"src": 0, "dst": 1}
TYPED_EDGE = {"src": "src", "dst": "dst", "kind": "type", "weight": "weight"}
BIG = 2**64 - 1
ARCS = [("1", "2", "0", "2"), ("1", str(BIG), "1", "0.5"), (str(BIG), "1", "0", "1.0")]
EULER_1 = "".join(
    json.dumps({"node_id": node, "node_type": kind, "neighbor": neighbor, "float_feature": {"0": [1.5]}, "edge": []})
    + "\n"
    for node, kind, neighbor in [(1, 0, {"0": {"2": 2}, "1": {BIG: 0.5}}), (2, 1, {"0": {}}), (BIG, 1, {"0": {1: 1.0}})]
)
EULER_2 = {
    "nodes": [{"id": node, "type": kind, "features": [{"type": "dense"}]} for node, kind in [(1, 0), (2, 1), (BIG, 1)]],
    "edges": [dict(zip(("src", "dst", "type", "weight"), map(json.loads, arc), strict=True)) for arc in ARCS],
}
GRAPHS = {
    "1.x": EULER_1,
    "1.x gzip": gzip.compress(EULER_1.encode()),
    "2.x": json.dumps(EULER_2, indent=2),
    "2.x on one line, with a mark": "\ufeff" + json.dumps(EULER_2),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, columns=EDGE, name="input", split_bytes=1 << 20, **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows, lines_before = [], 0
        for split in plan_splits(list_files(str(path))[0], FileOptions(**options), columns, split_bytes).splits:
            rows += [row for batch in read_split(split, lines_before) for row in batch.to_pylist()]
            lines_before += count_lines(split)
        return [f"{row['line']}: {row['problem']}" if row["problem"] else tuple(row.values())[1:-2] for row in rows]

    return write_and_read


LOG = "who,what,event,app\na,1,buy,x\nb,2,view,x\nc,3,buy,y\nbroken\nd,4,,x\n"


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"event": "buy"}, [("a", "1"), ("c", "3"), "5: wrong_column_count"]),
        ({2: ["buy", "view"], "APP": "x"}, [("a", "1"), ("b", "2"), "5: wrong_column_count"]),
        ({"event": ""}, ["5: wrong_column_count", ("d", "4")]),
    ],
)
@pytest.mark.parametrize("split_bytes", [9, 1 << 20])
def test_where_keeps_matching_and_malformed_rows(read, where, rows, split_bytes):
    assert read(LOG, where=where, split_bytes=split_bytes) == rows


def test_where_does_not_judge_the_values_of_other_rows(read):
    content = "a,b,buy,2026-03-05\nc,d,view,never\n"
    assert [row[:2] for row in read(content, EDGE | {"time": 3}, where={2: "buy"})] == [("a", "b")]


def test_where_on_typed_columns_and_folders(read):
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.table({"a": [1, 2, 3], "b": [4, 5, 6], "kind": [0, 1, 1], "ok": [True, True, None]}), buffer)
    assert read(buffer.getvalue().to_pybytes(), where={"kind": 1, "ok": True}) == [("2", "5")]
    assert read("1,2\n3,4\n5\n", name="event=view/part", where={"event": "buy"}) == []
    assert read("1,2\n", name="event=buy/part", where={"event": "buy"}) == [("1", "2")]


def test_where_survives_freezing_and_names_its_mistakes(read):
    options = FileOptions(where={0: 7})
    assert FileOptions.model_validate_json(options.model_dump_json()).where_columns == {"where.0": 0}
    with pytest.raises(InputError, match='Did you mean "event"'):
        read(LOG, where={"evnt": "buy"})
    with pytest.raises(ValidationError, match="put quotes"):
        FileOptions(where={"version": 1.10})


@pytest.mark.parametrize("graph", GRAPHS)
def test_euler_graphs_give_edges_and_nodes(read, graph):
    assert read(GRAPHS[graph], TYPED_EDGE, split_bytes=50) == ARCS
    assert read(GRAPHS[graph], format="euler_edges", where={"type": 1}) == [("1", str(BIG))]
    assert read(GRAPHS[graph], {"id": 0}) == [("1",), ("2",), (str(BIG),)]
    assert read(GRAPHS[graph], {"id": 0}, format="euler_nodes", where={"type": 0}) == [("1",)]


@pytest.mark.parametrize(
    "line",
    ['{"node_id": 4', '{"node_id": 4}', '{"node_id": 4, "neighbor": {"0": [5]}}', '{"neighbor": {"0": {"5": 1}}}'],
)
def test_a_malformed_euler_line_surfaces(read, line):
    assert read(EULER_1 + line, where={"type": 1}) == [("1", str(BIG)), "4: bad_json"]


def test_eulers_meta_file_holds_no_rows(read):
    assert read(json.dumps({"node_type_num": 2, "edge_type_num": 2}, indent=1), format="euler_edges") == []


def test_faults_of_an_euler_document(read, monkeypatch):
    edges = [{"src": 1, "dst": 2, "type": "buy"}, {"src": 1, "type": 0}, 7]
    assert read(json.dumps({"edges": edges}), TYPED_EDGE) == [("1", "2", "buy", None), "2: bad_json", "3: bad_json"]
    with pytest.raises(InputError, match="not one whole JSON object"):
        read(GRAPHS["2.x"][:-9])
    with pytest.raises(InputError, match='has no list "edges"'):
        read(json.dumps({"nodes": EULER_2["nodes"], "links": []}))
    monkeypatch.setattr(euler, "MAX_DOCUMENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(gzip.compress(GRAPHS["2.x"].encode() + b" " * (1 << 20)))


def test_graph4rec_node_types_with_and_without_slots(read):
    users = "".join(f"u\t{id}\ts 1:583,2:697\n" for id in range(2000))
    assert read(users + "i\t7\ts 3:1\n", {"id": 1}, where={0: "i"}) == [("7",)]
    ragged = users + "i\t7\r\ni\t8\ts 3:1\ts 4:2\ni\n"
    rows = read(ragged, {"id": "id"}, format="graph4rec_nodes", where={"type": "i"})
    assert rows == [("7",), ("8",), "2003: wrong_column_count"]


def test_paddlerec_examples_give_each_consecutive_click_once(read, tmp_path):
    sessions = [["2", "3", "4", "4"], ["5", "6"], ["2", "3", "12", "2", "3"]]
    lines = [f"{','.join(each[:end])}\t{each[end]}\n" for each in sessions for end in range(len(each) - 1, 0, -1)]
    edges = read("".join(lines), format="paddlerec")
    assert Counter(edges) == Counter(pair for each in sessions for pair in pairwise(each))
    assert "format: paddlerec" in CliRunner().invoke(app, ["inspect", str(tmp_path / "input")]).stdout


def test_what_is_not_a_paddlerec_example(read):
    assert read("1,2\t3\n1,2\n1,\t3\n", format="paddlerec")[1:] == ["2: wrong_column_count", "3: wrong_column_count"]


def test_inspect_detects_euler_and_takes_where(tmp_path):
    (tmp_path / "graph.json").write_text(EULER_1)
    shown = CliRunner().invoke(app, ["inspect", str(tmp_path / "graph.json"), "--json", "--where", "type=0"])
    found = json.loads(shown.stdout)
    assert (found["format"], found["euler"], found["rows"]) == ("euler_edges", "1.x", 2)
    assert found["sample"] == [list(ARCS[0]), list(ARCS[2])]
