import pytest


@pytest.fixture(scope="session")
def spark(real_spark):
    """These tests are about the Spark stages, so Spark runs their tasks."""
    return real_spark
