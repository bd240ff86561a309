"""The whole pipeline with its input and its workdir on a real S3 server."""

import datetime as dt
import gzip
import io
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from s3fs import S3FileSystem

from graphmill.config.loader import load_config
from graphmill.ingest.partitions import missing_inputs
from graphmill.ingest.read import list_files
from graphmill.store.location import Location
from project import DATE, TINY
from s3_server import BUCKET, S3Server

pytestmark = pytest.mark.slow

NUM_NODES = 60
CANARY = "canary-in-spark-conf"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        ring = [(node, (node + 1) % NUM_NODES) for node in range(NUM_NODES)]
        text = ["".join(f"{src},{dst}\n" for src, dst in part).encode() for part in (ring[:20], ring[20:40])]
        typed = io.BytesIO()
        pq.write_table(pa.Table.from_pylist([{"src": src, "dst": dst} for src, dst in ring[40:]]), typed)
        files = {"a.csv": text[0], "b.gz": gzip.compress(text[1]), "c.parquet": typed.getvalue(), "_SUCCESS": b"x"}
        for name, data in files.items():
            server.files.pipe_file(f"{BUCKET}/logs/dt={DATE}/{name}", data)
        yield server
    finally:
        server.kill()


@pytest.fixture
def start(server, project):
    """Start a run, with its output in `output.txt` and, until they are uploaded, its logs beside that."""
    started = []

    def start_run(name):
        project.configure(
            name=name,
            workdir="s3://${BUCKET}/work",
            edges={"link": {"path": "s3://${BUCKET}/logs/dt={date}/"}},
            models={"main": TINY},
            train={"device": "cpu", "processes": 1},
            export={"shards": 1, "formats": ["euler", "graph4rec"]},
            spark={"master": "local[2]", "conf": {"spark.hadoop.javax.jdo.option.ConnectionPassword": "${CANARY}"}},
        )
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "FSSPEC_"))}
        environment = (
            inherited | server.environment | {"BUCKET": BUCKET, "CANARY": CANARY, "TMPDIR": str(project.folder)}
        )
        command = [sys.executable, "-m", "graphmill", "run", str(project.config_file), "--date", DATE]
        with (project.folder / "output.txt").open("wb") as output:
            started.append(psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT))
        return started[-1]

    yield start_run
    for process in started:
        if process.poll() is None:
            process.terminate()
            process.wait()


def assert_published(server, name):
    home = f"{BUCKET}/work/{name}"
    version = f"{home}/{json.loads(server.files.cat_file(f'{home}/current.json'))['path']}"
    stats = json.loads(server.files.cat_file(f"{version}/stats.json"))
    assert (stats["num_nodes"], stats["num_edges"], stats["rows"]["read"]) == (NUM_NODES,) * 3
    assert len(server.files.find(f"{home}/log")) == 1
    ids = server.files.cat_file(f"{version}/main/euler/node/id_0.txt").split()
    assert sorted(map(int, ids)) == list(range(NUM_NODES))


def test_a_run_on_s3_publishes_and_shows_no_secret(server, project, start, no_forks):
    run, command_lines = start("plain"), set()
    while run.poll() is None:
        with suppress(psutil.Error):
            command_lines.update(" ".join(process.cmdline()) for process in [run, *run.children(recursive=True)])
        time.sleep(0.5)
    output = (project.folder / "output.txt").read_text()
    assert run.wait() == 0, output
    assert_published(server, "plain")

    stored = server.files.cat(server.files.find(f"{BUCKET}/work/plain"))
    assert any(b"${CANARY}" in data for name, data in stored.items() if name.endswith("plan.json"))
    assert any("spark.master=" in line for line in command_lines)
    seen = {**stored, "the output": output.encode(), "a command line": "\n".join(command_lines).encode()}
    assert [name for name, data in seen.items() if CANARY.encode() in data or server.secret.encode() in data] == []


def test_a_run_outlasts_a_restart_of_the_server(server, project, start):
    run, output = start("restarted"), project.folder / "output.txt"

    def wait_until(happened):
        while not happened():
            assert run.poll() is None, output.read_text()
            time.sleep(0.2)

    # Once executors have written the dataset's first file, they have more to write.
    wait_until(lambda: "validate " in output.read_text())
    wait_until(lambda: any("/dataset-" in name for name in server.files.find(f"{BUCKET}/work/restarted/stages")))
    server.kill()
    # s3fs has retries of its own, so the server stays down until the driver or an executor has used those up.
    wait_until(lambda: any(b"Trying again" in log.read_bytes() for log in [output, *project.folder.glob("*.log")]))
    server.start()
    assert run.wait() == 0, output.read_text()
    assert_published(server, "restarted")


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    yield Location(f"s3://{BUCKET}")
    S3FileSystem.clear_instance_cache()


@pytest.mark.parametrize("pattern", ["logs/dt=*/?.csv", "logs/*/a*", "**/a.cs?", "l?gs/*/[a].csv"])
def test_globs_on_s3(bucket, pattern):
    assert [file.url for file in list_files(f"{bucket}/{pattern}")] == [f"{bucket}/logs/dt={DATE}/a.csv"]


def test_a_delete_that_s3_refuses_is_an_error(bucket, monkeypatch):
    """S3 answers a bulk delete with 200, and lists the keys that it kept."""
    call = S3FileSystem._call_s3

    async def locked(self, method, *arguments, **options):
        if method == "delete_object":
            raise PermissionError("Access Denied")
        if method == "delete_objects":
            return {"Errors": [key | {"Code": "AccessDenied"} for key in options["Delete"]["Objects"]]}
        return await call(self, method, *arguments, **options)

    file = bucket / "old/part-0"
    file.write(b"data")
    with monkeypatch.context() as patch:
        patch.setattr(S3FileSystem, "_call_s3", locked)
        for each in (file, file.parent):
            with pytest.raises(PermissionError, match="Access Denied"):
                each.delete()
    file.parent.delete()
    assert not file.exists()


def test_a_half_written_day_and_catalogue_are_waited_for(server, project, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    root = Location(f"s3://{BUCKET}/arriving")
    for name in (f"{DATE}/a.csv", f"{DATE}/_temporary/0/b.csv", "items/a.csv", "items/b.csv.tmp"):
        (root / name).write(b"1,2\n")
    project.configure(edges={"link": {"path": f"{root}/{{date}}/"}}, nodes={"node": {"path": f"{root}/items/"}})
    config, day = load_config(project.config_file), dt.date.fromisoformat(DATE)
    awaited = [each.split()[-1] for each in missing_inputs(config, day)]
    assert awaited == [f"{root}/{DATE}/_temporary", f"{root}/items/b.csv.tmp"]
    for folder in (DATE, "items"):
        (root / f"{folder}/_SUCCESS").write(b"")
    assert missing_inputs(config, day) == []
