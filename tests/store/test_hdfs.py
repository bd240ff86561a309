"""Real NameNodes and a DataNode: the pipeline, two writers, refusals, forks, failover and outages."""

import json
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from graphmill.errors import InputError
from graphmill.ingest.read import list_files
from graphmill.store import hdfs, retries
from graphmill.store.location import Location
from graphmill.store.retries import OutageError
from hdfs_server import NAMESERVICE, HdfsServer, write_settings
from project import DATE, TINY

pytestmark = pytest.mark.slow

NEXT_DATE = "2026-03-06"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = HdfsServer(tmp_path_factory.mktemp("hdfs"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def configure(server, tmp_path, monkeypatch):
    """Start as a new process would, with the nameservice's settings and any others."""

    def start(settings=None, more=""):
        write_settings(tmp_path / "conf/core-site.xml", server.client_settings | (settings or {}), more)
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
        monkeypatch.setenv("HADOOP_USER_NAME", "")  # so that it is restored
        monkeypatch.delenv("HADOOP_USER_NAME")
        for name, value in {"_connected": {}, "_users": set(), "_own_user": ""}.items():
            monkeypatch.setattr(hdfs, name, value)

    start()
    return start


@pytest.fixture
def path(configure):
    return f"/{uuid.uuid4().hex}"


@pytest.fixture
def folder(path):
    return Location(f"hdfs://{NAMESERVICE}{path}")


def urls(pattern):
    return [file.url for file in list_files(str(pattern))]


def test_a_run_resumes_starts_warm_rolls_back_and_expires(project, folder, sabotage):
    for date, size in ((DATE, 60), (NEXT_DATE, 70)):
        ring = "".join(f"{node},{(node + 1) % size}\n" for node in range(size))
        (folder / f"logs/dt={date}/part-0").write(ring.encode())
        (folder / f"logs/dt={date}/part-1.tmp").write(b"half,writ")
        (folder / f"logs/dt={date}/_SUCCESS").write(b"")
    project.configure(
        workdir=f"{folder}/work",
        edges={"link": {"path": f"{folder}/logs/dt={{date}}/"}},
        models={"main": TINY | {"warm_start": True}},
        train={"device": "cpu", "processes": 1, "checkpoint_seconds": 0},
        export={"shards": 1},
    )
    home, first, second = folder / "work/job", f"{DATE}.1", f"{NEXT_DATE}.1"

    def graphmill(command, *arguments):
        done = project.command(command, "job.yaml", *arguments)
        assert done.returncode == 0, done.stderr
        assert len((done.stdout + done.stderr).splitlines()) < 60

    def read(name):
        return json.loads((home / name).read())

    sabotage("kill command", "/checkpoints/.*manifest", count=2, rank=None)
    assert project.command("run", "job.yaml", "--date", DATE).returncode == -signal.SIGKILL
    assert not (home / "current.json").exists()
    project.configure(train={"device": "cpu", "processes": 1})
    graphmill("run", "--date", DATE)
    assert read(f"versions/{first}/main/metrics.json")["resumes"] == 1

    project.configure(spark={"master": "local[2]"})  # the first day ran on threads
    graphmill("run", "--date", NEXT_DATE)
    assert (read("current.json")["version"], read(f"versions/{second}/manifest.json")["parent"]) == (second, first)
    assert read(f"versions/{second}/stats.json")["num_nodes"] == 70

    graphmill("rollback")
    assert read("current.json")["version"] == first

    project.configure(export={"shards": 1, "formats": ["npy"]}, retention={"versions": 1})
    graphmill("run", "--date", NEXT_DATE)
    assert [version.name for version in (home / "versions").children()] == [f"{NEXT_DATE}.2"]
    graphmill("verify")


def test_files_are_read_in_ranges_replaced_and_deleted(folder, monkeypatch):
    monkeypatch.setattr(hdfs, "_CHUNK_BYTES", 4)
    file = folder / "a b/c?d#e;f%20"
    file.write(b"first")
    before = list_files(file.url)
    file.write(b"01234")
    assert [file.read(*span) for span in [(), (0, 3), (3, 99), (-2,), (7, 9)]] == [b"01234", b"012", b"34", b"34", b""]
    with file.open() as stream:
        assert (stream.read(2), stream.seek(-1, os.SEEK_END), stream.read(), stream.read()) == (b"01", 4, b"4", b"")
    assert urls(folder) == [file.url]
    assert list_files(file.url)[0].stamp != before[0].stamp
    assert not (file / "below").exists()
    for _ in range(2):
        file.parent.delete()
    assert (file.exists(), folder.children(), file.parent.children()) == (False, [], [])
    with pytest.raises(FileNotFoundError) as missing:
        file.read()
    assert "\n" not in str(missing.value)


def test_a_folder_of_several_pages_is_listed_whole(server, folder, path):
    client = server.client
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: client.mkdirs(f"{path}/{number}", create_parent=True), range(1100)))
    assert len(folder.children()) == 1100


@contextmanager
def watching(file):
    """Yield the list of what a reader finds, None where the file is missing, until the block ends."""
    seen, done = [], []

    def watch():
        while not done:
            try:
                seen.append(file.read())
            except FileNotFoundError:
                seen.append(None)

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield seen
        finally:
            done.append(True)
    watcher.result()


def test_one_of_many_writers_creates_a_file_and_it_never_changes(server, folder, path):
    for number in range(3):
        file = folder / str(number)
        with watching(file) as seen, ThreadPoolExecutor(8) as pool:
            won = list(pool.map(file.create, [bytes([writer]) for writer in range(8)]))
        winner, stamp = bytes([won.index(True)]), list_files(file.url)
        assert (won.count(True), file.read(), file.create(b"late"), list_files(file.url)) == (1, winner, False, stamp)
        assert seen == [None] * seen.count(None) + [winner] * seen.count(winner)
    assert len(list(server.client.list_status(path))) == 3  # and no drafts


def test_a_file_that_is_replaced_is_never_missing_or_half_there(folder):
    file, contents = folder / "current.json", [bytes([number]) * 1000 for number in range(8)]
    file.write(contents[0])
    with watching(file) as seen:
        for content in contents:
            file.write(content)
    assert len(set(seen)) > 1
    assert set(seen) <= set(contents)


def test_each_way_to_write_a_url_finds_the_same_files(server, configure, folder, path, tmp_path):
    (folder / "d=1/part-0").write(b"1,2\n")
    links = {"link./data": folder.url, "link./data/cloud": "s3a://bucket/key"}
    write_settings(tmp_path / "conf/mounts.xml", {f"fs.viewfs.mounttable.All.{key}": links[key] for key in links})
    configure(more='<xi:include href="mounts.xml"/>')
    hosts = [NAMESERVICE, f"{NAMESERVICE}:8020", "", "default", server.addresses[server.active]]
    for root in [*(f"hdfs://{host}{path}" for host in hosts), "viewfs://All/data"]:
        assert urls(f"{root}/d=?/part-?") == urls(f"{root}/") == [f"{root}/d=1/part-0"]
    assert Location("viewfs://All/data/new").create(b"mine")
    assert (folder / "new").read() == b"mine"
    with pytest.raises(FileNotFoundError, match="outside the mount points of viewfs://All: /data/"):
        Location("viewfs://All/elsewhere").write(b"lost")
    with pytest.raises(InputError, match="mounted from s3a://bucket/key"):
        urls("viewfs://All/data/cloud")
    with pytest.raises(InputError, match="Fix the path"):
        (folder / "12:30").write(b"a colon")


def test_a_forbidden_folder_is_named_and_the_umask_is_kept(server, configure, folder, path):
    configure({"fs.permissions.umask-mode": "027"})
    (folder / "logs/d=1/part-0").write(b"1,2\n")
    modes = [server.client.get_file_info(f"{path}/logs/{name}").permission for name in ("d=1", "d=1/part-0")]
    assert modes == [0o750, 0o640]
    server.client.set_permission(path, 0o777)

    configure()
    guest = Location(f"hdfs://guest@{NAMESERVICE}{path}")
    (guest / "own").write(b"data")
    assert server.client.get_file_info(f"{path}/own").owner == "guest"
    day = guest / "logs/d=1"
    for action in (day.exists, day.children, day.delete, lambda: (day / "new").create(b""), (day / "part-0").read):
        with pytest.raises(PermissionError, match="Permission denied: user=guest") as refused:
            action()
        assert "\n" not in str(refused.value)
    for pattern in (day, day / "*", guest / "*/d=1", guest):
        with pytest.raises(PermissionError, match="Permission denied: user=guest"):
            urls(pattern)
    with pytest.raises(InputError, match="one user only"):
        folder.exists()


_FORKING = """
import os, sys
from graphmill.store.location import Location

files = [Location(sys.argv[1]) / name for name in "ab"]
assert files[0].read() == b"a"
child = os.fork()
assert all(files[not child].read() == (b"a" if child else b"b") for _ in range(20))
sys.exit(child and os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize("provider", ["ObserverRead", "RouterObserverReadConfiguredFailover"])
def test_settings_for_observers_are_not_followed(configure, folder, provider):
    """These NameNodes know neither msync nor Observers, so a client that asked for either would fail."""
    name = f"org.apache.hadoop.hdfs.server.namenode.ha.{provider}ProxyProvider"
    configure({f"dfs.client.failover.proxy.provider.{NAMESERVICE}": name})
    (folder / "fresh").write(b"1")
    assert urls(folder) == [f"{folder}/fresh"]


def test_a_forked_child_reads_its_own_data_and_exits(folder):
    for name in "ab":
        (folder / name).write(name.encode())
    done = subprocess.run([sys.executable, "-c", _FORKING, folder.url], capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_namenode_that_hangs_is_passed_over_or_named(server, configure, folder, monkeypatch):
    file = folder / "current.json"
    file.write(b"old")
    configure({f"dfs.ha.namenodes.{NAMESERVICE}": "first, second"})
    with monkeypatch.context() as short:
        short.setattr(hdfs, "_CALL_SECONDS", 1)
        with frozen(server.processes["first"]):
            assert file.read() == b"old"
        short.setenv(retries.RETRY_VARIABLE, "0")
        with frozen(server.processes["second"]), pytest.raises(OutageError, match="did not answer in 1 s"):
            file.write(b"lost")
    file.write(b"new")
    assert file.read() == b"new"


def test_safe_mode_is_an_outage_for_writers(server, folder, monkeypatch):
    monkeypatch.setenv(retries.RETRY_VARIABLE, "0")
    server.safe_mode("enter")
    try:
        with pytest.raises(OutageError, match="is in safe mode"):
            (folder / "file").create(b"data")
    finally:
        server.safe_mode("leave")
    assert (folder / "file").create(b"data")


def test_work_goes_on_after_a_failover(server, folder):
    (folder / "before").write(b"old")
    server.kill(server.active)
    with ThreadPoolExecutor(1) as pool:
        created = pool.submit((folder / "during").create, b"new")
        server.activate("first")
        assert created.result()
    assert [file.read() for file in folder.children()] == [b"old", b"new"]


def test_servers_that_are_down_fail_a_run_with_the_cause(server, folder, project, monkeypatch):
    """This ends the servers, so it comes last."""
    (folder / "edges.csv").write(b"1,2\n")
    monkeypatch.setenv(retries.RETRY_VARIABLE, "1")
    server.kill("data")
    with pytest.raises(OutageError, match="All DataNodes failed"):
        (folder / "edges.csv").read()
    server.kill()
    project.configure(edges={"link": {"path": f"{folder}/edges.csv"}})
    done = project.command("run", "job.yaml", "--date", DATE)
    assert (done.returncode, "Connection refused" in done.stderr, "no files" in done.stderr) == (1, True, False)
    project.configure(workdir=folder.url)
    assert project.command("check", "job.yaml").returncode == 1
