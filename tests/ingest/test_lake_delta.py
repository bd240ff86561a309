"""Delta tables, without Spark."""

import datetime as dt
import json
import shutil
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

from graphmill.config.files import FileOptions
from graphmill.errors import InputError
from graphmill.ingest.read import describe, list_files
from lakes import clicks, delta_actions, delta_commit, delta_delete, read, read_files

VECTORS = {"delta.enableDeletionVectors": "true"}
USERS = [f"u{number:02d}" for number in range(30)]


@pytest.fixture
def table(tmp_path):
    return tmp_path / "lake/clicks"


def library_users(table):
    return sorted(pa.table(DeltaTable(table).scan())["user"].to_pylist())


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_a_path_into_the_table_means_partitions_of_its_snapshot(table, mapping):
    settings = {"partition_by": ["region", "dt"], "configuration": {"delta.columnMapping.mode": mapping}}
    write_deltalake(table, clicks("old gone", dt.date(2026, 3, 4), region="eu"), **settings)
    for users, region in (("ann gone", "eu"), ("bob", "eu"), ("cy", "us")):
        write_deltalake(table, clicks(users, dt.date(2026, 3, 5), region=region), mode="append")
    DeltaTable(table).delete("user = 'gone'")
    if mapping == "none":
        DeltaTable(table).optimize.compact()
    everyone, today = ["ann", "bob", "cy", "old"], ["ann", "bob", "cy"]
    expected = {
        **dict.fromkeys(["", "*", "**", "**/*.parquet", "*/*/part-*.snappy.parquet", "dt=2026-03-*"], everyone),
        **dict.fromkeys(["dt=2026-03-05/", "region=*/dt=2026-03-05/*.parquet", "*/*2026-03-05"], today),
        "region=us/dt=2026-03-05": ["cy"],
        "dt=2026-03-06": [],
    }
    assert {inner: read(f"{table}/{inner}") for inner in expected} == expected
    assert read(table / "dt=2026-03-04", "user", "dt", "region") == [("old", "2026-03-04", "eu")]
    assert read(table, where={"region": "us"}) == ["cy"]
    assert read(table.parent / "*/dt=2026-03-05") == today


def test_a_file_of_the_table_is_read_only_while_the_snapshot_has_it(table):
    write_deltalake(table, clicks("ann"))
    (first,) = table.glob("*.parquet")
    assert read(first, "user", "dt") == [("ann", "2026-03-05")]
    write_deltalake(table, clicks("bob"), mode="overwrite")
    with pytest.raises(InputError, match="at version 1, which has no rows in part-"):
        list_files(str(first))


def test_a_key_that_is_no_partition_is_refused(table):
    write_deltalake(table, clicks("ann"), partition_by=["item"])
    with pytest.raises(InputError, match=r'not partitioned by "dt". It is partitioned by item.\n.*sql:'):
        read(table / "dt=2026-03-05")


def test_odd_partition_values_in_a_table_that_was_moved_to_an_odd_folder(table):
    values = ["a b/c%20:+é", None, "x"]
    when = dt.datetime(2026, 3, 5, 1, tzinfo=dt.UTC)
    rows = pa.table({"user": ["ann", "bob", "cy"], "key": values, "at": [when] * 3})
    write_deltalake(table, rows, partition_by=["key", "at"])
    moved = table.rename(table.with_name("a %41#[1]"))
    assert read(moved, "user", "key") == list(zip(["ann", "bob", "cy"], values, strict=True))
    assert read(moved, "at") == ["2026-03-05 01:00:00.000000Z"] * 3
    assert {tuple(read(folder)) for folder in moved.glob("key=*")} == {("ann",), ("bob",), ("cy",)}


def test_a_shallow_clone_reads_the_files_of_its_source(table):
    write_deltalake(table, clicks("ann", "a b"), partition_by=["dt"])
    clone = table.with_name("clone")
    write_deltalake(clone, clicks("bob"), partition_by=["dt"])
    (add,) = delta_actions(table, "add")
    delta_commit(clone, {"add": add | {"path": f"file:{table}/{add['path']}"}})
    assert read(clone, "user", "dt") == [("ann", "a b"), ("bob", "2026-03-05")]


def test_an_added_column_is_empty_in_older_files(table):
    write_deltalake(table, clicks("ann"))
    write_deltalake(table, clicks("bob", kind="buy"), mode="append", schema_mode="merge")
    assert read(table, "user", "kind") == [("ann", None), ("bob", "buy")]
    assert read(table, "kind") == [None, "buy"]


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_columns_and_fields_go_by_the_mapping(table, mapping):
    write_deltalake(table, clicks("ann", who={"id": 7}), configuration={"delta.columnMapping.mode": mapping})
    (metadata,) = delta_actions(table, "metaData")
    schema = json.loads(metadata["schemaString"])
    user, item, _, who = schema["fields"]
    user["name"], item["name"], who["type"]["fields"][0]["name"] = "item", "user", "number"
    delta_commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert read(table, "user", "item") == [("i", "ann")]
    assert read(table, "who.number") == ["7"]


@pytest.mark.parametrize("kind", ["beside", "prefixed", "inline"])
def test_a_deletion_vector_is_applied_in_every_split(table, kind):
    write_deltalake(
        table, clicks(USERS), configuration=VECTORS, writer_properties=WriterProperties(max_row_group_size=4)
    )
    before, deleted = list_files(str(table)), [3, 4, 7, 11, 18, 29]
    inline = {"storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"}
    more = {"beside": {}, "prefixed": {"prefix": "ab"}, "inline": inline | {"offset": None}}[kind]
    delta_delete(table, deleted, **more)
    kept = [user for position, user in enumerate(USERS) if position not in deleted]
    assert read(table) == read(table, split_bytes=1) == library_users(table) == kept
    assert list_files(str(table))[0].stamp != before[0].stamp
    assert read_files(before) == USERS


def test_vectors_outlive_their_setting_and_are_refused_where_the_protocol_lacks_them(table):
    write_deltalake(table, clicks("ann gone"), configuration=VECTORS)
    delta_delete(table, [1])
    delta_commit(table, {"metaData": delta_actions(table, "metaData")[0] | {"configuration": {}}})
    assert read(table) == ["ann"]
    delta_commit(table, {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}})
    with pytest.raises(InputError, match=r"log cannot be read.*deletion.vector"):
        read(table)


def test_a_damaged_or_missing_deletion_vector_is_refused(table):
    write_deltalake(table, clicks("ann gone"), configuration=VECTORS)
    vector = delta_delete(table, [1])
    data = vector.read_bytes()
    vector.write_bytes(data[:-6] + b"\0" + data[-5:])
    with pytest.raises(InputError, match=f"{vector.name}: a deletion vector is damaged"):
        read(table)
    vector.unlink()
    with pytest.raises(InputError, match=rf"{vector.name}: .*\n.*vacuumed"):
        read(table)


def test_a_checkpoint_stands_for_the_commits_before_it(table):
    write_deltalake(table, clicks("ann gone"), configuration=VECTORS)
    delta_delete(table, [1])
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, clicks("bob"), mode="append")
    (table / f"_delta_log/{0:020d}.json").unlink()
    (table / f"_delta_log/{2:020d}.checkpoint.{1:010d}.{2:010d}.parquet").write_text("the first of two parts")
    assert read(table) == ["ann", "bob"]


def test_a_checkpoint_with_sidecars(table):
    write_deltalake(table, clicks("ann"))
    DeltaTable(table).create_checkpoint()
    log, (metadata,) = table / "_delta_log", delta_actions(table, "metaData")
    adds = pq.read_table(log / f"{0:020d}.checkpoint.parquet", columns=["add"]).drop_null()
    shutil.rmtree(log)
    (log / "_sidecars").mkdir(parents=True)
    pq.write_table(adds, sidecar := log / "_sidecars/adds.parquet")
    features = {"readerFeatures": ["v2Checkpoint"], "writerFeatures": ["v2Checkpoint"]}
    actions = [
        {"checkpointMetadata": {"version": 0}},
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"metaData": metadata},
        {"sidecar": {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}},
    ]
    (log / f"{0:020d}.checkpoint.{uuid.uuid4()}.json").write_text("\n".join(map(json.dumps, actions)))
    assert read(table) == ["ann"]


def test_a_widened_column_is_read_from_older_files(table):
    write_deltalake(table, pa.table({"user": pa.array([7], pa.int32())}))
    (metadata,) = delta_actions(table, "metaData")
    features = {"readerFeatures": ["typeWidening"], "writerFeatures": ["typeWidening"]}
    delta_commit(
        table,
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"metaData": metadata | {"schemaString": metadata["schemaString"].replace("integer", "long")}},
    )
    assert read(table) == ["7"]


@pytest.mark.parametrize("feature", ["fromTheFuture", "catalogManaged"])
def test_an_unknown_reader_feature_is_refused(table, feature):
    write_deltalake(table, clicks("ann"))
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    delta_commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match=r"(?s)is a Delta table.*sql:"):
        read(table)


@pytest.mark.parametrize(("version", "content"), [(0, None), (1, None), (2, '{"add": {"pa'), (1, ""), (2, "")])
def test_a_damaged_log_is_refused(table, version, content):
    for user in ("ann", "bob", "cy"):
        write_deltalake(table, clicks(user), mode="append")
    commit = table / f"_delta_log/{version:020d}.json"
    commit.write_text(content) if content is not None else commit.unlink()
    with pytest.raises(InputError, match="is a Delta table whose log cannot be read"):
        read(table)


def test_a_log_that_ends_before_its_last_checkpoint_is_refused(table):
    write_deltalake(table, clicks("ann gone"))
    DeltaTable(table).delete("user = 'gone'")
    DeltaTable(table).create_checkpoint()
    for file in table.glob(f"_delta_log/{1:020d}.*"):
        file.unlink()
    with pytest.raises(InputError, match="_last_checkpoint names version 1"):
        read(table)


def test_tables_with_no_rows_or_no_commit_have_no_files(table):
    DeltaTable.create(table, clicks("ann").schema, partition_by=["dt"])
    pq.write_table(clicks("uncommitted"), table / "part-0.parquet")
    with pytest.raises(InputError, match=r"which has no rows\."):
        list_files(str(table))
    (table / f"_delta_log/{0:020d}.json").unlink()
    with pytest.raises(InputError, match="has no commit yet"):
        list_files(str(table))


@pytest.mark.parametrize("zone", [dt.UTC, None])
def test_a_partition_of_timestamps_goes_by_its_day(table, zone):
    for user, day, hour in (("old", 4, 23), ("ann", 5, 0), ("bob", 5, 23)):
        rows = clicks(user, dt.datetime(2026, 3, day, hour, tzinfo=zone))
        write_deltalake(table, rows, mode="append", partition_by=["dt"])
    assert read(table / "dt=2026-03-05") == ["ann", "bob"]
    assert read(table / "dt=2026-03-05 00%3A00%3A00") == ["ann"]
    assert read(table / "dt=[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]") == ["ann", "bob", "old"]
    assert read(table / "dt=2026-03-06") == []


@pytest.mark.parametrize("more", [[], ["variantShredding"], ["variantShredding-preview", "deletionVectors"]])
def test_a_variant_column_does_not_keep_the_others_from_being_read(table, more):
    stored = {"metadata": b"\x01\0\0", "value": b"\x0c\x01"}
    if more:
        stored = {"metadata": stored["metadata"], "value": b"", "typed_value": 1}
    write_deltalake(table, clicks("ann gone", payload=stored))
    (metadata,) = delta_actions(table, "metaData")
    schema = json.loads(metadata["schemaString"])
    schema["fields"][-1]["type"] = "variant"
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("variantType", *more))
    delta_commit(
        table,
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"metaData": metadata | {"schemaString": json.dumps(schema)}},
    )
    if "deletionVectors" in more:
        delta_delete(table, [1])
    assert read(table) == (["ann"] if "deletionVectors" in more else ["ann", "gone"])
    assert describe(list_files(str(table))[0], FileOptions()).sample[0][:2] == ["ann", "i"]


def test_a_file_that_was_vacuumed_since_the_listing_is_named(table):
    write_deltalake(table, clicks("ann"))
    frozen = list_files(str(table))
    write_deltalake(table, clicks("bob"), mode="overwrite")
    assert read_files(frozen) == ["ann"]
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(InputError, match=r"no longer there.\n.*vacuumed.*start a new run"):
        read_files(frozen)
