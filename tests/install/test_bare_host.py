"""A GPU host has only the trainer's packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ABSENT = ["pyspark", "py4j", "great_expectations", "airflow", "hypothesis", "gensim", "faiss", "psycopg", "redis"]
ABSENT += ["optuna", "s3fs", "deltalake", "pyiceberg", "apprise", "playwright"]
COLLECT = f"""
import sys, pytest
sys.modules.update(dict.fromkeys({ABSENT}))
sys.exit(pytest.main(["-m", "gpu", "--collect-only", "-q", "-p", "no:cacheprovider"]))
"""


@pytest.mark.slow
def test_the_gpu_tests_are_collected_without_the_other_extras(no_forks):
    environment, root = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, Path(__file__).parents[2]
    result = subprocess.run([sys.executable, "-c", COLLECT], cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "test_cards_hold_the_cpus_quality" in result.stdout
