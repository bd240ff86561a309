"""GRAPE's walks and skip-gram, through `ensmallen`. Its threads are set by RAYON_NUM_THREADS."""

import json
import sys
import time

import numpy as np
from ensmallen import Graph, models

_LEARNING_RATE = 0.01  # the best on BlogCatalog of four from 0.003 to 0.1


def _read(edges: str) -> Graph:
    return Graph.from_csv(
        directed=False,
        edge_path=edges,
        edge_list_separator="\t",
        edge_list_header=False,
        sources_column_number=0,
        destinations_column_number=1,
        verbose=False,
    )


def walk(threads: int, edges: str, walks_per_node: int, walk_length: int) -> dict[str, float]:
    graph, times = _read(edges), []
    graph.enable(vector_sources=True)  # its fast mode
    for _ in range(3):
        started = time.monotonic()
        walks = graph.complete_walks(walk_length=walk_length, iterations=walks_per_node)
        times.append(time.monotonic() - started)
    return {"seconds": min(times), "steps": walks.size - len(walks)}


def train(threads: int, edges: str, walks_per_node: int, walk_length: int, window: int, out: str) -> dict[str, float]:
    """GRAPE's window is fixed, with one node fewer on the right. This one has about as many pairs as word2vec's."""
    graph, fixed = _read(edges), (window + 3) // 2
    graph.enable(vector_sources=True)
    model = models.SkipGram(
        embedding_size=128,
        window_size=fixed,
        number_of_negative_samples=5,
        walk_length=walk_length,
        iterations=walks_per_node,
        epochs=1,
        learning_rate=_LEARNING_RATE,
        verbose=False,
    )
    started = time.monotonic()
    vectors = model.fit_transform(graph)[0]
    seconds = time.monotonic() - started
    np.savez(out, ids=np.array(graph.get_node_names(), int), vectors=vectors)
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps({"walk": walk, "train": train}[sys.argv[1]](**json.loads(sys.argv[2]))))
