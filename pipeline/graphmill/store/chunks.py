"""A run's nodes and trained vectors, read a bounded chunk at a time."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import batch_starts
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Trained
from graphmill.store.parts import indices_in, normalize, overlapping, read_array, read_table
from graphmill.store.run import Run
from graphmill.store.tables import CHUNK_BYTES, read_rows

MAX_CHUNK_ROWS = 1 << 16
_EDGES_AT_ONCE = 2_000_000


class NodeChunk(NamedTuple):
    """The nodes `start:stop` of a type, by index. The cut does not depend on the number of shards."""

    type: NodeType
    number: int
    start: int
    stop: int

    @property
    def rows(self) -> tuple[int, int]:
        return self.type.first_row + self.start, self.type.first_row + self.stop


def chunk_rows(run: Run) -> int:
    models = run.config.models.values()
    # An entry of a list is an ID and a score.
    widest = max(max(4 * model.vector_dim, *(32 * each.k for each in model.topk.values()), 1) for model in models)
    return min(MAX_CHUNK_ROWS, CHUNK_BYTES // widest)


def chunks_of(run: Run, kind: NodeType) -> list[NodeChunk]:
    starts = range(0, kind.count, chunk_rows(run))
    return [NodeChunk(kind, number, start, min(start + starts.step, kind.count)) for number, start in enumerate(starts)]


def id_type(kind: NodeType) -> pa.DataType:
    return pa.int64() if kind.integer else pa.string()


def read_ids(root: Location, kind: NodeType, indices: Array) -> pa.Array:
    """The IDs of the nodes with these indices, reading only the parts that hold some."""
    wanted, order = np.unique(indices, return_inverse=True)
    found, start = [pa.array([], pa.string())], 0
    for part in kind.parts:
        first, last = np.searchsorted(wanted, [start, start + part.rows])
        if first < last:
            found += read_table(root, part, ["id"])["id"].take(wanted[first:last] - start).chunks
        start += part.rows
    return pa.concat_arrays(found).cast(id_type(kind)).take(order)


def read_chunk_ids(run: Run, chunk: NodeChunk) -> pa.Array:
    return read_ids(run.dataset.folder, chunk.type, np.arange(chunk.start, chunk.stop))


def find_indices(root: Location, kind: NodeType, ids: pa.Array) -> Array:
    """The index of the node with each ID, or -1."""
    indices, start = np.full(len(ids), -1), 0
    for part in kind.parts:
        places = indices_in(ids, read_table(root, part, ["id"])["id"])
        indices[places >= 0] = start + places[places >= 0]
        start += part.rows
    return indices


def read_degrees(root: Location, chunk: NodeChunk) -> Array:
    spans = overlapping(chunk.type.parts, chunk.start, chunk.stop)
    column = chunk.type.degree_column
    return np.concatenate(
        [np.empty(0, np.int64), *(read_table(root, part, [column])[column][a:b].to_numpy() for part, a, b in spans)]
    )


def spans_of(run: Run, chunk: NodeChunk) -> list[slice]:
    """Parts of a chunk with a bounded number of edges. The busiest nodes come first, so a chunk can have very many."""
    starts = batch_starts(read_degrees(run.dataset.folder, chunk), _EDGES_AT_ONCE).tolist()
    return [slice(*each) for each in pairwise([*starts, chunk.stop - chunk.start])]


def read_trained(root: Location, trained: Trained, start: int, stop: int) -> tuple[Array, Array]:
    """The embeddings of the rows `start:stop`, and the `Status` of each."""
    halves = [read_rows(root, trained.tables, table, start, stop) for table in trained.vectors]
    if len(halves) > 1:
        # LINE's two orders reach different lengths, and neither should outweigh the other.
        halves = [np.hstack([normalize(half) for half in halves])]
    vectors = halves[0] if halves else np.empty((stop - start, 0), np.float32)
    return vectors, read_rows(root, trained.tables, "status", start, stop)


def class_probabilities(run: Run, model: str, vectors: Array) -> Array:
    """What a supervised model makes of its vectors. They add up to 1, unless nodes may have several labels."""
    stage = run.train(model)
    weight, bias = (read_array(stage.folder, stage.output.weights[f"head.{name}"]) for name in ("weight", "bias"))
    logits = vectors @ weight.T + bias
    totals = np.logaddexp(logits, 0) if run.labels.output.several else np.logaddexp.reduce(logits, 1, keepdims=True)
    probabilities: Array = np.exp(logits - totals)
    return probabilities


def spread(count: int, most: int) -> Array:
    """At most so many indices, spread evenly over `count`, and so over the degrees too."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.int64))


def describe_drift(cosines: dict[str, list[float]]) -> dict[str, Any]:
    """From each type's cosines between the parent's vectors and today's."""
    return {
        kind: {
            "median_cosine": round(float(np.median(values)), 4),
            "p10_cosine": round(float(np.quantile(values, 0.1)), 4),
        }
        for kind, values in cosines.items()
        if values
    }
