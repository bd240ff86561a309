"""The kernels of executors and training hosts, where neither the package's folder nor the home can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import graphmill
from graphmill.walks.sampling import mix

# Root ignores permissions unless it gives up that right.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
PROGRAM = """
import graphmill.train.skipgram.cpu_kernel, graphmill.walks.kernels, graphmill.walks.shuffle.kernels
from graphmill.walks import sampling
print(sampling.mix(1, 2), sampling.mix.stats.cache_path, sampling.__file__)
"""


@pytest.mark.parametrize(("package", "has_cache"), [("site", False), ("site.zip", False), ("site", True)])
def test_kernels_run_and_are_cached_only_where_that_can_be_written(tmp_path, package, has_cache):
    host = tmp_path / "host"
    shutil.copytree(Path(graphmill.__file__).parent, host / "site/graphmill", ignore=lambda *_: ["__pycache__"])
    shutil.make_archive(host / "site", "zip", host / "site")
    folders = [folder for folder, _, _ in os.walk(host)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(host), "PYTHONPATH": str(host / package)}
    environment |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if has_cache else {}
    for folder in folders:
        os.chmod(folder, 0o555)
    done = subprocess.run(
        [*AS_A_USER, sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=False
    )
    for folder in folders:
        os.chmod(folder, 0o755)
    assert done.returncode == 0, done.stderr
    drawn, cache, source = done.stdout.split()
    assert (int(drawn), Path(source)) == (mix(1, 2), host / package / "graphmill/walks/sampling.py")
    assert (cache != "None") == has_cache == any(tmp_path.rglob("*.nbi"))
