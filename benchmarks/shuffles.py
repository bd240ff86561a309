"""The walks stage by shuffles, beside the mapped graph. `python -m benchmarks.shuffles`

The graph is generated. The command fails unless both ways store the same bytes.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.power_law import write_edges
from benchmarks.results import report
from benchmarks.trial import Trial, open_run

_MODELS: list[dict[str, Any]] = [
    {"algorithm": "deepwalk", "walks_per_node": 1},
    {"algorithm": "node2vec", "walks_per_node": 1, "p": 0.5, "q": 2},
    {"algorithm": "line", "epochs": 1},
]
_ROWS_PER_NODE = 5
_BUDGET_PER_NODE = 100  # bytes, which is about half of what the mapped graph takes


def compare(trial: Trial, model: dict[str, Any], num_nodes: int) -> dict[str, Any]:
    seconds, checksums = {}, []
    for way, spark in {"mapped": {}, "by shuffles": {"walk_memory_gb": num_nodes * _BUDGET_PER_NODE / 1e9}}.items():
        trial.configure({"main": model}, edges={"link": {"path": "link"}}, graph={"shards": 8}, spark=spark)
        trial.execute("graph")
        seconds[f"seconds, {way}"] = round(trial.execute("walks"), 1)
        stage = open_run(trial.config).walks("main")
        checksums.append([part.sha256 for part in stage.output.walks.parts])
        steps = stage.output.walks.rows * (stage.output.walks.row_shape[0] - 1)
        stage.discard()
    if checksums[0] != checksums[1]:
        sys.exit(f"failed: the two ways gave {model['algorithm']} different walks")
    return {"model": model["algorithm"], "million steps": round(steps / 1e6), **seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_edges(Path(scratch, "link"), arguments.nodes, arguments.nodes, _ROWS_PER_NODE * arguments.nodes, 0)
        rows = [compare(Trial(Path(scratch)), model, arguments.nodes) for model in _MODELS]
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
