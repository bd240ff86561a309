"""How fast a host feeds the trainers, with the skip-gram kernel left out. `python -m benchmarks.feeding`

Skip-gram's rate is for each CPU second of taking the visits, and of reading and verifying one epoch of samples, in
sweeps of a GPU's size. A neural step is timed on one graph and on another with ten times the nodes.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.results import report
from graphmill.cli.selftest import synthetic
from graphmill.cli.selftest.jobs import neural_job
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray, Visits, Walks
from graphmill.train.distributed.group import Group
from graphmill.train.distributed.heartbeat import Heartbeat
from graphmill.train.job import Job
from graphmill.train.neural.gnn.objectives import graph_objective
from graphmill.train.neural.trainer import Trainer, agree_on_placement
from graphmill.train.skipgram.layout import pairs_per_walk
from graphmill.train.skipgram.samples import count_visits, read_sweeps
from graphmill.walks.generate import NODES_PER_PART, VISITS_PER_COUNT, write_feed
from graphmill.walks.visits import count_rows

_SWEEP_PAIRS = 1 << 25
_STEPS = 20


def _group(job: Job, folder: Path) -> Group:
    os.environ.update(RANK="0", WORLD_SIZE="1", LOCAL_WORLD_SIZE="1")
    return Group(job.settings, torch.device("cpu"), Heartbeat(folder, 0))


def skipgram(folder: Path, algorithm: str, num_nodes: int) -> dict[str, Any]:
    """The walks are random rows, stored and counted as by the walks stage."""
    job, _ = synthetic.make_job(folder, {"algorithm": algorithm, "epochs": 1}, {}, 100)
    length, root, random = job.walks.walks.row_shape[0], Location(job.walks_url), np.random.default_rng(0)
    stored, visits = [], []
    for task in range(2):
        counts, own = np.zeros((num_nodes, 1 + (length == 2)), np.uint32), []
        for part in range(1 + VISITS_PER_COUNT * counts.size // NODES_PER_PART):
            walks = (random.random((NODES_PER_PART // length, length), np.float32) ** 2 * (num_nodes - 2)).astype(
                np.int32
            )
            count_rows(walks, counts)
            own.append(write_feed(root, f"{task}-{part}", walks))
        stored += own
        visits.append(Visits(num_walks=sum(each.rows for each in own), counts=write_feed(root, f"{task}", counts)))
    whole = StoredArray.joined(stored)
    types = [job.types[0].model_copy(update={"count": num_nodes})]
    job = job.model_copy(
        update={"types": types, "walks": Walks(walks=whole, per_epoch=whole.rows, short=0, visits=visits)}
    )
    per_walk, group, rates = pairs_per_walk(job.model.context_window, length), _group(job, folder), []
    for is_cached in (False, True):
        for path in () if is_cached else folder.rglob("*.npy"):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started = time.process_time()
        count_visits(job, group)
        pairs = per_walk * sum(len(walks) for _, walks in read_sweeps(job, group, 0, int(_SWEEP_PAIRS / per_walk)))
        rates.append(pairs / (time.process_time() - started) / 1e6)
    result = f"{rates[0]:.0f} million pairs for each CPU second from the disk, and {rates[1]:.0f} from the page cache"
    return {"work": algorithm, "nodes": num_nodes, "result": result}


def neural_step(folder: Path, num_nodes: int) -> dict[str, Any]:
    job: Any = neural_job(folder, {"algorithm": "graphsage"}, synthetic.make_graph(num_nodes, degree=6))
    group = _group(job, folder)
    task = graph_objective(job, group, folder, job.model.network, None, agree_on_placement(job, group))
    trainer, times = Trainer(job, group, task, folder), []
    trainer._begin()
    for step in range(_STEPS):
        started = time.monotonic()
        trainer._step(step)
        times.append(time.monotonic() - started)
    return {"work": "graphsage", "nodes": num_nodes, "result": f"{1000 * np.median(times):.0f} ms a step"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=13_806_619)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [skipgram(Path(scratch, name), name, arguments.nodes) for name in ("deepwalk", "line")]
        rows += [neural_step(Path(scratch, str(count)), count) for count in (arguments.nodes // 10, arguments.nodes)]
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
