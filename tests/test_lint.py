"""The checks of `make lint` that take a minute. As tests they run beside the others, and leave no core idle."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("checker", ["mypy", "lint-imports"])
def test_the_source_passes(checker):
    done = subprocess.run([Path(sys.executable).with_name(checker)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
