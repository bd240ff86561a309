"""Fitting a model from this process, with no ranks and no torch."""

import re
import time

import numpy as np

from graphmill.config.base import NAME_PATTERN
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.runtime.gpu.choice import device_used
from graphmill.runtime.memory import explaining_memory
from graphmill.spark.workers import Workers
from graphmill.store.outputs import Status, Tables, Trained
from graphmill.store.run import Run
from graphmill.store.tables import write_partition
from graphmill.store.weights import write_weights
from graphmill.train.algorithm import Fitted, LocalAlgorithm, OtherFits
from graphmill.train.alignment import align
from graphmill.train.cold_start import infer_vectors
from graphmill.train.parent import parent_version


def fit_locally(run: Run, name: str, workers: Workers, attempt: str) -> Trained:
    model = run.config.models[name]
    assert isinstance(model, LocalAlgorithm)
    model.prepare()
    dataset = Dataset.of(run)
    began, began_cpu, root = time.monotonic(), time.process_time(), run.train(name).folder
    with explaining_memory(f'Model "{name}" ({model.algorithm})'):
        fitted = model.fit_with(dataset, _other_fits(run, name), workers)
    seconds = {"seconds": round(time.monotonic() - began, 3), "cpu_seconds": round(time.process_time() - began_cpu, 3)}
    if problem := _problem_with(fitted, dataset.counts, model.vector_dim):
        raise InputError(
            f'The fit of algorithm "{model.algorithm}" returned {problem}. Fix {type(model).__name__}.fit.'
        )
    tables = _node_tables(dataset, fitted, model.vector_dim)
    parent = parent_version(run, name)
    drift = align(tables["vector"], tables["status"], parent, dataset.counts) if parent else {}
    if model.vector_dim:
        _infer_from_features(dataset, tables["vector"], tables["status"])
    partitions = [write_partition(root, attempt, table, 0, 1, rows, lambda: None) for table, rows in tables.items()]
    fixed = {"ranks": 1, "hosts": 1, "device": device_used(), "resumes": 0, "losses": []}
    fixed |= {"parent": parent and parent.version, "drift": drift}
    return Trained(
        tables=Tables(num_partitions=1, partitions=partitions),
        vectors=["vector"] if model.vector_dim else [],
        weights=write_weights(root, f"{attempt}/weights", fitted.arrays),
        metrics={**{key: np.asarray(value).tolist() for key, value in fitted.metrics.items()}, **fixed, **seconds},
    )


def _other_fits(run: Run, name: str) -> OtherFits:
    members = {each: TrainedModel(run.with_view("inner"), each) for each in run.config.models[name].inputs().members}
    if run.view == "final":
        return OtherFits(TrainedModel(run.gated, name), run.gated.train(name).output.metrics, members)
    return OtherFits(members=members)


def _problem_with(fitted: Fitted, counts: dict[str, int], dim: int) -> str | None:
    if bool(dim) != bool(fitted.vectors):
        return "no vectors, though it has the setting dim" if dim else "vectors, though it has no setting dim"
    for what, by_type, row_shape in (
        ("vectors", fitted.vectors, (dim,)),
        ("known", fitted.known, ()),
        ("inferred", fitted.inferred, ()),
    ):
        for kind, array in by_type.items():
            if np.shape(array) != (wanted := (counts.get(kind), *row_shape)):
                return f'{what} for "{kind}" of the shape {np.shape(array)}, not {wanted}'
    for name, array in fitted.arrays.items():
        if not all(re.match(NAME_PATTERN, word) for word in name.split("-")):
            return f'an array named "{name}", but a name has only letters, digits, _ and -'
        if not (getattr(array, "ndim", 0) and array.dtype.kind in "biuf"):
            return f'"{name}", which is not an array of numbers with at least one dimension'
    return None


def _node_tables(dataset: Dataset, fitted: Fitted, dim: int) -> dict[str, Array]:
    graph = dataset.graph
    statuses, vectors = np.zeros(graph.num_nodes, np.uint8), np.zeros((graph.num_nodes, dim), np.float32)
    for kind in (kind for kind in graph.types if kind.count and (not dim or kind.name in fitted.vectors)):
        if (known := fitted.known.get(kind.name)) is None:
            known = dataset.degrees(kind.name)
        rows, known = slice(kind.first_row, kind.stop_row), np.asarray(known, bool)
        inferred = np.asarray(fitted.inferred.get(kind.name, False), bool)
        statuses[rows] = np.select([known, inferred], [Status.trained, Status.inferred], Status.cold)
        np.copyto(vectors[rows], fitted.vectors[kind.name] if dim else 0, where=(known | inferred)[:, None])
    return {"status": statuses} | ({"vector": vectors} if dim else {})


def _infer_from_features(dataset: Dataset, vectors: Array, statuses: Array) -> None:
    if features := dataset.features():
        types, trained = dataset.graph.types, statuses == Status.trained
        for rows, inferred in infer_vectors(features, types, trained, np.asarray, vectors.__getitem__, np.asarray):
            vectors[rows], statuses[rows] = inferred, Status.inferred
