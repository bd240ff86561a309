"""An epoch of SR-GNN on a large generated log, and lists from it. `python -m benchmarks.sessions`

Memory is the peak of all of a step's processes together.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

from benchmarks.results import report
from benchmarks.trial import Trial
from graphmill.runtime.usage import measure_usage

_MEAN_EXAMPLES = 3.85  # a session, as in Diginetica
_ASKED = 10_000


def write_sessions(path: Path, num_sessions: int, num_items: int, seed: int) -> None:
    """A session starts on an item drawn by a power law, and stays near it."""
    random = np.random.default_rng(seed)
    lengths = 1 + random.geometric(1 / _MEAN_EXAMPLES, num_sessions)
    starts = (random.random(num_sessions) ** 2 * num_items).astype(int)
    items = (starts.repeat(lengths) + random.integers(30, size=lengths.sum())) % num_items
    with path.open("w") as file:
        for stop, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True):
            file.write(" ".join(map(str, items[stop - length : stop].tolist())) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, nargs="+", default=[780_000, 7_800_000])
    parser.add_argument("--items", type=int, default=188_000)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    rows = []
    for num_examples in arguments.examples:
        with tempfile.TemporaryDirectory() as folder:
            trial, log, asked = Trial(Path(folder)), Path(folder, "log.txt"), Path(folder, "asked.txt")
            write_sessions(log, round(num_examples / _MEAN_EXAMPLES), arguments.items, 0)
            write_sessions(asked, _ASKED, arguments.items, 1)
            trial.run({"main": {"algorithm": "srgnn", "epochs": 1}}, sessions={"path": log.name, "format": "lines"})
            with measure_usage() as listing:
                subprocess.run(
                    trial.command("recommend", "--sessions", asked, "--out", f"{folder}/next.parquet"),
                    check=True,
                    stdout=sys.stderr,
                )
            [stage] = (json.loads(path.read_text()) for path in trial.home.glob("stages/train-*/manifest.json"))
            metrics, stats = trial.metrics(), trial.stats()["sessions"]
            rows.append(
                {
                    "examples": stats["num_examples"],
                    "items": stats["num_items"],
                    "seconds, whole run": round(trial.seconds),
                    "seconds, epoch": round(metrics["seconds"]),
                    "examples/s": round(metrics["examples"] / metrics["seconds"]),
                    "GB to train": round(stage["peak_memory"] / 1e9, 2),
                    f"seconds for {_ASKED:,} lists": round(listing.seconds),
                    "GB for the lists": round((listing.peak_memory - psutil.Process().memory_info().rss) / 1e9, 2),
                }
            )
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
