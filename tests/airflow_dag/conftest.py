import pytest

from airflow_dag.instance import Airflow


@pytest.fixture(scope="session")
def airflow(tmp_path_factory: pytest.TempPathFactory) -> Airflow:
    """An Airflow with its database set up. Each module that shares it adds a DAG of its own."""
    instance = Airflow(tmp_path_factory.mktemp("airflow"))
    instance.command("db", "migrate")
    return instance
