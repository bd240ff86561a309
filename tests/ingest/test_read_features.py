"""Feature cells, and the files that `recommend` is asked about."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.config.features import FeatureTable
from graphmill.config.sessions import Sessions
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits
from graphmill.ingest.read.features import read_feature
from graphmill.ingest.read.ids import read_listed
from graphmill.ingest.session_requests import read_session_requests


def read(path, **columns):
    settings, [file] = FeatureTable(path=str(path), **columns), list_files(str(path))
    [split], [column] = plan_splits(file, settings, settings.columns).splits, settings.feature_columns
    rows = [row for batch in read_listed(split, False) for row in read_feature(split, batch, column).to_pylist()]
    return {row["id"]: (row["tokens"], row["values"]) for row in rows}


@pytest.mark.parametrize(
    ("kind", "cell", "tokens", "values"),
    [
        ("slots", "Hugo Boss, Inc", ["Hugo Boss, Inc"], [1]),
        ("bags", "red|blue, men's", ["red", "blue", "men's"], [1, 1, 1]),
        ("bags", "['red', 'blue']", ["red", "blue"], [1, 1]),
        ("sparse", "3:0.5 a:b:-2e0", ["3", "a:b"], [0.5, -2]),
        ("dense", "[0.5, -1, +.25]", [""], [0.5, -1, 0.25]),
        ("dense", "7", [""], [7]),
        ("text", "STRASSE, Straße: \uff38\uff2c cafe\u0301", ["strasse", "strasse", "xl", "café"], [1] * 4),
        ("text", "iPhone手机壳", ["iphone", "手", "机", "壳", "手机", "机壳"], [1] * 6),
        ("text", "हिन्दी किताब", ["हिन्दी", "किताब"], [1] * 2),
        ("text", "แมว", ["แม", "มว", "แมว"], [1] * 3),
    ],
)
def test_a_cell_of_each_kind_and_an_empty_one(tmp_path, kind, cell, tokens, values):
    (tmp_path / "f.tsv").write_text(f"sku\tvalue\na\t\nb\t{cell}\n")
    assert read(tmp_path / "f.tsv", **{kind: "value"}) == {"b": (tokens, values)}


@pytest.mark.parametrize(("cell", "values"), [("", None), ("NaN", None), ("19,5", [19.5]), ("True", [1])])
def test_a_lone_number_as_spreadsheets_and_pandas_write_it(tmp_path, cell, values):
    (tmp_path / "f.csv").write_text(f"sku;price;brand\na;{cell};x\n")
    assert read(tmp_path / "f.csv", dense="price") == ({"a": ([""], values)} if values else {})


def test_lists_in_parquet_and_json(tmp_path):
    vectors = pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2))
    table = pa.table(
        {"id": list("abc"), "vector": vectors, "tags": [["x y", None], [], None], "price": [None, 1.5, None]}
    )
    pq.write_table(table, tmp_path / "f.parquet")
    assert read(tmp_path / "f.parquet", dense="vector") == {"a": ([""], [1, 2]), "c": ([""], [3, 4])}
    assert read(tmp_path / "f.parquet", bags="tags") == {"a": (["x y"], [1])}
    assert read(tmp_path / "f.parquet", dense="price") == {"b": ([""], [1.5])}
    (tmp_path / "f.jsonl").write_text('{"id": "a", "vector": [1, 2.5]}\n{"id": "b", "vector": null}\n')
    assert read(tmp_path / "f.jsonl", id="id", dense="vector") == {"a": ([""], [1, 2.5])}


@pytest.mark.parametrize(
    ("kind", "cell", "rule"),
    [
        ("dense", "1 x", "not a number"),
        ("dense", "1 NaN", "not a number"),
        ("dense", "1e99", "not finite"),
        ("sparse", "red", "category:weight"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, kind, cell, rule):
    (tmp_path / "f.csv").write_text(f"sku,value\na,\nb,{cell}\n")
    with pytest.raises(InputError, match=rf"f.csv line 3: '{cell}' in column value .*{rule}"):
        read(tmp_path / "f.csv", **{kind: "value"})


def asked(path, text, lines=None, integer_types=(), **settings):
    path.write_text(text)
    batches = read_session_requests(str(path), Sessions(path="-", **settings), lines, integer_types)
    return {
        name: items for ids, lists in batches for name, items in zip(ids.to_pylist(), lists.to_pylist(), strict=True)
    }


def test_a_log_by_user_gives_each_ones_latest_session_and_lines_are_told_from_it(tmp_path):
    path, columns = tmp_path / "asked", {"user": "user", "item": "item", "time": "ts"}
    log = "user,item,ts\nu,c,1700009002\nv,z,1700000000\nu,a,1700000000\nu,b,1700009001\n"
    assert asked(path, log, **columns) == {"u": ["b", "c"], "v": ["z"]}
    assert asked(path, "\ufeff1 2\r\n3,4,5\r\n", **columns) == {0: ["1", "2"], 1: ["3", "4", "5"]}
    assert asked(path, "user item\n", lines=True, **columns) == {0: ["user", "item"]}
    assert asked(path, "user~item~ts\n01~07~1\n1~x~2\n", None, ["user", "item"], separator="~", **columns) == {
        1: ["7", "x"]
    }
    with pytest.raises(InputError, match="may be a log or one session a line"):
        asked(path, "1,7,1700000000\n2,8,1700000001\n", **columns)
    with pytest.raises(InputError, match="line 2: 'u,a,soon' cannot be read as a click"):
        asked(path, "user,item,ts\nu,a,soon\n", **columns)
