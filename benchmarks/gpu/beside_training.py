"""The work that uses a card from a task's own process. CUDA is started, and the kernels are compiled, beforehand."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.gpu.result import Result, rate
from graphmill.cli.selftest import synthetic
from graphmill.config.train import Train
from graphmill.models.spectral.linalg import compile_kernels
from graphmill.models.spectral.methods import prone
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.runtime.gpu.choice import MIN_VALUES, allowing_gpu, gpu_for

_DIM, _ITERATIONS, _K = 128, 3, 20
_NUM_QUERIES = {"cpu": 2_000, "cuda": 100_000}
_PART_ROWS = 1 << 16  # as the export reads the targets


def _on_each_device(options: Namespace) -> Iterator[str]:
    for device in dict.fromkeys(["cpu", options.device]):
        with allowing_gpu(Train(device=device)):
            if gpu := gpu_for(MIN_VALUES):
                ones = gpu.put(np.ones((2, 2), np.float32))
                gpu.get(ones @ ones)
            yield device


def spectral(_: Path, options: Namespace) -> Iterator[Result]:
    graph = synthetic.make_graph(options.nodes)
    matrix = sparse.csr_array((np.ones(len(graph.neighbors), np.float32), graph.neighbors, graph.offsets))
    compile_kernels()
    for device in _on_each_device(options):
        started = time.monotonic()
        vectors = prone(matrix, np.arange(options.nodes, dtype=np.uint64), _DIM, _ITERATIONS)
        seconds, quality = time.monotonic() - started, f"{synthetic.quality(vectors, graph):.3f}"
        yield Result("prone", device, rate(options.nodes, seconds, "nodes"), round(seconds, 1), quality)


def lists(_: Path, options: Namespace) -> Iterator[Result]:
    """Exact lists among all nodes. Quality is the share of the first hundred's entries that a full sort has too."""
    vectors = np.random.default_rng(0).standard_normal((options.nodes, _DIM), np.float32)
    nodes = Nodes("node", np.arange(len(vectors)), np.zeros(len(vectors), np.uint8), vectors)
    parts = [nodes[start : start + _PART_ROWS] for start in range(0, len(nodes), _PART_ROWS)]
    expected = np.argsort(-vectors[:100].astype(np.float64) @ vectors.T)[:, :_K]
    for device in _on_each_device(options):
        queries, started = Queries(nodes[: _NUM_QUERIES[device]], np.empty(0, np.int64)), time.monotonic()
        found = search_exactly(VectorScorer("dot"), queries, parts, _K)
        speed = rate(len(queries.nodes), time.monotonic() - started, "lists")
        yield Result("exact lists", device, speed, quality=f"{(found.indices[:100] == expected).mean():.3f}")
