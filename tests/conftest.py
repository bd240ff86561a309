import json
import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest

from graphmill.config.schema import Spark as SparkSettings
from graphmill.spark.session import LazySpark
from graphmill.store.location import Location
from project import Project

# A GPU host has only the trainer's packages, and `pytest -m gpu` must still collect there.
_HAS_DEV_EXTRA = all(find_spec(name) for name in ("pyspark", "airflow", "hypothesis", "gensim"))


def pytest_ignore_collect(collection_path):
    if not _HAS_DEV_EXTRA and collection_path.name.startswith("test_"):
        return not collection_path.name.startswith("test_gpu")
    return None


def pytest_configure():
    if _HAS_DEV_EXTRA:
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
        settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One real Spark session for all tests. It starts when a stage first asks for it."""
    shared = LazySpark(SparkSettings(master="local[2]"), Location(str(tmp_path_factory.mktemp("spark") / "spark.log")))
    yield shared
    shared.close()


@pytest.fixture
def project(tmp_path, spark):
    return Project(tmp_path, spark)


@pytest.fixture
def sabotage(monkeypatch, tmp_path):
    """Arrange a fault in the processes started from here on. Returns a file that exists once it has struck."""

    def arrange(action, event="step", count=10, rank=1):
        marker = tmp_path / f"struck-{uuid.uuid4().hex}"
        plan = {"action": action, "event": event, "count": count, "rank": rank, "marker": str(marker)}
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "train/sabotage"))
        monkeypatch.setenv("SABOTAGE", json.dumps(plan))
        return marker

    return arrange
