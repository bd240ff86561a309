"""PecanPy in the modes that it recommends for large sparse graphs. Its threads are set by NUMBA_NUM_THREADS."""

import json
import sys
import time

import numpy as np
from numba_progress import ProgressBar
from pecanpy.pecanpy import FirstOrderUnweighted, SparseOTF


def _read(threads: int, edges: str, p: float, q: float) -> SparseOTF:
    graph = SparseOTF(p=p, q=q, workers=threads, random_state=0)
    graph.read_edg(edges, weighted=False, directed=False)
    return graph


def walk(threads: int, edges: str, p: float, q: float, num_walks: int, walk_length: int) -> dict[str, float]:
    """Its kernel alone: compiled ahead, and without turning the walks into lists of strings. The best of three."""
    graph, times = _read(threads, edges, p, q), []
    starts = (np.random.default_rng(0).permutation(max(num_walks, graph.num_nodes)) % graph.num_nodes).astype(np.uint32)
    functions = graph.get_has_nbrs(), graph.get_move_forward()
    with ProgressBar(total=num_walks, disable=True) as progress:
        for count in (1, *[num_walks] * 3):
            started = time.monotonic()
            graph._random_walks(count, walk_length - 1, 0, starts[:count], *functions, progress)
            times.append(time.monotonic() - started)
    return {"seconds": min(times[1:]), "steps": num_walks * (walk_length - 1)}


def train(threads: int, edges: str, walks_per_node: int, walk_length: int, window: int, out: str) -> dict[str, float]:
    """DeepWalk, in PecanPy's own mode for it. It trains with gensim, and the seconds include the walks."""
    graph = FirstOrderUnweighted(workers=threads, random_state=0)
    graph.read_edg(edges, weighted=False, directed=False)
    started = time.monotonic()
    vectors = graph.embed(128, walks_per_node, walk_length - 1, window)
    seconds = time.monotonic() - started
    np.savez(out, ids=np.array(graph.nodes, int), vectors=vectors)
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps({"walk": walk, "train": train}[sys.argv[1]](**json.loads(sys.argv[2]))))
