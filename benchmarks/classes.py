"""Node classes from DeepWalk's vectors, beside gensim on the same walks. `python -m benchmarks.classes DATA/...`

The tools differ by less than one run does from the next, so each figure is the mean of several seeds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.contest import Contest
from benchmarks.peers import require_peers
from benchmarks.results import report
from benchmarks.time_to_quality import ours, theirs

_WALKS = {"walks_per_node": 10, "walk_length": 40, "window": 5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--json", type=Path)
    arguments, rows = parser.parse_args(), []
    require_peers()
    for folder in arguments.folders:
        for tool, run in (("deepwalk", ours), ("gensim", theirs)):
            runs = []
            for seed in range(arguments.seeds):
                with tempfile.TemporaryDirectory() as scratch:
                    runs.append(run(Contest(folder, Path(scratch), seed), tool, _WALKS)[1])
            means = {name: round(float(np.mean([each[name] for each in runs])), 3) for name in runs[0]}
            rows.append({"graph": folder.name, "tool": tool, **means})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
