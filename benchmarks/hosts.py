"""GraphSAGE on one host and on two, with its table whole and sharded. `python -m benchmarks.hosts`

Each host is a supervisor with its own torchrun agent and rank. They share this machine, and meet as real hosts do.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.results import report
from graphmill.cli.selftest.jobs import neural_job
from graphmill.cli.selftest.synthetic import make_graph, quality, read_vectors, retarget
from graphmill.store.location import Location
from graphmill.store.outputs import Trained
from graphmill.store.stage import Stage
from graphmill.train.distributed.supervisor import supervise
from graphmill.train.job import Job
from graphmill.train.settings.placement import GraphSize


def train(job: Job) -> Trained:
    stage = Location(job.stage_url)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: supervise(job, host, stage.parent / f"{host}.log"), range(job.settings.hosts)))
    return Stage("train", stage, Trained).output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    graph, rows, first = make_graph(arguments.nodes), [], None
    with tempfile.TemporaryDirectory() as scratch:
        base: Any = neural_job(Path(scratch), {"algorithm": "graphsage", "max_steps": 100}, graph)
        short = {"memory_gb": 0.75 * base.model.table_bytes(GraphSize(arguments.nodes)) / 1e9}
        for number, settings in enumerate([{}, {"hosts": 2}, {"hosts": 2, **short}]):
            job = retarget(base, Path(scratch, str(number)), {"device": "cpu", **settings})
            vectors = read_vectors(job, trained := train(job))
            first = vectors if first is None else first
            rows.append(
                {
                    "hosts": trained.metrics["hosts"],
                    "shards": trained.metrics["partitions"],
                    "seconds": round(trained.metrics["seconds"], 1),
                    "quality": round(quality(vectors, graph), 3),
                    "mean cosine with the first": round(float(np.mean((vectors * first).sum(1))), 5),
                }
            )
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
