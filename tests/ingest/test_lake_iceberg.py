"""Iceberg tables, without Spark."""

import datetime as dt
import gzip
import json
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import orc
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.transforms import DayTransform, HourTransform, IdentityTransform, MonthTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType

from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store.location import Location
from lakes import clicks, iceberg_delete, iceberg_files, iceberg_table, read, read_files

SCHEMA = clicks("ann").schema
BY_DAY = ("dt", IdentityTransform(), "dt")
NEWEST = "metadata/*.metadata.json"
USERS = [f"u{number:02d}" for number in range(30)]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "lake/clicks"


def at(day, hour=12):
    return dt.datetime(2026, 3, day, hour, tzinfo=dt.UTC)


def metadata_files(root):
    return sorted((root / "metadata").glob("*.metadata.json"))


@pytest.mark.parametrize(
    "properties", [{}, {"format-version": "1"}, {"write.object-storage.enabled": "true"}], ids=["2", "1", "hashed"]
)
def test_a_path_into_the_table_means_partitions_of_its_snapshot(root, properties):
    table = iceberg_table(f"file://{root}", SCHEMA, BY_DAY, properties=properties)
    table.append(clicks("old gone", "2026-03-04"))
    table.append(clicks("ann gone bob"))
    table.delete("user = 'gone'")
    everyone, today = ["ann", "bob", "old"], ["ann", "bob"]
    expected = {
        **dict.fromkeys(["", "data", "data/*/*.parquet", "**/*.parquet"], everyone),
        **dict.fromkeys(["dt=2026-03-05", "data/dt=2026-03-05/", "*/dt=2026-03-05/*.parquet"], today),
        "dt=2026-03-06": [],
    }
    assert {inner: read(f"{root}/{inner}") for inner in expected} == expected
    assert read(root.parent) == read(root.parent / "*/data") == ["ann", "bob", "old"]


@pytest.mark.parametrize(
    ("transform", "inner"), [(DayTransform(), "key=2026-03-05"), (HourTransform(), "key=2026-03-05-*")]
)
def test_time_transforms(root, transform, inner):
    table = iceberg_table(root, clicks("ann", ts=at(5)).schema, ("ts", transform, "key"))
    for user, time in (("old", at(4, 23)), ("ann", at(5, 0)), ("bob", at(5, 23))):
        table.append(clicks(user, ts=time))
    assert read(root / inner) == ["ann", "bob"]


def test_files_of_an_earlier_partitioning_go_by_their_statistics(root):
    table = iceberg_table(root, clicks("ann", ts=at(5)).schema, ("ts", MonthTransform(), "ts_month"))
    table.append(pa.concat_tables([clicks("first", ts=at(1)), clicks("third", ts=at(3))]))
    table.append(clicks("ann", ts=at(5)))
    with table.update_spec() as spec:
        spec.remove_field("ts_month").add_field("ts", DayTransform(), "ts_day")
    table.append(clicks("bob", ts=at(5)))
    assert read(root / "ts_day=2026-03-05") == ["ann", "bob"]
    assert read(root / "ts_day=2026-03-04") == []
    assert len(read(root)) == 4
    with pytest.raises(InputError, match=r"another partitioning.*ts_day=2026-03-03.*\n.*rewrite_data_files"):
        read(root / "ts_day=2026-03-03")


def test_columns_go_by_field_id(root):
    rows = clicks("ann", kind="old").append_column("number", pa.array([7], pa.int32()))
    table = iceberg_table(root, rows.schema)
    table.append(rows)
    with table.update_schema() as schema:
        schema.rename_column("user", "customer").delete_column("kind").update_column("number", LongType())
    with table.update_schema() as schema:
        schema.add_column("kind", StringType()).add_column("user", StringType())
    assert read(root, "customer", "user", "kind", "number") == [("ann", None, None, "7")]


def test_version_3_gives_older_files_the_initial_default(root):
    iceberg_table(root, SCHEMA).append(clicks("ann"))
    metadata = json.loads(metadata_files(root)[-1].read_text()) | {"format-version": 3, "next-row-id": 1}
    added = {"id": 4, "name": "kind", "type": "string", "required": False, "initial-default": "view"}
    metadata["schemas"][0]["fields"].append(added)
    metadata_files(root)[-1].write_text(json.dumps(metadata))
    assert read(root, "user", "kind") == [("ann", "view")]


def test_orc_files_go_by_field_id_and_avro_files_are_refused(root, tmp_path):
    table = iceberg_table(root, SCHEMA)
    orc.write_table(
        pa.table([["ann"]], schema=pa.schema([pa.field("old", pa.string(), metadata={"iceberg.id": "1"})])),
        tmp_path / "a.ORC",
    )

    def add(format):
        fields = {"file_path": f"{tmp_path}/a.{format}", "record_count": 1, "file_size_in_bytes": 1}
        file = DataFile.from_args(content=0, file_format=FileFormat[format], partition=Record(), **fields)
        file.spec_id = 0
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)

    add("ORC")
    assert read(root, "user", "item") == [("ann", None)]
    add("AVRO")
    with pytest.raises(InputError, match=r"a.AVRO is Avro.*\n.*rewrite_data_files"):
        read(root)


def test_uuids_are_text(root):
    user = uuid.uuid4()
    rows = pa.table({"user": pa.array([user.bytes, None], pa.uuid())})
    iceberg_table(root, rows.schema).append(rows)
    assert set(read(root)) == {str(user), None}


def test_files_that_were_added_from_elsewhere_go_by_the_name_mapping(root, tmp_path):
    pq.write_table(clicks("ann"), tmp_path / "outside.parquet")
    table = iceberg_table(root, SCHEMA, BY_DAY)
    table.add_files([f"file://{tmp_path}/outside.parquet"])
    with table.update_schema() as schema:
        schema.rename_column("user", "customer")
    pq.write_table(clicks("ann").drop_columns("dt"), tmp_path / "outside.parquet")  # as Hive would have written it
    assert read(root / "dt=2026-03-05", "customer", "dt") == [("ann", "2026-03-05")]


def test_a_copy_reads_its_own_files_and_deletes(root):
    table = iceberg_table(root, SCHEMA, BY_DAY)
    table.append(clicks("ann gone", "a b/c%20"))
    iceberg_delete(table, "positions", iceberg_files(table)[0], [1])
    copy = shutil.copytree(root, root.with_name("copy"))
    assert all(file.url.startswith(f"{copy}/") for file in list_files(str(copy)))
    shutil.rmtree(root)
    assert read(copy) == read(next((copy / "data").iterdir())) == ["ann"]


@pytest.mark.parametrize("kind", ["positions", "vector"])
def test_row_deletes_are_applied_in_every_split(root, kind):
    table = iceberg_table(root, SCHEMA, BY_DAY, properties={"write.parquet.row-group-limit": "4"})
    table.append(clicks(USERS))
    (target,) = iceberg_files(table)
    table.append(clicks("ann"))
    before, deleted = list_files(str(root)), [0, 3, 4, 18, 29]
    file = iceberg_delete(table, kind, target, deleted)
    kept = ["ann", *(user for position, user in enumerate(USERS) if position not in deleted)]
    assert read(root) == read(root, split_bytes=1) == sorted(table.scan().to_arrow()["user"].to_pylist()) == kept
    assert {each.stamp for each in list_files(str(root))} != {each.stamp for each in before}
    assert len(read_files(before)) == 31
    file.unlink()
    with pytest.raises(InputError, match=rf"{file.name}: .*\n.*expired"):
        read(root)


def test_equality_deletes_are_refused_where_they_apply(root):
    table = iceberg_table(root, SCHEMA, BY_DAY)
    table.append(pa.concat_tables([clicks("ann gone", "2026-03-04"), clicks("bob")]))
    iceberg_delete(table, "equality", iceberg_files(table)[0])
    assert read(root / "dt=2026-03-05") == ["bob"]
    for path in (root, root / "dt=2026-03-04"):
        with pytest.raises(InputError, match=r"has equality deletes.*\n.*rewrite_data_files"):
            read(path)


def test_branches_and_snapshots_that_were_rolled_back_are_not_read(root):
    table = iceberg_table(root, SCHEMA)
    assert read(root) == []
    table.append(clicks("ann"))
    good = table.current_snapshot().snapshot_id
    table.append(clicks("mistake"))
    table.manage_snapshots().rollback_to_snapshot(good).create_branch(good, "audit").commit()
    table.append(clicks("staged"), branch="audit")
    assert read(root) == ["ann"]


@pytest.fixture
def commits(root):
    """The metadata files of a table that had no rows, then ann, and then bob too. It has no hint."""
    table = iceberg_table(root, SCHEMA)
    table.append(clicks("ann"))
    table.append(clicks("bob"))
    (root / "metadata/version-hint.text").unlink()
    return metadata_files(root)


def test_without_a_catalog_the_highest_version_is_current_unless_the_hint_is_ahead(root, commits):
    commits[0].rename(root / "metadata/v8.metadata.json")
    commits[1].rename(root / "metadata/v9.metadata.json")
    (root / "metadata/v10.gz.metadata.json").write_bytes(gzip.compress(commits[2].read_bytes()))
    commits[2].rename(root / f"metadata/11111111{str(uuid.uuid4())[8:]}.metadata.json")  # a draft
    assert read(root) == ["ann", "bob"]
    (root / "metadata/version-hint.text").write_text("9\n")
    assert read(root) == ["ann", "bob"]
    (root / "metadata/version-hint.text").write_text("11")
    with pytest.raises(InputError, match=r"says '11', which fits 0 .*\n.*lost"):
        read(root)


def test_rival_metadata_files_are_refused_until_one_is_named(root, commits):
    assert read(root / NEWEST) == ["ann", "bob"]
    rival = Path(shutil.copy(commits[1], root / f"metadata/00002-{uuid.uuid4()}.metadata.json"))
    with pytest.raises(InputError, match=r"only its catalog knows.*\n.*iceberg://"):
        read(root / NEWEST)
    assert (read(rival), read(commits[2])) == (["ann"], ["ann", "bob"])
    hint = root / "metadata/version-hint.text"
    hint.write_text(commits[1].name.removesuffix(".metadata.json"))
    assert read(root) == ["ann"]
    hint.write_text("2")
    with pytest.raises(InputError, match="says '2', which fits 2 of the metadata files"):
        read(root)


def test_a_hint_that_a_later_commit_has_certainly_passed_is_refused(root, commits):
    (root / "metadata/version-hint.text").write_text(commits[0].name)
    with pytest.raises(InputError, match=rf"is out of date: .*{commits[2].name}.\n.*iceberg://"):
        read(root)


@pytest.mark.usefixtures("commits")
def test_a_table_that_was_made_again_in_the_same_folder_is_refused(root):
    iceberg_table(root, SCHEMA).append(clicks("new"))
    with pytest.raises(InputError, match="only its catalog knows"):
        read(root / NEWEST)


@pytest.mark.usefixtures("commits")
@pytest.mark.parametrize("files", ["00002-*.json", "*-m0.avro", "snap-*.avro"])
@pytest.mark.parametrize("keep", ["nothing", "half", "most"])
def test_metadata_that_is_cut_short_is_refused(root, files, keep):
    for file in (root / "metadata").glob(files):
        data = file.read_bytes()
        file.write_bytes(data[: {"nothing": 0, "half": len(data) // 2, "most": -20}[keep]])
    with pytest.raises(InputError, match="is an Iceberg table whose metadata cannot be read"):
        read(root / NEWEST)


def test_an_unknown_format_version_is_refused(root, commits):
    commits[2].write_text(json.dumps(json.loads(commits[2].read_text()) | {"format-version": 9}))
    with pytest.raises(InputError, match=r"cannot be read: .*9"):
        read(root / NEWEST)


@pytest.mark.parametrize("folder", ["elsewhere/metadata", "elsewhere/clicks", "lake/clicks/meta"])
@pytest.mark.parametrize("data", ["lake/clicks/data", "files"])
def test_a_metadata_file_names_its_table_wherever_it_is(root, tmp_path, folder, data):
    places = {"write.metadata.path": f"file://{tmp_path}/{folder}", "write.data.path": f"{tmp_path}/{data}"}
    table = iceberg_table(root, SCHEMA, BY_DAY, properties=places)
    table.append(pa.concat_tables([clicks("old", "2026-03-04"), clicks("ann gone")]))
    table.delete("user = 'gone'")
    assert read(table.metadata_location) == read(tmp_path / folder / "*.metadata.json") == ["ann", "old"]
    assert read(f"{table.metadata_location}/dt=2026-03-05") == ["ann"]
    pinned = tmp_path / "pinned.metadata.json.gz"
    pinned.write_bytes(gzip.compress(Path(table.metadata_location.removeprefix("file://")).read_bytes()))
    assert read(pinned) == ["ann", "old"]
    for path in (tmp_path / data, tmp_path / data / "dt=2026-03-05", (tmp_path / data).parent):
        with pytest.raises(InputError, match=r"Iceberg table.*\n.*iceberg://"):
            read(path)


def test_a_copy_is_read_by_its_own_metadata_file(root):
    table = iceberg_table(root, SCHEMA, properties={"write.metadata.path": f"{root}/own/meta"})
    table.append(clicks("ann"))
    moved = root.rename(root.with_name("moved"))
    assert read(table.metadata_location.replace(str(root), str(moved))) == ["ann"]
    with pytest.raises(InputError, match="is a metadata file of an Iceberg table that the path does not name"):
        read(moved / "own")


def test_other_files_that_are_named_like_metadata_are_plain(tmp_path):
    (tmp_path / "items.metadata.json").write_text('{"user": "ann", "item": "i"}\n')
    assert read(tmp_path / "items.metadata.json") == read(tmp_path / "*.metadata.json") == read(tmp_path) == ["ann"]
    assert read(tmp_path / "2026-03-05.metadata.json") == []


def test_a_data_file_is_known_by_its_signs_and_field_ids_alone_are_none(tmp_path):
    def numbered(key):
        return pa.table([["ann"]], schema=pa.schema([pa.field("user", pa.string(), metadata={key: "1"})]))

    rows, name = numbered("PARQUET:field_id"), uuid.uuid4()
    pq.write_table(rows, tmp_path / f"part-00000-{name}-c000.snappy.parquet")
    pq.write_table(clicks("bob"), tmp_path / f"00000-0-{name}.parquet")
    assert read(tmp_path) == ["ann", "bob"]
    with pq.ParquetWriter(tmp_path / "java", rows.schema) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata({"iceberg.schema": "{}"})
    pq.write_table(rows, trino := tmp_path / f"20260305_101112_00042_ab3de-{name}.parquet")
    orc.write_table(numbered("iceberg.id"), tmp_path / "a.orc")
    for file in (tmp_path / "java", trino, tmp_path / "a.orc"):
        with pytest.raises(InputError, match=f"{file}: is a data file of an Iceberg table"):
            read(file)


def test_a_bucket_of_s3_tables_is_refused_before_it_is_asked(monkeypatch):
    monkeypatch.setattr(Location, "resolve", lambda self: (MemoryFileSystem(), "/unused"))
    with pytest.raises(InputError, match=r"S3 Tables, which cannot be listed.\n.*iceberg://"):
        read("s3://63a8e430-6e0b-46f5-k833abtwr6s8tmtsycedn8s4yc3xhuse1b--table-s3/data/dt=2026-03-05")
