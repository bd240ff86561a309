"""A look at a model's vectors: a map of a sample, some nodes' neighbours, and the count of each status."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.report.charts import Mark
from graphmill.report.layout import lay_out
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import NodeChunk, chunks_of, read_ids, read_vectors, spread
from graphmill.store.outputs import NodeType, Status
from graphmill.store.parts import normalize, read_array
from graphmill.store.run import Run

MAP_WIDTH, MAP_HEIGHT = 480, 400
_MAP_MARGIN = 10
_POINTS_PER_MAP, _POINTS_PER_PAGE = 600, 2400
_CHUNKS_PER_TYPE = 3
_EXAMPLES, _NEIGHBORS = 3, 4


class Example(NamedTuple):
    id: str
    neighbors: list[tuple[str, float]]  # ID and score, best first


class Neighbors(NamedTuple):
    title: str
    examples: list[Example]


@dataclass(frozen=True)
class Sample:
    points: dict[str, list[Mark]]  # by type; one without a usable vector has none
    neighbors: list[Neighbors]


def sample_vectors(run: Run, model: str) -> Sample:
    types = run.graph.types
    per_type = max(1, min(_POINTS_PER_MAP, _POINTS_PER_PAGE // len(run.config.models)) // len(types))
    chosen, ids, neighbors = [], dict[str, list[str]](), []
    for kind in types:
        chunks, indices = chunks_of(run, kind), [np.empty(0, np.int64)]
        chunks = [chunks[number] for number in spread(len(chunks), _CHUNKS_PER_TYPE)]
        for chunk in chunks:
            its_indices, vectors = _read_usable(run, model, chunk)
            places = spread(len(vectors), max(1, per_type // len(chunks)))
            indices.append(its_indices[places])
            chosen.append(vectors[places])
            if chunk.number == 0 and len(vectors) > 1:
                among = f", among the {chunk.stop:,} with the highest degree" if chunk.stop < kind.count else ""
                examples = _nearest(run, kind, its_indices, vectors)
                neighbors.append(Neighbors(f"Nearest by cosine, {kind.name} to {kind.name}{among}", examples))
        ids[kind.name] = _ids(run, kind, np.concatenate(indices))
    places = lay_out(np.concatenate(chosen)) if any(ids.values()) else np.empty((0, 2))
    room = np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * _MAP_MARGIN
    pixels = iter((_MAP_MARGIN + places * room).round().astype(int).tolist())
    points = {name: [Mark(x, y, each) for each, (x, y) in zip(its, pixels, strict=False)] for name, its in ids.items()}
    return Sample(points, neighbors)


def _read_usable(run: Run, model: str, chunk: NodeChunk) -> tuple[Array, Array]:
    """The indices and unit vectors of the chunk's nodes that have a direction."""
    vectors, statuses = read_vectors(run, model, chunk)
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(vectors, axis=1)
    usable = np.flatnonzero((statuses != Status.cold) & np.isfinite(lengths) & (lengths > 0))
    return chunk.start + usable, normalize(vectors[usable])


def _ids(run: Run, kind: NodeType, indices: Array) -> list[str]:
    return [str(each) for each in read_ids(run.dataset.folder, kind, indices).to_pylist()]


def _nearest(run: Run, kind: NodeType, indices: Array, vectors: Array) -> list[Example]:
    queries = spread(len(vectors), _EXAMPLES)
    cosines = vectors[queries] @ vectors.T
    cosines[np.arange(len(queries)), queries] = -np.inf
    best = np.argsort(-cosines, axis=1, kind="stable")[:, : min(_NEIGHBORS, len(vectors) - 1)]
    places = np.column_stack([queries, best])
    ids = np.array(_ids(run, kind, indices[places.ravel()]), object).reshape(places.shape).tolist()
    scores = np.take_along_axis(cosines, best, 1).tolist()
    return [Example(row[0], list(zip(row[1:], its, strict=True))) for row, its in zip(ids, scores, strict=True)]


def sample_lists(run: Run, model: str, version: str) -> list[Neighbors]:
    """The first rows of each top-K list, as they are published."""
    found = []
    for name, settings in run.config.models[model].topk.items():
        for file in (run.versions.folder(version) / f"{model}/topk/{name}").children()[:1]:
            batch = next(pq.ParquetFile(pa.BufferReader(file.read())).iter_batches(_EXAMPLES), None)
            examples = [
                Example(str(row["id"]), list(zip(map(str, row["neighbors"][:_NEIGHBORS]), row["scores"], strict=False)))
                for row in (batch.to_pylist() if batch else [])
            ]
            if examples:
                found.append(Neighbors(f"List {name}, as published: {settings.from_} to {settings.to}", examples))
    return found


def count_statuses(run: Run, model: str) -> dict[str, int]:
    """From the trained tables rather than the export, which a stopped run may not have reached."""
    stage, counts = run.train(model), np.zeros(len(Status), np.int64)
    for partition in stage.output.tables.partitions:
        if partition.table == "status":
            counts += np.bincount(read_array(stage.folder, partition.rows), minlength=len(Status))
    if run.parent_of(model):
        counts[Status.carried] += sum(entry.num_departed for entry in run.inherit(model).output.parts)
    return {status.name: int(counts[status]) for status in reversed(Status)}
