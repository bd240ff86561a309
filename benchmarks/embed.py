"""File in to vectors out, start-up included. `python -m benchmarks.embed DATA/cnr-2000`

node2vec beside PecanPy with gensim, and beside Spark MLlib, which is given graphmill's walks for nothing. First comes
the fixed cost: a file of 100 edges, the second time, so that the kernels are compiled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import graphmill
from benchmarks.contest import Contest
from benchmarks.peers import require_peers, run_peer
from benchmarks.results import report
from benchmarks.trial import DATE, open_run


def timed_embed(edges: Path, out: Path, **options: object) -> float:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in {"out": out, "date": DATE, **options}.items()]
    on_cpu, started = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}, time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "graphmill", "embed", edges, *flags], env=on_cpu, check=True, stdout=sys.stderr
    )
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--walks-per-node", type=int, default=10)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    require_peers()
    walks = {"p": 0.25, "q": 0.25, "walks_per_node": arguments.walks_per_node, "walk_length": 40, "window": 5}
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(arguments.folder, folder := Path(scratch))
        np.savetxt(tiny := folder / "tiny.csv", np.random.default_rng(0).integers(40, size=(100, 2)), "%d", ",")
        fixed = [timed_embed(tiny, folder / name) for name in ("first", "second")][-1]
        seconds, out = timed_embed(contest.edges, folder / "ours", algorithm="node2vec", **walks), folder / "theirs.npz"
        ours = graphmill.load(folder / "ours/embeddings")
        results = {"graphmill embed": (seconds, contest.score(ours.ids(), ours.vectors()))}
        pecanpy = run_peer("pecanpy", "embed", edges=contest.edges, out=out, **walks)
        results["PecanPy with gensim"] = (pecanpy["whole"], contest.score(**np.load(out)))
        corpus = contest.write_corpus(open_run(folder / "ours/config.yaml"))
        mllib = run_peer("mllib", "train", corpus=corpus, window=walks["window"], out=out)
        results["Spark MLlib"] = (mllib["whole"], contest.score(**np.load(out)))
    rows = [
        {
            "graph": contest.name,
            "tool": tool,
            "seconds": round(its),
            "times graphmill": round(its / seconds, 1),
            **scores,
        }
        for tool, (its, scores) in results.items()
    ]
    rows.append(dict.fromkeys(rows[0], "") | {"graph": "100 edges", "tool": "graphmill embed", "seconds": round(fixed)})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
