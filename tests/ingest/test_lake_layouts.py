"""How tables are recognised, and that plain files are listed as before."""

import functools
import http.server
import subprocess
import sys
import threading
import uuid

import fsspec
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from graphmill import errors
from graphmill.errors import InputError
from graphmill.ingest.read import Lister, list_files, listing
from lakes import clicks, iceberg_table, read

PLAIN = "user,item\nplain,i\n"


def with_a_deleted_user(table, **settings):
    write_deltalake(table, clicks("ann gone"), **settings)
    DeltaTable(table).delete("user = 'gone'")
    return table


def write(path, text=PLAIN):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("path", ["", "*", "**", "day=*/cl?cks", "*/*/*.parquet", "**/*.parquet", "**/clicks/dt=*"])
def test_a_table_below_a_folder_or_behind_a_glob_is_read_as_its_snapshot(tmp_path, path):
    with_a_deleted_user(tmp_path / "day=1/clicks", partition_by=["dt"])
    assert read(tmp_path / path) == ["ann"]


def test_plain_files_beside_and_within_a_table_are_still_read(tmp_path):
    table = with_a_deleted_user(tmp_path / "clicks")
    write(tmp_path / "clicks.csv")
    write(tmp_path / "logs/dt=1/a")
    assert read(tmp_path) == ["ann", "plain", "plain"]
    assert read(tmp_path / "*/dt=1") == ["plain"]
    assert read(write(table / "deleted.csv")) == read(table / "*.csv") == ["plain"]
    assert read(table) == read(table.rename(tmp_path / "events.json")) == ["ann"]
    assert read(tmp_path / "*/*.log") == []


def test_a_link_into_a_table_is_followed(tmp_path):
    table = with_a_deleted_user(tmp_path / "clicks", partition_by=["dt"])
    (tmp_path / "links").mkdir()
    (tmp_path / "links/today").symlink_to(table / "dt=2026-03-05")
    assert read(tmp_path / "links/today") == read(tmp_path / "links") == read(f"file://{table}") == ["ann"]


@pytest.mark.parametrize(
    ("name", "log", "data"),
    [
        ("Hudi", ".hoodie/hoodie.properties", "a.parquet"),
        ("Paimon", "schema/schema-0", "bucket-0/data-0.orc"),
        ("Spark Structured Streaming", "_spark_metadata/0", "part-0.csv"),
        ("Hive ACID", "_SUCCESS", "delta_0000001_0000001_0000/000000_0"),
        ("Hive ACID", "_SUCCESS", "base_12345678_v0000007/bucket_00000"),
        ("DuckLake", "_SUCCESS", "ducklake-0197a1c2-7b1e-7c3a-9f00-0123456789ab.parquet"),
    ],
)
def test_other_layouts_are_refused_by_name(tmp_path, name, log, data):
    write(tmp_path / "table" / log)
    write(tmp_path / "table/dt=1" / data)
    for path in ("", "table", "table/dt=1", "*/dt=*", f"table/dt=1/{data}"):
        with pytest.raises(InputError, match=rf"is a {name} table.*\n.*sql:"):
            list_files(str(tmp_path / path))


def test_folders_that_only_share_a_name_with_a_log_are_plain(tmp_path):
    for name in ("metadata/about.json", "schema/users.sql", "base_20260305/a.csv", "delta_20260301_20260305/a.csv"):
        write(tmp_path / name)
    for path in (tmp_path, tmp_path / "base_20260305", tmp_path / "*/*"):
        assert list_files(str(path)) == listing.list_files(str(path)) != []


def test_folders_above_the_path_are_never_listed_and_may_be_closed(tmp_path, monkeypatch):
    write(tmp_path / "open/a.csv")

    def closed(method):
        def call(self, path, *arguments, **options):
            if not str(getattr(path, "path", path)).startswith(f"{tmp_path}/open"):
                assert method.__name__ != "ls"
                raise PermissionError(path)
            return method(self, path, *arguments, **options)

        return call

    for name in ("info", "ls"):
        monkeypatch.setattr(LocalFileSystem, name, closed(getattr(LocalFileSystem, name)))
    assert read(tmp_path / "open") == ["plain"]


def forbid(monkeypatch, methods, folder, error=PermissionError):
    """Tests may run as root, whom no file mode stops."""

    def closed(method):
        def call(self, path, *arguments, **options):
            if str(getattr(path, "path", path)).startswith(str(folder)):
                raise error(f"{path}: denied")
            return method(self, path, *arguments, **options)

        return call

    for name in methods:
        monkeypatch.setattr(LocalFileSystem, name, closed(getattr(LocalFileSystem, name)))


@pytest.mark.parametrize(("methods", "error"), [(["ls"], PermissionError), (["info", "ls"], OSError)])
def test_a_partition_whose_log_cannot_be_read_is_refused(tmp_path, monkeypatch, methods, error):
    table = with_a_deleted_user(tmp_path / "clicks", partition_by=["dt"])
    forbid(monkeypatch, methods, table / "_delta_log", error)
    with pytest.raises(InputError, match=r"log cannot be read: .*denied\n.*Allow"):
        read(table / "dt=2026-03-05")


def test_a_closed_folder_that_may_be_a_log_stops_only_what_could_be_its_data(tmp_path, monkeypatch, caplog):
    iceberg_table(tmp_path, clicks("ann").schema).append(clicks("ann"))
    write(tmp_path / "logs/a.csv")
    forbid(monkeypatch, ["ls"], tmp_path / "metadata")
    assert (read(tmp_path / "logs"), caplog.text) == (["plain"], "")
    with pytest.raises(InputError, match=rf"may be part of a table in {tmp_path}, whose log cannot be read"):
        list_files(str(tmp_path / "data"))


def test_sparks_plain_files_are_read_with_credentials_for_their_own_folder_only(tmp_path, monkeypatch):
    (day := tmp_path / "clicks/dt=2026-03-05").mkdir(parents=True)
    pq.write_table(clicks("ann"), day / f"part-00000-{uuid.uuid4()}-c000.snappy.parquet")
    forbid(monkeypatch, ["info", "ls"], tmp_path / "_delta_log")
    assert read(day) == ["ann"]


def test_the_days_of_a_window_share_the_questions_about_the_folders_above(tmp_path, monkeypatch):
    asked, info = [], MemoryFileSystem.info
    monkeypatch.setattr(MemoryFileSystem, "info", lambda self, path, **_: asked.append(path) or info(self, path))
    lister = Lister()
    for day in range(5):
        lister.find(f"memory://{tmp_path.name}/logs/dt={day}")
    assert asked.count(f"/{tmp_path.name}/logs/_delta_log") == 1


def test_a_table_on_a_store_that_only_fsspec_knows(tmp_path):
    with_a_deleted_user(tmp_path / "lake/delta")
    iceberg_table(tmp_path / "lake/iceberg", clicks("bob").schema).append(clicks("bob"))
    memory = fsspec.filesystem("memory")
    memory.put(str(tmp_path / "lake"), f"/{tmp_path.name}", recursive=True)
    (tmp_path / "lake").rename(tmp_path / "moved")
    assert read(f"memory://{tmp_path.name}") == read(f"memory://{tmp_path.name}/*/*.parquet") == ["ann", "bob"]
    memory.rm(f"/{tmp_path.name}", recursive=True)


def test_a_web_server_is_asked_only_for_the_file(tmp_path):
    write(tmp_path / "logs/a.csv")
    asked = set()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.add(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert len(list_files(f"{url}/logs/a.csv")) == 1
            assert asked == {"/logs/a.csv"}
        finally:
            server.shutdown()


@pytest.mark.parametrize(("mark", "extra"), [("_delta_log/0.json", "delta"), ("metadata/v1.metadata.json", "iceberg")])
def test_a_missing_library_is_named_by_its_extra(tmp_path, monkeypatch, mark, extra):
    write(tmp_path / mark)
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=rf'(?s){tmp_path}: is a table.*pip install ".\[{extra}\]"'):
        list_files(str(tmp_path))


def test_plain_files_load_no_table_library(tmp_path):
    program = (
        "import sys, graphmill.cli.main, graphmill.runner.plan, graphmill.ingest.read as read\n"
        "assert read.list_files(sys.argv[1])\n"
        "print(*{'deltalake', 'pyiceberg', 'pyroaring'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, write(tmp_path / "a.csv")], text=True) == "\n"
