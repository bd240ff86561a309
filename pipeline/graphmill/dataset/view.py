"""What a model that is fitted in one process can read of its run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.config.edges import Direction, directions_between, open_directions
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, scramble
from graphmill.store.csr import read_arcs
from graphmill.store.parts import read_array, read_table
from graphmill.store.run import Run


class Dataset:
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
        weights, sources, targets = self._arcs(directions_between(chosen, src_type, dst_type))
        return sparse.csr_array((weights, (sources - src.first_row, targets - dst.first_row)), (src.count, dst.count))

    def adjacency(self, weighted: bool = True) -> sparse.csr_array:
        """The symmetric matrix of all training edges, with one type's nodes after another's. Arrows count both ways."""
        relations, size = self.config.edges, self._graph.num_nodes
        weights, sources, targets = self._arcs(
            [way for way in open_directions(relations) if not relations[way.relation].directed]
        )
        ahead = self._arcs([way for way in open_directions(relations) if relations[way.relation].directed])
        if len(ahead[0]):
            weights = np.concatenate([weights, ahead[0], ahead[0]])
            sources, targets = np.concatenate([sources, *ahead[1:]]), np.concatenate([targets, *ahead[:0:-1]])
        # As shares of the largest, so that no sum leaves the range of float32.
        weights = np.maximum(weights / weights.max(initial=1e-30), 1e-20)
        matrix = sparse.csr_array((weights, (sources, targets)), (size, size))
        if not weighted:
            matrix.data[:] = 1
        return matrix

    def by_type(self, rows: Array) -> dict[str, Array]:
        """Cut an array that is in the order of `adjacency`."""
        return {kind.name: rows[kind.first_row : kind.stop_row] for kind in self._graph.types}

    def node_keys(self) -> Array:
        """A random 64-bit number for each node in that order, which follows from the seed, its type and its ID."""
        keys, first = [np.empty(0, np.uint64)], np.zeros(1, np.int64)
        for kind in self._graph.types:
            salt = hash_nodes(first, pa.array([f"{self.seed} {kind.name}"], pa.large_string()))
            for part in kind.parts:
                ids = read_table(self._root, part, ["id"])["id"].cast(pa.large_string()).combine_chunks()
                keys.append(scramble(hash_nodes(first, ids) + salt))
        return np.concatenate(keys)

    def _arcs(self, ways: list[Direction]) -> tuple[Array, ...]:
        """Their weights, source rows and target rows."""
        arcs = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for csr in (csr for way in ways for csr in self._graph.shards_of(way)):
            sources, targets = read_arcs(self._root, csr, self._graph.num_shards)
            weights = read_array(self._root, csr.weights) if csr.weights else np.ones(len(targets))
            arcs.append((weights.astype(np.float32), sources.astype(np.int32), targets))
        return tuple(map(np.concatenate, zip(*arcs, strict=True)))
