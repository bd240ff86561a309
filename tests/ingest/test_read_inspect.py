"""`graphmill inspect`, and the settings that its flags mirror."""

import json
import subprocess
import sys
from inspect import signature

import pyarrow as pa
import pytest
from pyarrow import parquet

from graphmill.cli.inspect import inspect
from graphmill.config.files import FileOptions
from graphmill.errors import InputError


@pytest.fixture
def clicks(tmp_path):
    path = tmp_path / "clicks.csv"
    path.write_text("Clicks\n\nuser;item;score;ts\nbroken\n" + "u1;[red];0,5;1700000000\n" * 12)
    return str(path)


def test_json_gives_rows_columns_and_a_sample(clicks, capsys):
    inspect(clicks, as_json=True, weight="score", time="3")
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["columns"]) == (13, ["user", "item", "score", "ts"])
    assert found["sample"] == [["u1", "[red]", "0.5", "2023-11-14 22:13:20Z"]] * 10
    assert (found["separator"], found["header"], found["skip_rows"]) == (";", True, 2)
    assert found["bad_rows"] == [{"line": 4, "problem": "wrong_column_count", "text": "broken"}]


def test_cells_are_shown_as_plain_text(clicks, capsys):
    inspect(clicks, header="true", skip_rows="2", separator="semicolon")
    shown = capsys.readouterr().out
    assert "13 rows, 1 bad" in shown
    assert "[red]" in shown
    assert "line 4: wrong_column_count: broken" in shown


def test_every_typed_column_can_be_shown(tmp_path, capsys):
    path = tmp_path / "part-0.parquet"
    parquet.write_table(pa.table({"id": [1], "w": [0.5], "tags": [["a"]], "key": [b"\xff"]}), path)
    inspect(str(path), as_json=True)
    assert json.loads(capsys.readouterr().out)["sample"] == [["1", "0.5", "['a']", "b'\\xff'"]]


def test_an_empty_file_has_no_rows(tmp_path, capsys):
    (tmp_path / "part-0").touch()
    inspect(str(tmp_path), as_json=True)
    assert json.loads(capsys.readouterr().out)["rows"] == 0


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv"):
        inspect(str(tmp_path / "gone.csv"))


@pytest.mark.parametrize("setting", [setting for setting in FileOptions.model_fields if setting != "where"])
def test_each_setting_has_a_flag_that_refuses_nonsense(clicks, setting):
    assert signature(inspect).parameters[setting].default == FileOptions.model_fields[setting].default
    with pytest.raises(InputError, match=f'--{setting.replace("_", "-")} cannot be "nonsense"'):
        inspect(clicks, **{setting: "nonsense"})


def test_where_needs_a_column_and_a_value(clicks):
    with pytest.raises(InputError, match='--where cannot be "nonsense"'):
        inspect(clicks, where=["nonsense"])


def test_the_reader_imports_nothing_heavy():
    code = "import sys, graphmill.ingest.read; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"airflow", "great_expectations", "pandas", "pyspark", "torch"} & set(modules)


def found_in(tmp_path, capsys, text, **flags):
    (tmp_path / "in.csv").write_text(text)
    inspect(str(tmp_path / "in.csv"), as_json=True, **flags)
    return json.loads(capsys.readouterr().out)


def test_weights_and_ends_are_judged_as_in_a_run(tmp_path, capsys):
    text = "no,who,what,w\n1,a,x,1\n2,a,x,-1\n3,a,x,heavy\n4,a,x,inf\n5,,x,2\n6,b,y,0\n"
    found = found_in(tmp_path, capsys, text, src="who", dst="what", weight="w")
    assert found["problems"] == {"weight_negative": 1, "weight_not_number": 1, "weight_infinite": 1, "src_missing": 1}
    assert found["sample"] == [["1", "a", "x", "1"], ["6", "b", "y", "0"]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("user,item\n12001.0,a\n12001,b\n", "id_type: {node: int} to join them. (two_spellings)"),
        ("1 2 3\n4 2\n", "format: adjacency"),
        ("3 2\n0 1\n1 2\n", "size line"),
        ("ts,a,b\n1,2,3\n", "Set src and dst"),
    ],
)
def test_it_warns_as_a_run_would(tmp_path, capsys, text, says):
    assert says in found_in(tmp_path, capsys, text)["warnings"][-1]


def test_a_catalogue_may_have_empty_cells(tmp_path, capsys):
    found = found_in(tmp_path, capsys, "sku,brand\na,\nb,x\n")
    assert (found["problems"], found["sample"]) == ({}, [["a", ""], ["b", "x"]])
