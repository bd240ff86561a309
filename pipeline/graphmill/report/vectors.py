"""A look at a model's vectors: a map of a sample, some nodes' neighbours, and the count of each status."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.report.charts import Mark
from graphmill.report.layout import lay_out
from graphmill.runtime.arrays import pair_keys
from graphmill.store.chunks import chunks_of, read_ids, spread
from graphmill.store.outputs import NodeType, Status
from graphmill.store.parts import read_array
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
    from_type: str
    to_type: str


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
            nodes = _with_a_direction(TrainedModel(run, model).nodes(chunk))
            shown = nodes[spread(len(nodes), max(1, per_type // len(chunks)))]
            indices.append(shown.indices)
            chosen.append(shown.unit_vectors)
            if chunk.number == 0 and len(nodes) > 1:
                among = f", among the {chunk.stop:,} with the highest degree" if chunk.stop < kind.count else ""
                examples = _nearest(run, kind, nodes)
                title = f"Nearest by cosine, {kind.name} to {kind.name}{among}"
                neighbors.append(Neighbors(title, examples, kind.name, kind.name))
        ids[kind.name] = read_ids(run.dataset.folder, kind, np.concatenate(indices)).cast(pa.string()).to_pylist()
    places = lay_out(np.concatenate(chosen)) if any(ids.values()) else np.empty((0, 2))
    room = np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * _MAP_MARGIN
    pixels = iter((_MAP_MARGIN + places * room).round().astype(int).tolist())
    points = {name: [Mark(x, y, each) for each, (x, y) in zip(its, pixels, strict=False)] for name, its in ids.items()}
    return Sample(points, neighbors)


def _with_a_direction(nodes: Nodes) -> Nodes:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(nodes.vectors, axis=1)
    return nodes[nodes.known & np.isfinite(lengths) & (lengths > 0)]


def _nearest(run: Run, kind: NodeType, nodes: Nodes) -> list[Example]:
    asking = nodes[spread(len(nodes), _EXAMPLES)]
    themselves = pair_keys(np.arange(len(asking)), asking.indices)
    best = search_exactly(VectorScorer("cosine"), Queries(asking, themselves), [nodes], _NEIGHBORS)
    ids, neighbors = (read_ids(run.dataset.folder, kind, each) for each in (asking.indices, best.indices[best.filled]))
    return [_example(row) for row in best.as_table(ids, neighbors).to_pylist()]


def _example(row: dict[str, Any]) -> Example:
    """From a row of a list."""
    return Example(str(row["id"]), list(zip(map(str, row["neighbors"][:_NEIGHBORS]), row["scores"], strict=False)))


def sample_lists(run: Run, model: str, version: str) -> list[Neighbors]:
    """The first rows of each top-K list, as they are published."""
    found = []
    for name, settings in run.config.models[model].topk.items():
        for file in (run.versions.folder(version) / f"{model}/topk/{name}").children()[:1]:
            batch = next(pq.ParquetFile(pa.BufferReader(file.read())).iter_batches(_EXAMPLES), None)
            if batch:
                examples = [_example(row) for row in batch.to_pylist()]
                title = f"List {name}, as published: {settings.from_} to {settings.to}"
                found.append(Neighbors(title, examples, settings.from_, settings.to))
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
