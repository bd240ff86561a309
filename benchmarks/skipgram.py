"""Skip-gram training beside gensim and GRAPE, on the same cores. `python -m benchmarks.skipgram DATA/blogcatalog`

gensim trains on graphmill's walks. GRAPE can only train on its own, which it samples as it goes.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.contest import Contest
from benchmarks.peers import require_peers, run_peer
from benchmarks.results import report
from benchmarks.trial import open_run
from graphmill.usage import usable_cores

_FLOP_PER_PAIR = 6 * 3 * 2 * 128  # a target and five negatives, each with a dot product and two updates


def sgemm_rate() -> float:
    """The best of ten products, in flop a second."""
    torch.set_num_threads(usable_cores())
    matrix, times = torch.randn(2048, 2048), []
    for _ in range(10):
        started = time.monotonic()
        matrix @ matrix
        times.append(time.monotonic() - started)
    return 2 * len(matrix) ** 3 / min(times)


def compare(contest: Contest, walks: dict[str, int]) -> list[dict[str, Any]]:
    trial, out = contest.configure({"algorithm": "deepwalk", **walks}), contest.folder / "theirs.npz"
    trial.execute("walks")
    sgemm, whole = sgemm_rate(), trial.execute("train")
    trial.execute()
    metrics, ours = trial.metrics(), trial.load()
    results = {"graphmill": (metrics, quality := contest.score(ours.ids(), ours.vectors()))}
    results["graphmill, with start-up"] = ({**metrics, "seconds": whole}, quality)
    corpus = contest.write_corpus(open_run(trial.config))
    gensim = run_peer("gensim", "train", corpus=corpus, window=walks["window"], out=out)
    results["gensim"] = ({**gensim, "pairs": metrics["pairs"]}, contest.score(**np.load(out)))
    grape = run_peer("grape", "train", edges=contest.edges, out=out, **walks)
    results["GRAPE"] = (grape, contest.score(**np.load(out)))
    return [
        {
            "walks a node": walks["walks_per_node"],
            "trainer": name,
            "seconds": round(work["seconds"], 1),
            "million pairs/s": round(work["pairs"] / work["seconds"] / 1e6, 2),
            "sgemm GFLOP/s": round(sgemm / 1e9) if name == "graphmill" else "",
            "share of sgemm": round(work["pairs"] * _FLOP_PER_PAIR / work["seconds"] / sgemm, 2)
            if name == "graphmill"
            else "",
            **scores,
        }
        for name, (work, scores) in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--walks-per-node", type=int, nargs="+", default=[2, 5, 10])
    parser.add_argument("--walk-length", type=int, default=80)
    parser.add_argument("--window", type=int, default=10)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    require_peers()
    shape = {"walk_length": arguments.walk_length, "window": arguments.window}
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(arguments.folder, Path(scratch))
        rows = [
            row for count in arguments.walks_per_node for row in compare(contest, {"walks_per_node": count, **shape})
        ]
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
