"""A fitted model as its scorer sees it, whether it is still in a run's stage or has been published."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from graphmill.config import registry
from graphmill.config.model import ModelSettings
from graphmill.config.topk import Metric
from graphmill.errors import InputError
from graphmill.ranking.scorers import Nodes, Scorer, VectorScorer
from graphmill.runtime.arrays import Array
from graphmill.runtime.pieces import PiecedArray
from graphmill.store.chunks import NodeChunk, chunks_of, read_chunk_ids, read_trained
from graphmill.store.edge_types import EdgeTypes
from graphmill.store.gaps import Gaps
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.mapped import map_array, pieced_array, ranged_array
from graphmill.store.outputs import STATUS_NAMES, Status, StoredArray
from graphmill.store.parts import as_matrix, indices_in, read_array, read_table
from graphmill.store.run import Run
from graphmill.store.weights import Weights, read_weight, weight_names


class StoredModel(ABC):
    edge_types: EdgeTypes | None = None  # those that it has vectors for

    def __init__(
        self,
        root: Location,
        arrays: dict[str, StoredArray],
        metric: Metric,
        read: Callable[[Location, StoredArray], Array],
        read_rows: Callable[[Location, StoredArray], PiecedArray],
    ) -> None:
        self.metric, self.array_names = metric, weight_names(arrays)
        self._read_array = cache(partial(read_weight, root, arrays, read=read))
        self._read_rows = cache(partial(read_weight, root, arrays, read=read_rows))
        self.all_nodes: Callable[[str], Nodes] = cache(lambda type: self.whole(type)[1])

    def array(self, name: str) -> Any:
        """One of the arrays that fitting returned. It is read once, and must not be changed."""
        return self._read_array(name)

    def rows(self, name: str) -> Any:
        """A sparse array or one with one dimension, which reads only what is taken from it by an array of indices."""
        return self._read_rows(name)

    @property
    @abstractmethod
    def scorer(self) -> Scorer: ...

    @abstractmethod
    def parts(self, type: str) -> Iterator[tuple[pa.Array, Nodes]]:
        """A type's IDs and nodes in the order of their indices, a bounded part at a time."""

    @abstractmethod
    def sibling(self, name: str) -> "StoredModel":
        """Another model of the same run or version. Its nodes have the same indices."""

    def at(self, type: str, indices: Array) -> Nodes:
        """The nodes with these indices."""
        return self.all_nodes(type)[indices]

    def whole(self, type: str) -> tuple[pa.Array, Nodes]:
        ids, parts = zip(*self.parts(type), strict=True)
        return pa.concat_arrays(ids), Nodes.joined(parts)

    def look_up(self, type: str, ids: pa.Array) -> Nodes:
        """The node with each ID. One that the model lacks is cold, with the index -1."""
        found = None
        for its_ids, part in self.parts(type):
            if found is None:
                vectors = np.zeros((len(ids), part.vectors.shape[1]), np.float32)
                found = Nodes(type, np.full(len(ids), -1), np.zeros(len(ids), np.uint8), vectors)
            places = indices_in(ids, its_ids)
            here, some = places >= 0, part[places[places >= 0]]
            found.indices[here], found.statuses[here], found.vectors[here] = some.indices, some.statuses, some.vectors
            if (found.indices >= 0).all():
                break
        assert found is not None
        return found


@runtime_checkable
class _HasScorer(Protocol):
    def scorer(self, stored: StoredModel) -> Scorer: ...


def _scorer_of(settings: ModelSettings | None, stored: StoredModel) -> Scorer:
    """The algorithm's own, or else one that compares the vectors."""
    return settings.scorer(stored) if isinstance(settings, _HasScorer) else VectorScorer(stored.metric)


class TrainedModel(StoredModel):
    """A run's model before it is published. A list may compare its vectors by another `metric`."""

    def __init__(self, run: Run, name: str, metric: Metric | None = None) -> None:
        self.run, self.name, self._algorithm, self._stage = run, name, run.config.models[name], run.train(name)
        super().__init__(
            self._stage.folder, self._stage.output.weights, metric or self._algorithm.metric, map_array, pieced_array
        )
        self.edge_types = self._stage.output.edge_types
        self._last_nodes = lru_cache(2)(lambda type, number: self.nodes(self._chunks(type)[number]))
        self._bare_nodes = cache(lambda type: Nodes.joined([self.nodes(chunk) for chunk in self._chunks(type)]))

    @cached_property
    def scorer(self) -> Scorer:
        return _scorer_of(self._algorithm, self)

    def sibling(self, name: str) -> StoredModel:
        return TrainedModel(self.run, name)

    def nodes(self, chunk: NodeChunk) -> Nodes:
        vectors, statuses = read_trained(self._stage.folder, self._stage.output, *chunk.rows)
        return Nodes(chunk.type.name, np.arange(chunk.start, chunk.stop), statuses, vectors)

    def at(self, type: str, indices: Array) -> Nodes:
        """Only the chunks that hold some are read."""
        vectors = np.zeros((len(indices), self._algorithm.vector_dim), np.float32)
        statuses = np.zeros(len(indices), np.uint8)
        for chunk in self._chunks(type):
            if (here := (indices >= chunk.start) & (indices < chunk.stop)).any():
                found = self._last_nodes(type, chunk.number)[indices[here] - chunk.start]
                vectors[here], statuses[here] = found.vectors, found.statuses
        return Nodes(type, indices, statuses, vectors)

    def parts(self, type: str) -> Iterator[tuple[pa.Array, Nodes]]:
        return ((read_chunk_ids(self.run, chunk), self.nodes(chunk)) for chunk in self._chunks(type))

    def listable(self, type: str) -> Iterator[Nodes]:
        """The nodes that a list may hold, in parts that are not empty. Without vectors, they are one part."""
        if not self._algorithm.vector_dim:
            return filter(len, [(nodes := self._bare_nodes(type))[nodes.listable]])
        return filter(len, (part[part.listable] for part in map(self.nodes, self._chunks(type))))

    def _chunks(self, type: str) -> list[NodeChunk]:
        return chunks_of(self.run, self.run.graph.type_named(type))


class VersionModel(StoredModel):
    """A model of a published version. `relation` picks its vectors for one relation, and a list may have a `metric`."""

    def __init__(
        self,
        folder: Location,
        manifest: VersionManifest,
        name: str,
        relation: str | None = None,
        metric: Metric | None = None,
    ) -> None:
        self._folder, self._manifest, self._name, self.published = folder, manifest, name, manifest.models[name]
        self.relation = relation
        # The first release stored this file only for a network.
        has_weights = any(file.path == Weights.path(name) for file in manifest.files)
        self._weights = Weights.of(folder, name) if has_weights else None
        self.item_type = self._weights.item_type if self._weights else None  # of a session model
        self.edge_types = self._weights.edge_types if self._weights else None
        super().__init__(
            folder,
            self._weights.arrays if self._weights else {},
            metric or self.published.metric,
            read_array,
            ranged_array,
        )
        prefix = f"{name}/{f'relations/{relation}' if relation else 'embeddings' if self.published.dim else 'state'}/"
        self._files = [
            file for file in manifest.files if file.path.startswith(prefix) and file.path.endswith(".parquet")
        ]
        self._gaps = Gaps.of(folder, manifest)
        self.types = sorted({file.path.split("/")[-2] for file in self._files})

    @cached_property
    def scorer(self) -> Scorer:
        try:
            return _scorer_of(registry.parse(self._weights.settings) if self._weights else None, self)
        except ValueError as error:
            raise InputError(
                f'Model "{self._name}" in {self._folder} cannot score here: {error}\n'
                "Install the package that has its algorithm, or read its published lists."
            ) from None

    def sibling(self, name: str) -> StoredModel:
        return VersionModel(self._folder, self._manifest, name)

    def tables(self, type: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (read_table(self._folder, file, columns) for file in self._files if file.path.split("/")[-2] == type)

    def parts(self, type: str) -> Iterator[tuple[pa.Array, Nodes]]:
        """In a cleaned copy, a cold node with no ID stands for each that was deleted, since the arrays count it."""
        published = start = 0
        for table in self.tables(type):
            vectors = as_matrix(table["vector"]) if self.published.dim else np.empty((len(table), 0), np.float32)
            ids, statuses = table["id"].combine_chunks(), indices_in(table["status"], pa.array(STATUS_NAMES))
            indices = self._gaps.trained_indices(type, published + np.arange(len(table) + 1))
            nodes, stop = Nodes(type, indices[:-1], statuses, vectors), int(indices[-1])
            yield (ids, nodes) if stop - start == len(nodes) else _with_gaps(ids, nodes, start, stop)
            published, start = published + len(table), stop


def _with_gaps(ids: pa.Array, nodes: Nodes, start: int, stop: int) -> tuple[pa.Array, Nodes]:
    count, places = stop - start, nodes.indices - start
    rows, statuses = np.full(count, -1), np.full(count, Status.cold)
    vectors = np.zeros((count, nodes.vectors.shape[1]), np.float32)
    rows[places], statuses[places], vectors[places] = np.arange(len(nodes)), nodes.statuses, nodes.vectors
    return ids.take(pa.array(rows, mask=rows < 0)), Nodes(nodes.type, np.arange(start, stop), statuses, vectors)
