import gzip
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.errors import InputError
from project import nodes_of, quarantine_of

pytestmark = pytest.mark.slow

LENIENT = {"max_rejected_fraction": 0.9}


def reject_reasons(run):
    return {row["line"]: (row["reason"], row["value"]) for row in quarantine_of(run)}


def test_max_id_is_inclusive_and_does_not_size_the_table(project):
    project.write("edges.csv", "0,1\n1,5\n")
    run = project.run("graph", max_id=5)
    assert run.graph.stats["nodes"] == {"node": {"count": 3, "max_id": 5}}
    assert all(check.passed for check in run.validate.output.checks)
    page = next(Path(run.validate.folder.url, run.validate.output.data_docs).parent.glob("validations/**/*.html"))
    assert "At least one row is accepted" in page.read_text()


def test_bad_ids_stop_the_run_with_file_line_and_value(project):
    path = project.write("edges.csv", "0,1\n1,5\n1,6\n-1,1\n1,x\n,1\n")
    with pytest.raises(InputError) as caught:
        project.run(max_id=5)
    message = str(caught.value)
    for line, value in ((3, "6"), (4, "-1"), (5, "x"), (6, ",1")):
        assert f"{path} line {line}: {value}\n" in message
    assert "above max_id (5)" in message
    assert "validation.max_rejected_fraction" in message
    assert not list(project.home.glob("stages/*/manifest.json"))
    assert Path(message.rpartition("Data Docs: ")[2].splitlines()[0]).is_file()
    assert pq.read_table(next(project.home.glob("stages/validate-*/*/rejected"))).num_rows == 4


def test_each_bad_row_has_its_reason_and_the_ledger_adds_up(project, on_spark):
    rows = [
        "1,2,1",
        "01,2,",
        "1,3,0",
        "1,4,-1",
        "1,5,NaN",
        "1,6,inf",
        "1,7,3d",
        "1,8.5,1",
        "1,9,1,1",
        "1,,1",
        "2,3,1e-3",
    ]
    project.write("edges.csv", "\n".join(["src,dst,weight", *rows]))
    edges = {"link": {"path": "edges.csv", "weight": "weight"}}
    run = project.run("graph", edges=edges, id_type="int", validation=LENIENT)
    assert reject_reasons(run) == {
        5: ("weight_negative", "-1"),
        6: ("weight_not_number", "NaN"),
        7: ("weight_infinite", "inf"),
        8: ("weight_not_number", "3d"),
        9: ("dst_not_integer", "8.5"),
        10: ("wrong_column_count", "1,9,1,1"),
        11: ("dst_missing", "1,"),
    }
    stats = run.graph.stats
    assert stats["rows"] == {"read": 11, "rejected": 7, "dropped": 1, "held_out": 0, "merged": 1}
    assert (stats["num_edges"], stats["dropped_by_reason"]) == (2, {"zero_weight": 1})


@pytest.mark.parametrize(("limit", "passes"), [(0.25, True), (0.24, False)])
def test_the_allowed_share_is_inclusive(project, limit, passes):
    project.write("edges.csv", "0,1\n1,2\n2,3\n3,9\n")
    run = partial(project.run, "validate", max_id=3, validation={"max_rejected_fraction": limit})
    if passes:
        assert run().validate.output.counts["link"].accepted == 3
    else:
        with pytest.raises(InputError, match="1 of 4 rows"):
            run()


@pytest.mark.parametrize("text", ["", "src,dst\n", "src,dst\n1,\n,2\n"])
def test_input_with_no_usable_row_stops_the_run(project, text):
    project.write("edges.csv", text)
    with pytest.raises(InputError, match='relation "link" has no usable rows'):
        project.run(validation={"max_rejected_fraction": 1})


def test_lines_are_numbered_across_the_splits_of_a_large_file(project, monkeypatch):
    from graphmill.ingest import sources

    monkeypatch.setattr(sources, "plan_splits", partial(sources.plan_splits, split_bytes=500))
    bad = {1, 250, 777, 1000}
    project.write("edges.csv", "".join(f"{line},{-1 if line in bad else 0}\n" for line in range(1, 1001)))
    run = project.run("validate", max_id=1000, validation=LENIENT)
    assert set(reject_reasons(run)) == bad


def test_a_window_reads_dated_folders_of_mixed_formats(project, caplog):
    project.write("it's logs/2026-03-01/old.csv", "a b,c\n9,9\n")
    project.write("it's logs/2026-03-03/x.tsv.gz", gzip.compress(b"a b\tc\n1\t2\n"))
    project.write("it's logs/2026-03-05/_SUCCESS", "")
    pq.write_table(pa.table({"a b": [2], "c": [2**62 + 1]}), project.folder / "it's logs/2026-03-05/x.parquet")
    project.write("it's logs/2026-03-06/new.csv", "a b,c\n8,8\n")
    run = project.run("graph", window_days=3, edges={"link": {"path": "it's logs/{date}/", "src": "a b", "dst": "c"}})
    assert sorted(int(each) for _, each in nodes_of(run)) == [1, 2, 2**62 + 1]
    assert run.graph.types[0].integer
    assert "no files for these days of the window: 2026-03-04" in caplog.text


def test_a_fault_found_on_an_executor_keeps_its_message(project, on_spark):
    whole = gzip.compress("".join(f"{line},{line * 7919 % 1000003}\n" for line in range(600_000)).encode())
    path = project.write("edges.csv.gz", whole[:-200])
    with pytest.raises(InputError, match=str(path)) as caught:
        project.run(edges={"link": {"path": "edges.csv.gz"}})
    assert "Traceback" not in str(caught.value)


def test_a_missing_day_names_the_path(project):
    with pytest.raises(InputError, match=r"no files at .*logs/2026-03-05"):
        project.run(edges={"link": {"path": "logs/{date}/"}})
