"""What a model exports beside its vectors: its settings and weights, vectors by relation, and predicted labels."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphmill.config.topk import RULE_KEYS
from graphmill.export.formats import embedding_table, status_names
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import NodeChunk, class_probabilities
from graphmill.store.edge_types import EDGE_VECTORS
from graphmill.store.outputs import Status, relation_table
from graphmill.store.parts import as_lists, parquet_bytes, read_array
from graphmill.store.run import Run
from graphmill.store.tables import read_rows
from graphmill.store.weights import Weights, copied_weights

_RULES = RULE_KEYS - {"exclude"} | {"explain"}  # which a scorer does not need
_LABELS = 10
_NODES_AT_ONCE = 4096


def weight_files(run: Run, model: str) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield each file's path in the version, and its content."""
    settings, stage = run.config.models[model], run.train(model)
    inputs, sessions = settings.inputs(), run.config.sessions
    # The hyphen keeps this folder apart from those of the node types.
    arrays, files = copied_weights(stage.folder, stage.output.weights, f"{model}/state/network-weights")
    yield from files
    record = Weights(
        settings=settings.model_dump(
            mode="json", exclude={"topk": {"__all__": _RULES}, "evaluate": True, "shadow": True}
        ),
        item_type=sessions.item_type if sessions and inputs.data == "sessions" else None,
        classes=run.labels.output.classes if inputs.labels else [],
        arrays=arrays,
        edge_types=stage.output.edge_types,
    )
    yield Weights.path(model), record.to_bytes()
    if record.edge_types:
        vectors = read_array(stage.folder, stage.output.weights[EDGE_VECTORS])
        columns = {"forward": as_lists(vectors[::2]), "backward": as_lists(vectors[1::2])}
        yield f"{model}/edge_types.parquet", parquet_bytes(pa.table({"name": record.edge_types.names, **columns}))


def relation_vectors(
    run: Run, model: str, chunk: NodeChunk, ids: pa.Array, statuses: Array
) -> Iterator[tuple[str, pa.Table]]:
    """For each relation that the chunk's type takes part in."""
    stage = run.train(model)
    for name in stage.output.relations:
        if chunk.type.name in (run.config.edges[name].src_type, run.config.edges[name].dst_type):
            vectors = read_rows(stage.folder, stage.output.tables, relation_table(name), *chunk.rows)
            yield name, embedding_table(ids, vectors, status_names(statuses))


def predictions(run: Run, model: str, ids: pa.Array, vectors: Array, statuses: Array) -> pa.Table:
    """The likeliest labels of each node that has a vector, best first."""
    served, classes = np.flatnonzero(statuses != Status.cold), pa.array(run.labels.output.classes)
    orders, odds = [], []
    for some in np.array_split(served, 1 + len(served) // _NODES_AT_ONCE):
        probabilities = class_probabilities(run, model, vectors[some])
        orders.append(np.argsort(-probabilities, axis=1, kind="stable")[:, :_LABELS])
        odds.append(np.take_along_axis(probabilities, orders[-1], 1))
    best = np.concatenate(orders)
    return pa.table(
        {
            "id": ids.take(served),
            "label": classes.take(best[:, 0]),
            "labels": pa.FixedSizeListArray.from_arrays(classes.take(best.ravel()), best.shape[1]),
            "probabilities": as_lists(np.concatenate(odds)),
        }
    )
