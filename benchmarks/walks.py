"""The walk kernels beside PecanPy's and GRAPE's, on the same cores. `python -m benchmarks.walks DATA/cnr-2000 ...`

Kernels alone: the graph is loaded, the code is compiled, and the walks stay in memory.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.contest import Contest
from benchmarks.peers import require_peers, run_peer
from benchmarks.results import report
from benchmarks.trial import open_run
from graphmill.models.skipgram.node2vec import Node2Vec
from graphmill.runtime.usage import usable_cores
from graphmill.store.run import Run
from graphmill.walks.generate import NODES_PER_PART
from graphmill.walks.routes import make_routes
from graphmill.walks.sampler import Sampler

_LENGTH = 80
_WALKS = 400_000  # about
_PECANPY_WALKS = 10_000


def steps_per_second(run: Run, folder: Path, model: Node2Vec) -> float:
    """A thread for each core makes one part after another, as Spark's tasks do. The best of three."""
    graph, times = run.graph, []
    sampler = Sampler(model.samples(), make_routes(run.config, model.samples(), graph), graph, run.config.seed)
    arcs, count = sampler.load(folder / "arcs", run.dataset.folder), model.walks_per_node * graph.num_nodes
    starts = range(0, count, NODES_PER_PART // _LENGTH)
    with ThreadPoolExecutor(usable_cores()) as pool:
        for _ in range(3):
            started = time.monotonic()
            list(pool.map(lambda start: sampler.sample(arcs, start, min(start + starts.step, count)), starts))
            times.append(time.monotonic() - started)
    return count * (_LENGTH - 1) / min(times)


def compare(source: Path) -> list[dict[str, Any]]:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(source, Path(scratch))
        (trial := contest.configure({"algorithm": "deepwalk"})).execute("graph")
        run = open_run(trial.config)
        shape = {"walks_per_node": max(1, _WALKS // run.graph.num_nodes), "walk_length": _LENGTH}
        peers = {
            "PecanPy": (0.25, {"p": 0.25, "q": 0.25, "num_walks": _PECANPY_WALKS, "walk_length": _LENGTH}),
            "GRAPE": (1, shape),
        }
        for peer, (bias, options) in peers.items():
            ours = steps_per_second(run, contest.folder, Node2Vec(algorithm="node2vec", p=bias, q=bias, **shape))
            measured = run_peer(peer.lower(), "walk", edges=contest.edges, **options)
            theirs = measured["steps"] / measured["seconds"]
            rows.append(
                {
                    "graph": contest.name,
                    "p = q": bias,
                    "peer": peer,
                    "its million steps/s": round(theirs / 1e6, 2),
                    "graphmill's": round(ours / 1e6, 1),
                    "times": round(ours / theirs, 1),
                }
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    require_peers()
    report([row for folder in arguments.folders for row in compare(folder)], arguments.json)


if __name__ == "__main__":
    main()
