"""Weights, times, JSON Lines, Parquet and ORC."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import count_lines, list_files, plan_splits, read_split

NOON = int(datetime(2026, 3, 25, 12, tzinfo=UTC).timestamp()) * 10**6
HOUR = 3600 * 10**6


def plan(path, columns, split_bytes=1 << 20, **options):
    return plan_splits(list_files(str(path))[0], FileOptions(**options), columns, split_bytes)


def read(*args, **options):
    batches, lines_before = [], 0
    for split in plan(*args, **options).splits:
        batches += read_split(split, lines_before)
        lines_before += count_lines(split)
    return pa.Table.from_batches(batches).to_pydict()


@pytest.fixture
def column(tmp_path):
    def read_column(role, cells, **options):
        path = tmp_path / "log.tsv"
        path.write_text("".join(f"1\t{cell}\n" for cell in cells), encoding="utf-8")
        return read(path, {role: 1}, **options)

    return read_column


@pytest.mark.parametrize(
    ("cells", "decimal", "weights"),
    [
        (["0,5", "2", "-1,25e3", ""], "auto", ["0.5", "2", "-1.25e3", None]),
        (["0,5", "1,234", "1.234,5", "1 000"], "auto", ["0.5", "1.234", "1234.5", "1000"]),
        (["0.5", "1,234", "1.234"], "auto", ["0.5", "1234", "1.234"]),
        (["0.5", "0,5"], "auto", ["0.5", "0.5"]),
        (["1", "NaN", "inf", "heavy", "1,2,3"], "auto", ["1", "NaN", "inf", "heavy", "1,2,3"]),
        (["1,234", "1.234"], ",", ["1.234", "1234"]),
        (["1,234", "0,5"], ".", ["1234", "0,5"]),
    ],
)
def test_weights(column, cells, decimal, weights):
    assert column("weight", cells, decimal=decimal)["weight"] == weights


def test_an_ambiguous_weight_asks_for_the_decimal_mark(column):
    with pytest.raises(InputError, match=r'(?s)line 2.*"1,234".*decimal'):
        column("weight", ["7", "1,234"])


SPELLINGS = [
    "2026-03-25T12:00:00Z",
    "2026-03-25 12:00",
    "2026-03-25 12",
    "2026-03-25T13+01",
    "2026/3/25 12 PM",
    "2026-03-25T20:00:00+08:00",
    "2026-03-25T07:00:00.000-0500",
    "2026-03-25T12:00:00.000000000Z",
    "2026-03-25 12:00:00 UTC",
    "2026/3/25 12:00:00",
    "25.03.2026 12:00",
    "25/03/2026 12:00",
    "3/25/26 12:00 PM",
    "March 25, 2026 12:00",
    "25/Mar/2026:13:00:00 +0100",
    "Wed, 25 Mar 2026 12:00:00 GMT",
    f"{NOON // 10**6}.0",
    *(str(NOON * 1000 // scale) for scale in (10**9, 10**6, 10**3, 1)),
]


@pytest.mark.parametrize("cells", [SPELLINGS, *([cell] for cell in SPELLINGS), ["20260325120000"]], ids=str)
def test_one_instant_in_many_spellings(column, cells):
    assert column("time", cells)["time"] == [NOON] * len(cells)


def test_a_bad_time_costs_only_its_row(column):
    found = column("time", ["2026-03-25 12:00", "2026-02-30", "soon", "", "9" * 19, "-1.5"])
    assert found["time"] == [NOON, None, None, None, None, -1_500_000]
    assert found["problem"] == [None, *["bad_time"] * 4, None]
    assert found["text"][2] == "1\tsoon"


def test_the_time_zone_applies_only_to_times_without_one(column):
    cells = ["2026-03-25 20:00", "25.03.2026 20:00", "2026-03-25T12:00Z", NOON]
    assert column("time", cells, timezone="Asia/Shanghai")["time"] == [NOON] * 4


def test_an_ambiguous_date_offers_formats_that_work(column):
    with pytest.raises(InputError, match=r'(?s)line 1: "03/04/2026 12:00".*"%d/%m/%Y %H:%M" or "%m/%d'):
        column("time", ["03/04/2026 12:00"])
    april = NOON + 9 * 24 * HOUR
    assert column("time", ["03/04/2026 12:00"], time_format="%d/%m/%Y %H:%M")["time"] == [april]
    assert column("time", ["03/04/2026 12:00", "25/03/2026 12:00"])["time"] == [april, NOON]


def test_the_epoch_unit_can_be_set(column):
    assert column("time", ["1500"], time_format="milliseconds")["time"] == [1_500_000]


def test_json_lines_keep_numbers_exact(tmp_path):
    path = tmp_path / "log.json"
    lines = [
        '{"User": 18446744073709551615, "item": "07", "w": 1e3}',
        "",
        '{"item": 9007199254740993, "User": null, "more": {"x": 1}}',
        '{"User": 1, "item":',
        '{"User": [1], "item": 2}',
        '{"User": "\\ud800", "item": 2}',
    ]
    path.write_text("\n".join(lines))
    columns = {"src": "user", "dst": "item", "weight": "w"}
    found = read(path, columns, split_bytes=30)
    assert found["line"] == [1, 3, 4, 5, 6]
    assert found["problem"] == [None, None, "bad_json", "bad_json", "bad_json"]
    assert found["src"][:2] == ["18446744073709551615", None]
    assert found["dst"][:2] == ["07", "9007199254740993"]
    assert found["weight"][:2] == ["1e3", None]
    assert plan(path, columns).integer_roles == set()
    with pytest.raises(InputError, match="lists or objects"):
        plan(path, {"src": "more"})


def test_json_arrays_are_rows(tmp_path):
    path = tmp_path / "pairs"
    path.write_text('[1, "a"]\n[2]\n')
    found = read(path, {"src": 0, "dst": 1})
    assert (found["src"][0], found["dst"][0], found["problem"]) == ("1", "a", [None, "wrong_column_count"])


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_typed_files_split_by_groups(tmp_path, format):
    path = tmp_path / "part-0"
    ids = range(2**62, 2**62 + 5000)
    table = pa.table({"item": [f"i{id}" for id in ids], "user": ids})
    if format == "parquet":
        parquet.write_table(table, path, row_group_size=1000)
    else:
        orc.write_table(table, path, stripe_size=1024, batch_size=1000)
    columns = {"src": "USER", "dst": 0}
    found = read(path, columns, split_bytes=1)
    assert len(plan(path, columns, split_bytes=1).splits) == 5
    assert plan(path, columns).integer_roles == {"src"}
    assert found["line"] == list(range(1, 5001))
    assert (found["src"], found["dst"]) == (list(map(str, ids)), table["item"].to_pylist())

    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"part-0.*truncated"):
        plan(path, columns)


@pytest.mark.parametrize(
    ("role", "values", "expected"),
    [
        ("src", pa.array([2**64 - 1, None], pa.uint64()), ["18446744073709551615", None]),
        ("src", pa.array([Decimal(10**30)]), [str(10**30)]),
        ("src", pa.array([" a", ""]).dictionary_encode(), ["a", None]),
        ("src", pa.array([b"a"]), ["a"]),
        ("src", pa.array([UUID(int=255).bytes, None], pa.uuid()), ["00000000-0000-0000-0000-0000000000ff", None]),
        ("src", pa.array(["7"], pa.json_()), ["7"]),
        ("src", pa.array([" a", None], pa.string_view()), ["a", None]),
        ("src", pa.array([b"a"], pa.binary_view()), ["a"]),
        ("src", pa.array([b"ab"], pa.binary(2)), ["ab"]),
        ("src", pa.array(["a"], pa.large_string()), ["a"]),
        ("src", pa.nulls(1), [None]),
        ("weight", pa.array([0.1, float("nan"), 1e308]), ["0.1", "nan", "1e+308"]),
        ("time", pa.array([NOON * 1000 + 1], pa.timestamp("ns", "Asia/Tokyo")), [NOON]),
        ("time", pa.array([date(2026, 3, 25)]), [NOON - 12 * HOUR]),
        ("time", pa.array([NOON / 10**6 + 0.5, None]), [NOON + 500_000, None]),
        ("time", pa.array([20260325]), [NOON - 12 * HOUR]),
    ],
)
def test_typed_columns(tmp_path, role, values, expected):
    path = tmp_path / "part-0.parquet"
    parquet.write_table(pa.table({"x": values}), path)
    assert read(path, {role: "x"})[role] == expected
    assert "src" not in plan(path, {role: "x"}).integer_roles


def test_spark_timestamps_are_instants(tmp_path):
    path = tmp_path / "part-0.parquet"
    table = pa.table({"ts": pa.array([NOON], pa.timestamp("us"))})
    parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path, {"time": "ts"}, timezone="Asia/Tokyo")["time"] == [NOON]


@pytest.mark.parametrize("values", [[1.0], [[1]], [b"\xff"]])
def test_a_column_that_cannot_hold_ids_is_refused(tmp_path, values):
    path = tmp_path / "part-0.parquet"
    parquet.write_table(pa.table({"x": values}), path)
    with pytest.raises(InputError, match=r"(?s)part-0.parquet.*Store"):
        read(path, {"src": "x"})


def test_an_empty_typed_file_has_no_splits(tmp_path):
    path = tmp_path / "part-0.parquet"
    parquet.write_table(pa.table({"x": pa.array([], pa.int64())}), path)
    assert plan(path, {"src": "x"}).splits == []


def test_folders_give_columns(tmp_path):
    path = tmp_path / "dt=2026-03-25" / "Event=add%20to%20cart" / "part-0"
    path.parent.mkdir(parents=True)
    path.write_text("1\t2\n")
    found = read(tmp_path, {"src": 0, "event": "event", "time": "dt"})
    assert (found["src"], found["event"], found["time"]) == (["1"], ["add to cart"], [NOON - 12 * HOUR])


@pytest.mark.parametrize("format", ["jsonl", "parquet", "orc"])
def test_dots_lead_to_nested_keys(tmp_path, format):
    path = tmp_path / "part-0"
    rows = [{"user": {"id": 7, "home": {"zip": "01"}}, "a.b": "x"}, {"user": None, "a.b": "y"}]
    if format == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        {"parquet": parquet, "orc": orc}[format].write_table(pa.Table.from_pylist(rows), path)
    found = read(path, {"src": "user.id", "dst": 1, "event": "user.home.zip"})
    assert (found["src"], found["dst"], found["event"]) == (["7", None], ["x", "y"], ["01", None])
    with pytest.raises(InputError, match=r"Name one of its fields: user\.id"):
        plan(path, {"src": "user"})
