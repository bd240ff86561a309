import pytest

from airflow_dag.instance import Airflow
from forking.server import fork_server


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    """An Airflow with its database set up. Each module that shares it adds a DAG of its own."""
    instance = Airflow(tmp_path_factory.mktemp("airflow"))
    instance.command("db", "migrate")
    with fork_server("airflow", instance.env) as variables:
        instance.env |= variables
        yield instance
