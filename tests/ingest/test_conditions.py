"""Conditions on the rows of a file."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from graphmill.config.lists import NodeList
from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.ingest.read.ids import plan_listed, read_listed
from graphmill.ingest.read.values import split_cells


def chosen(path, condition, **options):
    settings = NodeList(path=[str(path)], where={"x": condition}, **options)
    splits = plan_listed(list_files(str(path)), settings, {"id": "id"})
    return [int(each) for split in splits for batch in read_listed(split, False) for each in batch["id"].to_pylist()]


def text_file(tmp_path, cells):
    path = tmp_path / "a.tsv"
    path.write_text("id\tx\n" + "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells)), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("condition", "meeting", "failing"),
    [
        (True, ["True", "TRUE", "1", "1.0", "yes", " Yes", "t", "Y"], ["false", "0", "", "no", "maybe"]),
        ("no", ["False", "0", "N", "f"], ["1", "", "none"]),
        ("f", ["F"], ["false", "n", "0", "m"]),
        ("Pinewick", ["PINEWICK", "pinewick ", "\uff30inewick"], ["Pinewick 2"]),
        ("Caf\xe9 Stra\xdfe", ["cafe\u0301  STRASSE", "Caf\xe9\xa0Stra\xdfe"], ["Caf\xe9"]),
        (7, ["7", "7.0"], ["007", "70", "7.5"]),
        (["a", ""], ["A", ""], ["b"]),
        ({"not": ["fee", "postage"]}, ["goods", ""], ["Fee", "POSTAGE"]),
        ({"not": ""}, ["a"], [""]),
        (
            {"min": 5, "max": 50},
            ["5", "50.0", "+7", "1e1", "$9.99", "12 \u20ac"],
            ["4.99", "50.01", "-7", "", "N/A", "nan"],
        ),
        ({"min": 1000.5}, ["1.299,50", "1000,5"], ["1000,4", "5,99"]),
        ({"max": 5, "not": "POA"}, ["5"], ["poa", "6"]),
        (
            {"min": "2026-03-01", "max": "2026-03-02"},
            ["2026-03-01", "2026-03-02 23:59:59", "2 Mar 2026"],
            ["2026-03-03", ""],
        ),
        ({"max": "2026-03-02T12:00"}, ["02/03/2026", "28/02/2026"], ["03/03/2026"]),
    ],
    ids=str,
)
def test_a_condition_takes_values_as_people_spell_them(tmp_path, condition, meeting, failing):
    assert chosen(text_file(tmp_path, meeting + failing), condition, header=True) == list(range(len(meeting)))


def test_a_date_is_a_day_in_the_files_time_zone(tmp_path):
    path = text_file(tmp_path, ["2026-03-01T14:59:59Z", "2026-03-01T15:00:00Z", "2026-03-01 23:00"])
    assert chosen(path, {"max": "2026-03-01"}, timezone="Asia/Tokyo") == [0, 2]


@pytest.mark.parametrize(
    ("cells", "condition"),
    [
        ([4.5, 3.5, None], {"min": 4}),
        ([1.0, 0.0, float("nan")], True),
        ([True, False, None], "yes"),
        ([dt.date(2026, 3, 1), dt.date(2026, 2, 1), None], {"min": "2026-03-01"}),
        (
            [dt.datetime(2026, 3, 1, 9, tzinfo=dt.UTC), dt.datetime(2026, 2, 1, tzinfo=dt.UTC), None],
            {"min": "2026-03-01"},
        ),
        ([["a, b", "Red"], ["dark red", None], None], "red"),
        ([[38, 44], [36], []], {"min": 40}),
    ],
    ids=str,
)
def test_a_typed_column_needs_no_setting(tmp_path, cells, condition):
    pq.write_table(pa.table({"id": [0, 1, 2], "x": cells}), tmp_path / "a.parquet")
    assert chosen(tmp_path / "a.parquet", condition) == [0]


def test_a_list_in_json_needs_no_setting(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"id": 0, "x": ["gr\\u00fcn", "b"]}\n{"id": 1, "x": []}\n{"id": 2}\n')
    assert chosen(path, "GR\xdcN") == [0]


@pytest.mark.parametrize(
    "cells",
    [
        ["Sci Fi|Home, Garden", "x"],
        ["Sci Fi; Home, Garden", "x"],
        ['["Sci Fi", "Home, Garden"]', "x"],
        ["['Sci Fi', 'Home, Garden']", "[x]"],
        ['{Sci Fi,"Home, Garden"}', "{x}"],
    ],
)
def test_a_cell_with_several_values_is_split_as_it_was_written(cells):
    assert split_cells(pa.array([*cells, None])).to_pylist() == [["Sci Fi", "Home, Garden"], ["x"], None]


def test_several_values_in_a_cell_need_bags(tmp_path, project):
    path = text_file(tmp_path, ["red|wool", "red", "wool"])
    project.write("edges.csv", "src,dst\n0,1\n")
    project.configure(nodes={"node": {"path": path.name, "id": "id", "where": {"x": "red"}}})
    with pytest.raises(InputError, match=r"takes 'red\|wool' for one value.*bags"):
        project.run("validate")
    project.run("validate", validation={"accept": "unmatched_rules"})
    assert chosen(path, "red", bags=["x"]) == [0, 1]
    assert chosen(path, {"not": "red"}, bags=["x"]) == [2]


def test_a_value_that_nearly_matches_stops_the_run_until_it_is_accepted(project):
    project.write("edges.csv", "src,dst,event\na,b,view\na,c,add-to-cart\n")
    project.configure(edges={"link": {"path": "edges.csv", "where": {"event": ["view", "add_to_cart"]}}})
    with pytest.raises(InputError, match="has 'add_to_cart', and the file has 'add-to-cart'"):
        project.run("validate")
    assert project.run("validate", validation={"accept": "unmatched_rules"}).validate.output.counts["link"].read == 1


def test_a_row_that_a_range_cannot_test_is_rejected_unless_another_condition_leaves_it_out(project):
    project.write("edges.csv", "src,dst,stars,site\na,b,5,web\na,c,good,web\na,d,bad,app\na,e,2,web\n")
    project.configure(edges={"link": {"path": "edges.csv", "where": {"stars": {"min": 4}, "site": "web"}}})
    with pytest.raises(InputError, match=r"(?s)1 of 2 rows.*no number or date.*line 3: a,c,good"):
        project.run("validate")
    assert project.run("validate", validation={"drop": "bad_condition"}).validate.output.counts["link"].accepted == 1


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ({}, "give min, max or not"),
        ({"min": 5, "max": 1}, "min is above max"),
        ({"min": 5, "max": "2026-01-01"}, "both be numbers"),
        ({"min": "cheap"}, "give a number, a date"),
        ({"min": True}, "give a number, a date"),
        (1.1, "put quotes round"),
    ],
    ids=str,
)
def test_a_condition_that_makes_no_sense_is_refused(condition, said):
    with pytest.raises(ValidationError, match=said):
        NodeList(path=["a"], where={"x": condition})
