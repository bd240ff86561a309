"""Tables in a run's plan, and through the commands and Spark."""

import datetime as dt
import json
import os

import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.transforms import IdentityTransform

from graphmill.config.loader import load_config
from graphmill.errors import InputError
from graphmill.ingest.labels import read_labels
from graphmill.ingest.partitions import missing_inputs
from graphmill.ingest.read.lake import delta
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of
from graphmill.store.inputs import InputFile
from graphmill.store.records import fingerprint
from graphmill.store.run import Run
from lakes import clicks, delta_delete, iceberg_delete, iceberg_files, iceberg_table, read_files
from project import DATE, nodes_of
from s3_server import BUCKET, S3Server

ENDS = {"src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}
DAILY = {"path": "clicks/dt={date}", **ENDS}
VECTORS = {"delta.enableDeletionVectors": "true"}


def append(project, users, day=DATE, table="clicks"):
    rows = clicks(users, day)
    write_deltalake(project.folder / table, rows, mode="append", partition_by=["dt"], configuration=VECTORS)
    return project.folder / table


def users_by_day(run, relation="click"):
    return [read_files(partition.files) for partition in run.plan.inputs[relation]]


def still_awaited(project):
    return missing_inputs(load_config(project.config_file), dt.date.fromisoformat(DATE))


def test_a_plain_file_is_stored_and_fingerprinted_as_in_the_release():
    file = InputFile(url="/a.csv", size=3, stamp="7")
    assert file.model_dump_json() == '{"url":"/a.csv","size":3,"stamp":"7"}'
    assert fingerprint([file]) == fingerprint(["url='/a.csv' size=3 stamp='7'"])


def test_all_days_and_inputs_have_one_snapshot(project, monkeypatch):
    append(project, "old", "2026-03-04")
    (project.folder / "alias").symlink_to(append(project, "ann"))
    load = delta.load

    def load_and_commit(root):
        snapshot = load(root)
        append(project, "late")
        return snapshot

    monkeypatch.setattr(delta, "load", load_and_commit)
    edges = {"click": DAILY, "whole": {"path": "alias", **ENDS}}
    run = project.configure(window_days=3, edges=edges, nodes={"user": {"path": "clicks", "id": "user"}}).start()
    run = Run.open(run.folder.url)
    assert users_by_day(run) == [[], ["old"], ["ann"]]
    assert users_by_day(run, "whole") == [read_files(run.plan.lists["nodes.user"])] == [["ann", "old"]]


def test_only_a_commit_that_touches_the_input_changes_the_fingerprints(project):
    table = append(project, "ann gone")
    project.configure(edges={"click": DAILY}, labels={"path": "clicks/dt={date}", "type": "user"})
    first = project.start()
    delta_delete(table, [1])
    second = project.start()
    append(project, "tomorrow", "2026-03-06")
    assert first.validate.folder != second.validate.folder
    assert fingerprint(first.plan.lists["labels"]) != fingerprint(second.plan.lists["labels"])
    assert project.start().folder == second.folder


def test_a_day_has_arrived_once_it_is_committed_and_marked(project):
    table = append(project, "old", "2026-03-04")
    project.configure(window_days=2, edges={"click": DAILY}).write(f"clicks/dt={DATE}/part-0.parquet", "not committed")
    assert still_awaited(project) == [f"{table}/dt={DATE}"]
    with pytest.raises(InputError, match=f"Delta table {table} at version 0, which has no rows in dt={DATE}"):
        project.start()
    append(project, "ann")
    assert still_awaited(project) == []
    project.configure(wait={"marker": "_SUCCESS"})
    assert still_awaited(project) == [f"{table}/dt={DATE}/_SUCCESS"]
    with pytest.raises(InputError, match="table writes no marker"):
        project.start()
    project.write(f"clicks/dt={DATE}/_SUCCESS", "")
    assert still_awaited(project) == []
    assert users_by_day(project.start()) == [[], ["ann"]]


def test_a_day_that_is_marked_after_the_snapshot_was_taken_is_left_out(project, monkeypatch):
    append(project, "half", "2026-03-04")
    append(project, "ann")
    project.write(f"clicks/dt={DATE}/_SUCCESS", "")
    load = delta.load
    monkeypatch.setattr(delta, "load", lambda root: (load(root), project.write("clicks/dt=2026-03-04/_SUCCESS", ""))[0])
    nodes = {"user": {"path": "clicks", "id": "user"}}
    project.configure(window_days=2, edges={"click": DAILY}, nodes=nodes, wait={"marker": "_SUCCESS"})
    assert users_by_day(project.start()) == [[], ["ann"]]


def test_only_a_delete_list_may_be_a_table_with_no_rows(project):
    append(project, "ann")
    DeltaTable.create(project.folder / "empty", clicks("ann").schema)
    project.configure(edges={"click": DAILY}, delete={"user": {"path": "empty", "id": "user"}})
    assert project.start().plan.lists["delete.user"] == []
    with pytest.raises(InputError, match=r"has no files at .*empty\nThat is the Delta table .* which has no rows\."):
        project.configure(edges={"click": {"path": "empty", **ENDS}}).start()


@pytest.mark.slow
def test_every_kind_of_input_is_read_from_the_snapshot_that_was_planned(project, on_spark):
    append(project, "old", "2026-03-04")
    table = append(project, "ann bob gone left")
    delta_delete(table, [2])
    delta_delete(append(project, "left bob", table="leavers"), [1])
    people = iceberg_table(project.folder / "people", clicks("ann").schema, ("dt", IdentityTransform(), "dt"))
    people.append(clicks("ann gone cy"))
    iceberg_delete(people, "positions", iceberg_files(people)[0], [1])
    project.configure(
        window_days=2,
        edges={"click": DAILY, "like": {"path": "people/data/dt={date}", **ENDS}},
        sessions={"path": "clicks/dt={date}", "session": "dt", "item": "user", "item_type": "visitor"},
        nodes={"user": {"path": "people", "id": "user"}},
        delete={"user": {"path": "leavers", "id": "user"}},
        features={"user": {"path": "people", "id": "user", "slots": ["item"]}},
        labels={"path": "people", "type": "user", "id": "user", "label": "dt"},
    )
    checked = project.command("check", project.config_file, "--date", DATE)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    shown = json.loads(project.command("inspect", f"clicks/dt={DATE}", "--json").stdout)
    assert shown["sample"] == [[user, "i", DATE] for user in ("ann", "bob", "left")]

    run = Run.open(project.start().folder.url)
    append(project, "late")
    people.delete("user = 'cy'")
    with Runner(run, spark=project.spark) as runner:
        assert all(runner.execute(step) for step in steps_of(run, "graph"))
    assert {name: each.read for name, each in run.validate.output.counts.items()} == {
        "click": 4,
        "like": 2,
        "sessions": 4,
    }
    assert sorted(each for kind, each in nodes_of(run) if kind == "user") == ["ann", "bob", "cy", "old"]
    classes, labels = read_labels(run, run.config.labels)
    assert (classes, len(labels)) == ([DATE], 2)


@pytest.mark.slow
def test_tables_on_s3(project, tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    delta_delete(append(project, "ann gone"), [1])
    append(project, "odd", "a b%20#?")
    try:
        server.start()
        for file in (project.folder / "clicks").rglob("*.*"):
            server.files.pipe_file(f"{BUCKET}/lake/{file.relative_to(project.folder)}", file.read_bytes())
        storage = {
            "s3.endpoint": server.endpoint,
            "s3.region": "us-east-1",
            "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
        }
        storage |= {"s3.access-key-id": "tester", "s3.secret-access-key": server.secret}
        likes = iceberg_table(f"s3a://{BUCKET}/lake/likes", clicks("bob").schema, storage=storage)
        likes.append(clicks("bob gone"))
        likes.delete("user = 'gone'")
        paths = {"click": "lake/clicks/dt={date}", "like": "lake/likes", "all": "lake", "glob": "lake/*/*/*.parquet"}
        edges = {name: {"path": f"s3://{BUCKET}/{path}", **ENDS} for name, path in paths.items()}
        project.configure(edges=edges, spark={"master": "local[2]"})
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "FSSPEC_"))}
        line = "run", project.config_file, "--date", DATE, "--until", "validate"
        done = project.command(*line, env=environment | server.environment)
    finally:
        server.kill()
    assert done.returncode == 0, done.stdout + done.stderr
    (folder,) = (project.home / "runs" / DATE).iterdir()
    counts = Run.open(str(folder)).validate.output.counts
    assert {name: each.read for name, each in counts.items()} == {"click": 1, "like": 1, "all": 3, "glob": 3}
