"""The DAG factory. This is the only package that imports Airflow."""

from graphmill.airflow.factory import make_dag, make_dags
from graphmill.airflow.monitor import make_monitors

__all__ = ["make_dag", "make_dags", "make_monitors"]
