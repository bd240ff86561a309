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
from graphmill.runtime.usage import usable_cores

_FLOP_PER_PAIR = 6 * 3 * 2 * 128  # a target and five negatives, each with a dot product and two updates


def sgemm_rate() -> float:
    """Flop a second, in the best of ten products each by torch and NumPy, whose libraries suit different CPUs."""
    torch.set_num_threads(usable_cores())
    tensor, times = torch.randn(2048, 2048), []
    for matrix in 10 * [tensor] + 10 * [tensor.numpy()]:
        started = time.monotonic()
        matrix @ matrix
        times.append(time.monotonic() - started)
    return 2 * len(tensor) ** 3 / min(times)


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
    share = metrics["pairs"] * _FLOP_PER_PAIR / metrics["seconds"] / sgemm
    return [
        {
            "graph": contest.name,
            "walks a node": walks["walks_per_node"],
            "trainer": name,
            "seconds": round(work["seconds"], 2),
            "million pairs/s": round(work["pairs"] / work["seconds"] / 1e6, 2),
            "share of sgemm": f"{share:.0%} of {sgemm / 1e9:.0f} GFLOP/s" if name == "graphmill" else "",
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
        contest.configure({"algorithm": "deepwalk", "walks_per_node": 1, "walk_length": 2}).execute("train")  # compiles
        results = [compare(contest, {"walks_per_node": count, **shape}) for count in arguments.walks_per_node]
    report([row for rows in results for row in rows], arguments.json)


if __name__ == "__main__":
    main()
