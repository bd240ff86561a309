import json
import math
import os
import uuid
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

from forking.server import fork_server
from graphmill.config.schema import Spark as SparkSettings
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location
from project import Project
from shortcuts import compile_data_docs_once, train_lone_ranks_here

# A GPU host has only the trainer's packages, and `pytest -m gpu` must still collect there.
_HAS_DEV_EXTRA = all(find_spec(name) for name in ("pyspark", "airflow", "hypothesis", "gensim"))

# The suite starts hundreds of processes, most of which spend longer starting than working.
_QUICK_STARTS = {
    # Its threads spin for a while in every process that imports NumPy.
    "OPENBLAS_NUM_THREADS": "1",
    "SPARK_LAUNCHER_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    # The shared Spark lives for many runs, and so needs more room for compiled code than one run does.
    "SPARK_SUBMIT_OPTS": "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:MetaspaceSize=256m "
    "-XX:ReservedCodeCacheSize=240m -Dspark.sql.codegen.cache.maxEntries=2000",
}


def pytest_ignore_collect(collection_path):
    if _HAS_DEV_EXTRA:
        return None
    if collection_path.is_dir():  # whose conftest.py would be imported
        return not any(collection_path.rglob("test_gpu*.py"))
    return not collection_path.name.startswith("test_gpu")


def pytest_configure(config):
    for name, value in _QUICK_STARTS.items():
        os.environ.setdefault(name, value)
    if _HAS_DEV_EXTRA:
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
        settings.load_profile("seeded")
        compile_data_docs_once()
        if "GRAPHMILL_FORKS" not in os.environ:  # xdist's workers share one
            cleanup = ExitStack()
            # One thread, as graphmill sets it for a rank: OpenMP reads that when torch is imported.
            variables = cleanup.enter_context(fork_server("graphmill", os.environ | {"OMP_NUM_THREADS": "1"}))
            cleanup.enter_context(patch.dict(os.environ, variables))
            config.add_cleanup(cleanup.close)


def pytest_collection_modifyitems(items):
    """Files with no slow test come last, so that xdist's workers end together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def _lone_ranks_train_here():
    with train_lone_ranks_here():
        yield


@pytest.fixture(scope="module", autouse=True)
def _plain_maps(request):
    """t-SNE takes a second for each report. Outside the report's tests, a map has the plain layout of a few points."""
    with pytest.MonkeyPatch.context() as patched:
        if request.path.parent.name != "report":
            patched.setattr("graphmill.report.layout._FEWEST_POINTS", math.inf)
        yield


class SharedSpark(LazySpark):
    """A process has one JVM. A run that starts a Spark of its own joins this one, and ends it when it is done."""

    @property
    def session(self):
        if self._session and self._session.sparkContext._jsc is None:
            self.close()
        return super().session


class SparkForSql(LazySpark):
    """Like a small run with no `spark` section, it runs tasks on threads. For SQL it borrows a session."""

    def __init__(self, lender):
        super().__init__(SparkSettings(), lender.log_file)
        self._lender = lender

    @property
    def session(self):
        return self._lender.session


@pytest.fixture(scope="session")
def real_spark(tmp_path_factory):
    """One Spark session for all tests, which runs every task. It starts when a stage first asks for it."""
    log_file = Location(str(tmp_path_factory.mktemp("spark") / "spark.log"))
    shared = SharedSpark(SparkSettings(master="local[2]"), log_file)
    yield shared
    shared.close()


@pytest.fixture(scope="session")
def spark(real_spark):
    threads = SparkForSql(real_spark)
    yield threads
    threads.close()


@pytest.fixture
def project(tmp_path, spark):
    return Project(tmp_path, spark)


@pytest.fixture
def on_spark(project, real_spark):
    """Spark runs the project's tasks, in processes of its own."""
    project.spark = real_spark


@pytest.fixture
def s3_server(tmp_path_factory):
    from s3_server import S3Server

    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def cluster(tmp_path_factory):
    from spark_cluster import SparkCluster

    with SparkCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start_master()
        yield cluster


@pytest.fixture
def no_forks(monkeypatch):
    """Processes start as they do for a user, and not from the fork server."""
    monkeypatch.delenv("GRAPHMILL_FORKS", raising=False)


@pytest.fixture
def tamper(monkeypatch):
    """Processes started from here on import `train/sabotage/sitecustomize.py`, which reads the given variables."""

    def arrange(**variables):
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "train/sabotage"), prepend=os.pathsep)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return arrange


@pytest.fixture
def sabotage(tamper, tmp_path):
    """Arrange a fault in the processes started from here on. Returns a file that exists once it has struck."""

    def arrange(action, event="step", count=10, rank=1):
        marker = tmp_path / f"struck-{uuid.uuid4().hex}"
        plan = {"action": action, "event": event, "count": count, "rank": rank, "marker": str(marker)}
        tamper(SABOTAGE=json.dumps(plan))
        return marker

    return arrange


@pytest.fixture
def on_cards(tamper, no_forks):
    """Returns the `train` settings for a number of ranks on cards. On a host with too few, the ranks share one."""
    import torch

    if not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")

    def settings(num_ranks):
        if torch.cuda.device_count() < num_ranks:
            tamper(SHARE_A_CARD="1")
        return {"device": "cuda", "processes": num_ranks, "max_restarts": 0}

    return settings
