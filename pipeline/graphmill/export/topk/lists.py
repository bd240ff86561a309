"""One part file of a top-K list."""

import numpy as np
import pyarrow as pa

from graphmill.export.topk.index import search_index
from graphmill.export.topk.queries import make_queries, read_targets
from graphmill.ranking.topk import search_exactly
from graphmill.store.chunks import NodeChunk, read_ids
from graphmill.store.outputs import Status
from graphmill.store.parts import Array
from graphmill.store.run import Run


def make_lists(
    run: Run, model: str, name: str, chunk: NodeChunk, ids: pa.Array, vectors: Array, statuses: Array
) -> pa.Table:
    """A list for each node of the chunk that has a vector. One with few candidates is short, never padded."""
    settings, stage = run.config.models[model].topk[name], run.index(model)
    served = np.flatnonzero(statuses != Status.cold)
    queries = make_queries(run, settings, chunk.start + served, vectors[served])
    if index := stage.output.indexes.get(name):
        best = search_index(queries, stage.folder, index, settings.k)
    else:
        best = search_exactly(queries, read_targets(run, model, settings), settings.k)
    neighbors = read_ids(run.graph.folder, run.graph.output.type_named(settings.to), best.indices[best.filled])
    return best.as_table(ids.take(served), neighbors)
