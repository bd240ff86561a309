"""What a Hadoop URL means, and HDFS through pyarrow, with a stand-in for libhdfs."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fsspec.implementations.arrow import HadoopFileSystem
from fsspec.implementations.local import LocalFileSystem
from pyarrow import fs

from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store import drivers, hadoop_settings, hdfs
from graphmill.store.location import Location
from graphmill.store.retries import StorageError
from hdfs_server import write_settings


@pytest.mark.parametrize(
    ("url", "default", "root"),
    [
        ("hdfs://NameNode", "", "hdfs://NameNode:8020"),
        ("hdfs://[::1]", "", "hdfs://[::1]:8020"),
        ("hdfs://", "hdfs://namenode:9000/", "hdfs://namenode:9000"),
        ("hdfs://", "viewfs://all", "viewfs://all"),
        ("viewfs://", "viewfs://all", "viewfs://all"),
        ("viewfs://", "hdfs://namenode", "viewfs://default"),
        ("hdfs://", "file:///", ""),
    ],
)
def test_defaults_are_filled_in_as_hadoop_does(url, default, root):
    assert hadoop_settings.locate(url, {"fs.defaultFS": default}) == root


@pytest.mark.parametrize(("umask", "left"), [("002", 0o775), ("u=rwx,g=r-x,o=", 0o750), ("a=rx,u=rwx", 0o755)])
def test_a_umask_is_read_in_both_forms(umask, left):
    assert hadoop_settings.allowed_permissions({"fs.permissions.umask-mode": umask}) == left


@pytest.mark.parametrize(
    ("url", "settings", "advice"),
    [
        ("hdfs:///work", "<configuration/>", "names no NameNode"),
        ("viewfs://all/work", "<configuration/>", "no mount table"),
        ("hdfs://127.0.0.1:1/work", "<configuration>", "Check core-site.xml"),
        ("hdfs://me:${HADOOP_CONF_DIR}@127.0.0.1:1/work", "<configuration/>", "takes no password"),
    ],
)
def test_a_url_that_leads_nowhere_is_refused(url, settings, advice, tmp_path, monkeypatch):
    (tmp_path / "core-site.xml").write_text(settings)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.delenv("ARROW_LIBHDFS_DIR", raising=False)
    monkeypatch.setattr(hdfs, "_connected", {})
    with pytest.raises(InputError, match=advice):
        Location(url).resolve()


def test_with_neither_driver_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(drivers, "find_spec", lambda name: None)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r'pip install "\.\[hdfs\]"'):
        Location("hdfs://127.0.0.1:1/work").resolve()


class LibHdfs(fs.FSSpecHandler):
    """The local disk, with the habits of pyarrow's HDFS filesystem."""

    def __init__(self):
        super().__init__(LocalFileSystem())
        self.down, self.traces, self.replaced, self.lock = False, [], [], threading.Lock()

    def get_file_info(self, paths):
        return (
            [fs.FileInfo(path, fs.FileType.NotFound) for path in paths] if self.down else super().get_file_info(paths)
        )

    def get_file_info_selector(self, selector):
        if self.down:
            raise OSError("HDFS list directory failed")
        return super().get_file_info_selector(selector)

    def open_input_file(self, path):
        if not os.path.exists(path):
            self.traces.append(path)
        return super().open_input_file(path)

    def move(self, source, target):
        with self.lock:
            if os.path.isfile(source) and os.path.isfile(target):
                self.replaced.append(target)
            os.rename(source, f"{target}/{Path(source).name}" if os.path.isdir(target) else target)


@pytest.fixture(params=["not installed", "not chosen"])
def libhdfs(request, monkeypatch):
    handler = LibHdfs()

    def connect(**options):
        handler.options = options
        return fs.PyFileSystem(handler)

    if request.param == "not installed":
        monkeypatch.setattr(drivers, "find_spec", lambda name: None)
    else:
        monkeypatch.setenv("ARROW_LIBHDFS_DIR", "/opt/hadoop/lib/native")
    monkeypatch.setattr(fs, "HadoopFileSystem", connect)
    HadoopFileSystem.clear_instance_cache()
    yield handler
    HadoopFileSystem.clear_instance_cache()


@pytest.mark.parametrize(
    ("root", "options"),
    [
        ("hdfs://me@namenode:8020", ("namenode", 8020, "me")),
        ("hdfs://", ("default", 0, None)),
        ("viewfs://all", ("viewfs://all", 0, None)),
    ],
)
def test_pyarrow_reads_and_writes_without_java_traces(libhdfs, tmp_path, root, options):
    file = Location(f"{root}{tmp_path}/d=1/part-0")
    file.write(b"1,2\n")
    assert tuple(libhdfs.options[key] for key in ("host", "port", "user")) == options
    assert [each.url for each in list_files(f"{root}{tmp_path}/d=?/part-?")] == [file.url]
    with pytest.raises(FileNotFoundError):
        (file.parent / "missing").read()
    assert (file.read(), libhdfs.traces) == (b"1,2\n", [])


def test_pyarrow_is_kept_from_observers(libhdfs, tmp_path, monkeypatch):
    key, package = "dfs.client.failover.proxy.provider", "org.apache.hadoop.hdfs.server.namenode.ha"
    providers = {f"{key}.a": f"{package}.ObserverReadProxyProvider", f"{key}.b": f"{package}.IPFailoverProxyProvider"}
    write_settings(tmp_path / "hdfs-site.xml", providers)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    Location("hdfs://a/logs").resolve()
    assert libhdfs.options["extra_conf"] == {f"{key}.a": f"{package}.ConfiguredFailoverProxyProvider"}


def test_an_outage_that_pyarrow_calls_not_found_is_named(libhdfs, tmp_path):
    file = Location(f"hdfs://namenode{tmp_path}/part-0")
    file.write(b"1,2\n")
    libhdfs.down = True
    for action in (file.exists, file.read, file.parent.children, lambda: list_files(file.url)):
        with pytest.raises(StorageError, match="list directory failed"):
            action()


def test_a_writer_that_loses_does_not_rewrite_the_file(libhdfs, tmp_path):
    for number in range(20):
        file = Location(f"hdfs://namenode{tmp_path}/{number}")
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(file.create, [bytes([writer]) for writer in range(8)]))
        assert (won.count(True), file.read(), libhdfs.replaced) == (1, bytes([won.index(True)]), [])


def test_the_claim_of_a_writer_that_died_is_completed(libhdfs, tmp_path):
    Location(f"{tmp_path}/.record.claim/data").write(b"theirs")
    file = Location(f"hdfs://namenode{tmp_path}/record")
    assert (file.create(b"mine"), file.read()) == (False, b"theirs")


def test_pyarrows_client_outlives_the_cache_that_a_fork_clears(libhdfs):
    filesystem = weakref.ref(Location("hdfs://namenode/work").resolve()[0])
    HadoopFileSystem.clear_instance_cache()
    gc.collect()
    assert filesystem() is not None
