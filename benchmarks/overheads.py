"""What a run costs before it does any work, and what sharing the cores costs. `python -m benchmarks.overheads`

Each figure is from a second run, when the kernels are compiled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.results import report
from benchmarks.sessions import write_sessions
from benchmarks.trial import DATE, Trial

_DAGS = Path(__file__).parents[1] / "dags"


def _timed(module: str, *arguments: object, **variables: str) -> float:
    started, command = time.monotonic(), [sys.executable, "-m", module, *map(str, arguments)]
    subprocess.run(command, env=os.environ | variables, check=True, stdout=sys.stderr)
    return time.monotonic() - started


def fixed(folder: Path) -> dict[str, float]:
    np.savetxt(edges := folder / "tiny.csv", np.random.default_rng(0).integers(40, size=(100, 2)), "%d", ",")
    embed = [_timed("graphmill", "embed", edges, "--out", folder / name) for name in ("first", "second")][-1]
    Trial(folder).configure({"main": {"algorithm": "deepwalk"}}, edges={"link": {"path": edges.name}})
    variables = {"AIRFLOW_HOME": f"{folder}/airflow", "GRAPHMILL_CONFIGS": str(folder)}
    variables |= {"AIRFLOW__CORE__DAGS_FOLDER": str(_DAGS), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    _timed("airflow", "db", "migrate", **variables)
    dag = _timed("airflow", "dags", "test", "bench", DATE, **variables)
    return {"graphmill embed, 100 edges": embed, "airflow dags test, 100 edges": dag}


def sharing(folder: Path) -> dict[str, float]:
    """The train stage of SR-GNN, which has the most barriers between its threads."""
    write_sessions(log := folder / "log.txt", 30_000, 20_000, 0)
    trials = [Trial(Path(tempfile.mkdtemp(dir=folder))) for _ in range(3)]
    for trial in trials:
        trial.configure({"main": {"algorithm": "srgnn", "epochs": 1}}, sessions={"path": str(log), "format": "lines"})
        trial.execute("walks")
    alone = trials[0].execute("train")
    with ThreadPoolExecutor(2) as pool:
        beside = max(pool.map(lambda trial: trial.execute("train"), trials[1:]))
    return {"srgnn, alone": alone, "srgnn, beside another": beside}


def main() -> None:
    measures = {"fixed": fixed, "sharing": sharing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=" or ".join(measures))
    parser.add_argument("--json", type=Path)
    arguments, rows = parser.parse_args(), []
    for name in arguments.measures:
        with tempfile.TemporaryDirectory() as folder:
            rows += [{"what": what, "seconds": round(each, 1)} for what, each in measures[name](Path(folder)).items()]
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
