"""One Airflow DAG for each graphmill config in the folder that GRAPHMILL_CONFIGS names."""

import os
from pathlib import Path

from graphmill.airflow import make_dags

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "shop"

for dag in make_dags(os.environ.get("GRAPHMILL_CONFIGS") or EXAMPLE):
    globals()[f"dag_{dag.dag_id}"] = dag
