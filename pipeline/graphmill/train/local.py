"""Fitting a model in this process, with no ranks and no torch."""

import re
import time
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from graphmill.config.base import NAME_PATTERN
from graphmill.config.edges import directions_between
from graphmill.errors import InputError
from graphmill.models.base import Fitted, LocalAlgorithm
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime import progress
from graphmill.store.chunks import chunks_of, read_degrees
from graphmill.store.csr import read_arcs
from graphmill.store.outputs import Status, Tables, Trained
from graphmill.store.parts import Array, read_array
from graphmill.store.run import Run
from graphmill.store.tables import write_partition
from graphmill.store.weights import write_weights


class FitContext:
    """What `fit` is given. Nodes are numbered from 0 within each type, and `counts` has each type's number."""

    def __init__(self, run: Run, name: str) -> None:
        self.run, self._graph, self._root = run, run.graph.output, run.graph.folder
        self.config, self.seed, self.report = run.plan.config, run.config.seed, progress.report
        # In a refit: the model as it passed the gate.
        self.earlier = TrainedModel(run.gated, name) if run.role == "refit" else None
        self.earlier_metrics = run.gated.train(name).output.metrics if self.earlier else {}
        self.counts = {kind.name: kind.count for kind in self._graph.types}

    def edges(self, src_type: str, dst_type: str, relations: Sequence[str] = ()) -> sparse.csr_array:
        """The summed weights of the training edges between two types, in the given relations or in all."""
        graph, chosen = self._graph, {name: self.config.edges[name] for name in relations or self.config.learnt_edges}
        src, dst = graph.type_named(src_type), graph.type_named(dst_type)
        arcs = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for csr in (csr for way in directions_between(chosen, src_type, dst_type) for csr in graph.shards_of(way)):
            sources, targets = read_arcs(self._root, csr, graph.num_shards)
            weights = read_array(self._root, csr.weights) if csr.weights else np.ones(len(targets), np.float32)
            arcs.append((weights, (sources - src.first_row).astype(np.int32), targets - dst.first_row))
        weights, rows, columns = map(np.concatenate, zip(*arcs, strict=True))
        return sparse.csr_array((weights.astype(np.float32), (rows, columns)), (src.count, dst.count))


def fit_locally(run: Run, name: str, model: LocalAlgorithm, attempt: str) -> Trained:
    began, began_cpu, root = time.monotonic(), time.process_time(), run.train(name).folder
    fitted = model.fit(context := FitContext(run, name))
    seconds = {"seconds": round(time.monotonic() - began, 3), "cpu_seconds": round(time.process_time() - began_cpu, 3)}
    if problem := _problem_with(fitted, context.counts, model.vector_dim):
        raise InputError(
            f'The fit of algorithm "{model.algorithm}" returned {problem}. Fix {type(model).__name__}.fit.'
        )
    tables = _node_tables(run, fitted, model.vector_dim)
    partitions = [write_partition(root, attempt, table, 0, 1, rows, lambda: None) for table, rows in tables.items()]
    fixed = {"ranks": 1, "hosts": 1, "device": "cpu", "resumes": 0, "losses": [], "parent": None, "drift": {}}
    return Trained(
        tables=Tables(num_partitions=1, partitions=partitions),
        vectors=["vector"] if model.vector_dim else [],
        weights=write_weights(root, f"{attempt}/weights", fitted.arrays),
        metrics={**{key: np.asarray(value).tolist() for key, value in fitted.metrics.items()}, **fixed, **seconds},
    )


def _problem_with(fitted: Fitted, counts: dict[str, int], dim: int) -> str | None:
    if bool(dim) != bool(fitted.vectors):
        return "no vectors, though it has the setting dim" if dim else "vectors, though it has no setting dim"
    for what, by_type, row_shape in (("vectors", fitted.vectors, (dim,)), ("known", fitted.known, ())):
        for kind, array in by_type.items():
            if np.shape(array) != (wanted := (counts.get(kind), *row_shape)):
                return f'{what} for "{kind}" of the shape {np.shape(array)}, not {wanted}'
    for name, array in fitted.arrays.items():
        if not all(re.match(NAME_PATTERN, word) for word in name.split("-")):
            return f'an array named "{name}", but a name has only letters, digits, _ and -'
        if not (getattr(array, "ndim", 0) and array.dtype.kind in "biuf"):
            return f'"{name}", which is not an array of numbers with at least one dimension'
    return None


def _node_tables(run: Run, fitted: Fitted, dim: int) -> dict[str, Array]:
    graph = run.graph.output
    statuses, vectors = np.zeros(graph.num_nodes, np.uint8), np.zeros((graph.num_nodes, dim), np.float32)
    for kind in (kind for kind in graph.types if kind.count and (not dim or kind.name in fitted.vectors)):
        if (known := fitted.known.get(kind.name)) is None:
            known = np.concatenate([read_degrees(run.graph.folder, chunk) for chunk in chunks_of(run, kind)])
        indices = np.flatnonzero(known)
        statuses[kind.first_row + indices] = Status.trained
        vectors[kind.first_row + indices] = fitted.vectors[kind.name][indices] if dim else 0
    return {"status": statuses} | ({"vector": vectors} if dim else {})
