"""Recommenders on a standalone Spark cluster that shares nothing but S3, and loses a worker while it fits."""

import json
import re
import subprocess
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from graphmill.runtime.processes import child, python_module
from models.test_shards import CLICK, FOR_USER, lists_of, write_log
from project import DATE
from s3_server import BUCKET

pytestmark = pytest.mark.slow


def test_a_cluster_that_loses_a_worker_makes_the_lists_that_threads_make(project, s3_server, cluster):
    write_log(project)
    project.run(edges={"click": CLICK}, models={"main": {"algorithm": "blend", "topk": {"for_user": FOR_USER}}})
    files, home = s3_server.files, f"{BUCKET}/work/job"
    files.pipe_file(f"{BUCKET}/log.csv", (project.folder / "log.csv").read_bytes())
    project.configure(
        workdir=f"s3://{BUCKET}/work",
        edges={"click": CLICK | {"path": f"s3://{BUCKET}/log.csv"}},
        graph={"shards": 2},
        spark=cluster.settings(s3_server.environment),
    )
    command = python_module("graphmill", "run", project.config_file, "--date", DATE)
    output, environment = (
        project.folder / "output.txt",
        cluster.driver_environment(s3_server.environment, project.folder),
    )

    cluster.start_worker("first")
    cluster.start_worker("second")
    with output.open("wb") as file, child(command, environment, stdout=file, stderr=subprocess.STDOUT) as run:
        # An executor maps a product's matrix in the middle of a fit's job.
        while not (mapped := list(cluster.folder.glob("*/work/*/*/mapped.lock"))):
            assert run.poll() is None, output.read_text()
            time.sleep(0.1)
        cluster.destroy_worker(mapped[0].relative_to(cluster.folder).parts[0])
        assert not files.glob(f"{home}/stages/train-*/manifest.json")
        assert run.wait() == 0, output.read_text()

    assert any(
        re.search(rb"Lost executor \d+", files.cat_file(log)) for log in files.glob(f"{home}/runs/*/*/logs/spark-*")
    )
    assert not [name for name in files.find(f"{home}/stages") if "/scratch/" in name]
    version = json.loads(files.cat_file(f"{home}/current.json"))["path"]
    [part] = files.glob(f"{home}/{version}/main/topk/for_user/*")
    found, expected = pq.read_table(files.open(part)).to_pylist(), lists_of(project)
    assert len(found) == len(expected)
    assert np.mean([len({*row["neighbors"]} & {*expected[row["id"]]}) / 5 for row in found]) > 0.97
