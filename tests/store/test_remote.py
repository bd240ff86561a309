"""Remote storage that fails, asks for a password, or has folders in place of objects."""

import base64
import gzip
import io
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options
from pyarrow import fs, orc, parquet

from graphmill.config.files import FileOptions
from graphmill.config.schema import Spark
from graphmill.errors import InputError
from graphmill.ingest.read import list_files, plan_splits, read_split
from graphmill.spark.session import spark_conf
from graphmill.store import retries
from graphmill.store.location import Location
from graphmill.store.log_files import local_log
from graphmill.store.retries import OutageError, StorageError

CANARY = "c4n@ry/#1"
EDGES = pa.table({"src": range(3000), "dst": range(1, 3001)})


class Flaky(MemoryFileSystem):
    """An object store on which a test can make any call fail, before or after it takes effect."""

    protocol, cachable = "flaky", False
    fault = staticmethod(lambda call: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def info(self, path, **options):
        self.fault("info")
        return super().info(path, **options)

    def pipe_file(self, path, value, **options):
        self.fault("write")
        super().pipe_file(path, value, **options)
        self.fault("reply")

    def open(self, path, mode="rb", **options):
        return FlakyFile(self.cat_file(path)) if mode == "rb" else super().open(path, mode, **options)


class FlakyFile(io.BytesIO):
    def read(self, size=-1):
        data = super().read(size)
        Flaky.fault("read")
        return data


class Folders(ArrowFSWrapper):
    """A remote filesystem with real folders and a rename of its own, as SFTP has."""

    cachable = False

    def __init__(self, **options):
        super().__init__(fs.LocalFileSystem(), **options)

    def cat_file(self, path, start=None, end=None):
        return super().cat_file(path, start=start, end=end, seekable=True)

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {key: value for key, value in infer_storage_options(url).items() if key in ("username", "password")}


fsspec.register_implementation("flaky", Flaky, clobber=True)
fsspec.register_implementation("folders", Folders, clobber=True)


@pytest.fixture
def fail(monkeypatch):
    """Make the chosen calls fail: those of a kind whose number, from 0, passes a test."""
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)

    def arrange(kind, when, error=ConnectionResetError):
        calls = []

        def fault(call):
            if call == kind:
                calls.append(call)
                if when(len(calls) - 1):
                    raise error("the connection broke during decompression")

        monkeypatch.setattr(Flaky, "fault", staticmethod(fault))
        return calls

    return arrange


@pytest.fixture
def file():
    return Location(f"flaky://{uuid.uuid4().hex}/file")


def encoded(format):
    text = "".join(f"{row['src']},{row['dst']}\n" for row in EDGES.to_pylist()).encode()
    if format in ("parquet", "orc"):
        buffer = io.BytesIO()
        {"parquet": parquet, "orc": orc}[format].write_table(EDGES, buffer)
        return buffer.getvalue()
    return {"text": text, "gzip": gzip.compress(text), "zstd": pa.compress(text, "zstd", asbytes=True)}[format]


def sources(url):
    plans = [plan_splits(file, FileOptions(), {"src": 0, "dst": 1}) for file in list_files(str(url))]
    batches = [batch for plan in plans for split in plan.splits for batch in read_split(split)]
    return [int(src) for batch in batches for src in batch["src"].to_pylist()]


FORMATS = ["text", "gzip", "zstd", "parquet", "orc"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_read_goes_on_where_the_connection_broke(fail, file, format):
    file.write(encoded(format))
    fail("read", lambda number: number % 2)
    assert sources(file) == list(range(3000))


@pytest.mark.parametrize("format", FORMATS)
def test_an_outage_is_never_blamed_on_the_file(fail, file, format, monkeypatch):
    monkeypatch.setenv(retries.RETRY_VARIABLE, "0")
    file.write(encoded(format))
    calls = fail("read", lambda number: False)
    sources(file)
    for first in range(len(calls)):
        fail("read", lambda number, first=first: number >= first)
        with pytest.raises(StorageError, match="the storage still fails") as caught:
            sources(file)
        assert caught.value.exit_code == 1


def test_a_file_that_changes_during_an_outage_is_not_spliced(fail, file):
    file.write(b"old content")
    with file.open() as stream:
        stream.read(3)
        file.write(b"new, longer content")
        fail("read", lambda number: number == 0)
        with pytest.raises(StorageError, match="changed while"):
            stream.read()


def test_an_outage_is_not_taken_for_a_missing_file(fail, file):
    file.write(b"1,2\n")
    fail("info", lambda number: number % 3 < 2)
    assert file.exists()
    fail("info", lambda number: number < 3)
    assert len(list_files(file.url)) == 1


@pytest.mark.parametrize("kind", ["write", "reply"])
def test_a_create_knows_its_own_write(fail, file, kind):
    fail(kind, lambda number: number == 0)
    assert (file.create(b"mine"), file.create(b"theirs"), file.read()) == (True, False, b"mine")


def test_an_outage_is_waited_out_once_by_a_run_and_its_children(fail, file, monkeypatch):
    monkeypatch.setenv(retries.RETRY_VARIABLE, "0")
    fail("write", lambda number: True)
    with pytest.raises(OutageError):
        file.write(b"data")

    monkeypatch.setenv(retries.RETRY_VARIABLE, "100")
    calls = fail("write", lambda number: number == 0)
    with pytest.raises(OutageError):
        (file.parent / "report").write(b"data")
    assert len(calls) == 1
    ask = f"from graphmill.store.retries import Outage; print(Outage({file.url!r}).is_known())"
    assert subprocess.check_output([sys.executable, "-c", ask], text=True) == "True\n"

    file.write(b"back")
    fail("write", lambda number: number == 0)
    file.write(b"and waited for again")


def test_a_refusal_is_not_tried_again(fail, file):
    calls = fail("write", lambda number: True, PermissionError)
    with pytest.raises(PermissionError):
        file.write(b"data")
    assert len(calls) == 1


def test_a_log_that_cannot_be_stored_hides_no_error(fail, file, caplog):
    fail("write", lambda number: True, PermissionError)
    with pytest.raises(InputError, match="the true cause"), local_log(file):
        raise InputError("the true cause")
    assert "a log could not be stored" in caplog.text


def test_a_missing_driver_names_its_extra(monkeypatch):
    def missing(protocol):
        raise ImportError(protocol)

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    with pytest.raises(InputError, match=r'pip install "\.\[s3\]"'):
        Location("s3://bucket/key").exists()


@pytest.mark.parametrize(("given", "used"), [("local", "local[1,2]"), ("local[3]", "local[3,2]"), ("local[3,1]",) * 2])
def test_a_local_spark_tries_a_task_again(given, used):
    assert spark_conf(Spark(master=given), 0)["spark.master"] == used


@pytest.fixture
def cluster(tmp_path):
    return Location(f"folders://namenode:8020{tmp_path}")


def test_folders_are_made_and_ranges_are_read(cluster):
    file = cluster / "a/b/file"
    file.write(b"first")
    file.write(b"0123456789")
    assert [file.read(*span) for span in [(), (0, 3), (None, 2), (4, 6), (-2,)]] == [
        b"0123456789", b"012", b"01", b"45", b"89"
    ]  # fmt: skip
    assert (file.parent.children(), (cluster / "none").children()) == ([file], [])


def test_a_write_that_fails_leaves_the_old_file_whole(cluster, tmp_path, monkeypatch):
    def half(self, path, data):
        ArrowFSWrapper.pipe_file(self, path, data[:2])
        raise OSError("no room")

    (cluster / "file").write(b"old")
    monkeypatch.setattr(Folders, "pipe_file", half)
    with pytest.raises(StorageError, match="no room"):
        (cluster / "file").write(b"newer")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_one_creator_wins_on_folders_until_the_file_is_deleted(cluster):
    file = cluster / "a/file"
    for _ in range(20):
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(lambda number: file.create(bytes([number])), range(8)))
        assert (won.count(True), file.read(), file.parent.children()) == (1, bytes([won.index(True)]), [file])
        file.delete()
    file.delete()
    assert not file.exists()


def test_the_claim_of_a_writer_that_died_is_completed(cluster, tmp_path):
    Location(f"{tmp_path}/.record.claim/data").write(b"theirs")
    assert ((cluster / "record").create(b"mine"), (cluster / "record").read()) == (False, b"theirs")


def test_input_on_folders_is_listed_with_stamps(cluster, monkeypatch):
    for name in ("d=1/a.gz", "d=2/b.gz", "d=2/b.gz._COPYING_", "d=2/_temporary/c.gz"):
        (cluster / name).write(encoded("gzip"))
    for pattern in ("", "d=*", "*/*.gz", "**/*.gz"):
        files = list_files((cluster / pattern).url)
        assert [file.url for file in files] == [f"{cluster}/d=1/a.gz", f"{cluster}/d=2/b.gz"]
        assert all(file.stamp for file in files)
    assert len(sources(cluster)) == 6000

    def unreachable(self, path, detail=False):
        if path.endswith("d=2"):
            raise OSError("no answer")
        return ArrowFSWrapper.ls(self, path, detail)

    monkeypatch.setattr(Folders, "ls", unreachable)
    with pytest.raises(StorageError, match="no answer"):
        list_files(f"{cluster}/*/*.gz")


def test_a_password_reaches_its_driver_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("P", CANARY)
    file = Location(f"folders://me:${{P}}@namenode{tmp_path}/edges.csv")
    file.write(b"1,2\n")
    assert file.resolve()[0].storage_options["password"] == CANARY
    assert [each.url for each in list_files(file.parent.url)] == [file.url]
    with pytest.raises(InputError, match="takes no password"):
        Location("flaky://me:${P}@bucket/key").exists()


class Guarded(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{CANARY}'.encode()).decode()}"
        status = 500 if "broken" in self.path else 200 if allowed and self.path == "/edges?token=c4nary" else 404
        self.send_response(status)
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"1,2\n" * (self.command == "GET"))

    def do_HEAD(self):
        self.do_GET()


@pytest.mark.slow
def test_secrets_in_an_http_url_show_in_no_listing_or_error(monkeypatch, caplog):
    for name, value in {"P": CANARY, "T": "c4nary", retries.RETRY_VARIABLE: "0"}.items():
        monkeypatch.setenv(name, value)
    with ThreadingHTTPServer(("127.0.0.1", 0), Guarded) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:${{P}}@127.0.0.1:{server.server_port}/edges?token=${{T}}"
        try:
            assert [file.url for file in list_files(url)] == [url]
            assert sources(url) == [1]
            with pytest.raises(FileNotFoundError) as missing:
                Location(url.replace("edges", "other")).read()
            with pytest.raises(StorageError) as broken:
                list_files(url.replace("edges", "broken"))
        finally:
            server.shutdown()
    assert "c4n" not in f"{missing.value}{broken.value}{caplog.text}"
