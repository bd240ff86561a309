"""An Airflow DAG, and its monitor, for each graphmill config in the folder that GRAPHMILL_CONFIGS names."""

import os
from pathlib import Path

from graphmill.airflow import make_dags, make_monitors

CONFIGS = os.environ.get("GRAPHMILL_CONFIGS") or Path(__file__).resolve().parent.parent / "examples" / "shop"

for dag in (*make_dags(CONFIGS), *make_monitors(CONFIGS)):
    globals()[f"dag_{dag.dag_id}"] = dag
