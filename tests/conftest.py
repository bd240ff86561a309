from importlib.util import find_spec

import pytest

from graphmill.config.schema import Spark as SparkSettings
from graphmill.spark.session import Spark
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
    shared = Spark(SparkSettings(master="local[2]"), Location(str(tmp_path_factory.mktemp("spark") / "spark.log")))
    yield shared
    shared.close()


@pytest.fixture
def project(tmp_path, spark):
    return Project(tmp_path, spark)
