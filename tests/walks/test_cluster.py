"""The pipeline on a standalone Spark cluster that shares nothing but S3, and loses workers as it goes."""

import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest

from graphmill.runtime.processes import child, python_module
from project import DATE
from s3_server import BUCKET
from walks.stored_graph import random_edges

pytestmark = pytest.mark.slow

MODEL = {"algorithm": "node2vec", "p": 0.25, "q": 4, "dim": 8, "walks_per_node": 2, "walk_length": 4}
# For a child process, so that the server's credentials stay out of this one's environment.
READ_VERSION = """
import json, sys
import graphmill

embeddings = graphmill.load(sys.argv[1])
print(json.dumps([embeddings.version, embeddings.ids(), embeddings.vectors().tolist()]))
"""


def content(value):
    """A manifest's output without its files' names. Their checksums remain."""
    if isinstance(value, dict):
        return {key: content(each) for key, each in value.items() if key != "path"}
    return [content(each) for each in value] if isinstance(value, list) else value


def test_a_cluster_that_loses_workers_gives_the_graph_and_walks_of_local_mode_and_publishes(
    project, s3_server, cluster
):
    edges = random_edges(0, 50, 50, 200, decades=2)
    for name, pairs in edges.items():
        text = "".join(f"{src},{dst},{weight}\n" for (src, dst), weight in pairs.items())
        s3_server.files.pipe_file(f"{BUCKET}/edges/{name}.csv", project.write(f"edges/{name}.csv", text).read_bytes())
    link = {"weight": 2, "header": False}
    local = project.run(
        "walks", edges={"link": {"path": "edges/", **link}}, models={"main": MODEL}, graph={"shards": 2}
    )

    project.configure(
        workdir=f"s3://{BUCKET}/work",
        edges={"link": {"path": f"s3://{BUCKET}/edges/", **link}},
        spark=cluster.settings(s3_server.environment) | {"walk_memory_gb": 1e-5},
        train={"device": "cpu", "processes": 1},
        export={"shards": 1},
    )
    environment = cluster.driver_environment(s3_server.environment, project.folder)
    command = python_module("graphmill", "run", project.config_file, "--date", DATE)
    output, home = project.folder / "output.txt", f"{BUCKET}/work/job"

    def manifests(stage):
        return s3_server.files.glob(f"{home}/stages/{stage}-*/manifest.json")

    def wait_until(happened):
        while not (found := happened()):
            assert run.poll() is None, output.read_text()
            time.sleep(0.1)
        return found

    def destroy_a_worker_with_shuffle_files(after, within):
        wait_until(lambda: manifests(after))
        older = cluster.shuffle_files()
        worker, _ = wait_until(lambda: cluster.shuffle_files() - older).pop()
        cluster.destroy_worker(worker)
        assert not manifests(within)

    cluster.start_worker("first")
    cluster.start_worker("second")
    with output.open("wb") as file, child(command, environment, stdout=file, stderr=subprocess.STDOUT) as run:
        destroy_a_worker_with_shuffle_files(after="validate", within="dataset")
        cluster.start_worker("third")
        destroy_a_worker_with_shuffle_files(after="dataset", within="walks")
        assert run.wait() == 0, output.read_text()

    [log] = s3_server.files.glob(f"{home}/runs/*/*/logs/spark-*")
    assert len(set(re.findall(rb"Lost executor (\d+)", s3_server.files.cat_file(log)))) >= 2
    assert "by shuffles" in output.read_text()
    for stage in (local.dataset, local.walks("main")):
        [manifest] = manifests(stage.name)
        outputs = json.loads(s3_server.files.cat_file(manifest))["output"], stage.manifest.output
        theirs, ours = (content(each | {"visits": []}) for each in outputs)  # shuffles leave the counting to training
        assert theirs == ours
    assert len(s3_server.files.glob(f"{home}/stages/walks-*/**/*.npy")) == 1

    reader = [sys.executable, "-c", READ_VERSION, f"s3://{home}"]
    read = subprocess.run(reader, env=environment, capture_output=True, text=True, check=False)
    assert read.returncode == 0, read.stderr
    version, ids, vectors = json.loads(read.stdout)
    assert version == f"{DATE}.1"
    assert sorted(ids) == sorted({str(node) for pairs in edges.values() for pair in pairs for node in pair})
    assert np.shape(vectors) == (len(ids), MODEL["dim"])
    assert np.isfinite(vectors).all()
    assert np.any(vectors, axis=1).all()
