"""A view of the stored dataset, as models, lists and the evaluation read it. Needs no Spark."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphmill.config.edges import Direction, directions_between, open_directions
from graphmill.config.schema import Config
from graphmill.dataset.facts import KIND, SOURCE, TARGET, read_facts
from graphmill.dataset.features import Column, Features, load_columns, load_features
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, scramble
from graphmill.store.chunks import NodeChunk, find_indices, read_degrees, read_ids
from graphmill.store.csr import read_arcs
from graphmill.store.location import Location
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import EventShard, SessionPart, StoredArray, StoredDataset, StoredGraph
from graphmill.store.parts import read_array, read_table
from graphmill.store.run import Run
from graphmill.store.splits import ALL_VIEWS, LATEST_OF, SPLITS_OF, VIEW_BITS, Split, View


class Events(NamedTuple):
    """One entry for each row of the input."""

    sources: Array
    targets: Array
    weights: Array
    times: Array  # in microseconds, and 0 where the input has none
    kinds: Array  # the event's place among the sorted names of its relation's `event_weights` or edge types
    is_latest: Array  # whether it is in the view's latest period

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        nothing = cls(*(np.empty(0, kind) for kind in (np.int32, np.int32, np.float64, np.int64, np.int16, bool)))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def only(self, kept: Array) -> "Events":
        return Events(*(each[kept] for each in self))


class Dataset:
    """What `fit` is given. Nodes are numbered from 0 within each type, and `counts` has each type's number."""

    def __init__(self, root: Location, stored: StoredDataset, view: View, config: Config) -> None:
        self.root, self.graph, self._events, self._view = root, stored.views[view], stored.events, view
        self.config, self.seed, self.report = config, config.seed, progress.report
        self.counts = {kind.name: kind.count for kind in self.graph.types}
        self._pairs_by_type: dict[tuple[Direction, str], tuple[Array, Array]] = {}

    @classmethod
    def of(cls, run: Run) -> "Dataset":
        return cls(run.dataset.folder, run.dataset.output, run.view, run.config)

    @classmethod
    def of_version(cls, home: Location, manifest: VersionManifest, config: Config) -> "Dataset | None":
        """What the version's published models have learnt from, unless it has been lost."""
        if (stage := manifest.stage(home, "dataset", StoredDataset)) and stage.is_complete():
            return cls(stage.folder, stage.output, "final" if "final" in stage.output.views else "gated", config)
        if (graph := manifest.stage(home, "graph", StoredGraph)) and graph.is_complete():
            return cls(graph.folder, StoredDataset.of_graph(graph.output), "gated", config)
        return None

    @property
    def num_clicks(self) -> int:
        """In the sessions that the view learns from."""
        return int(self.graph.stats["sessions"]["clicks"]["kept"]) if "sessions" in self.graph.stats else 0

    @property
    def num_events(self) -> int:
        """Those of all views, and the clicks."""
        return sum(shard.neighbors.rows for shard in self._events) + self.num_clicks

    def ids(self, type: str, indices: Array) -> pa.Array:
        return read_ids(self.root, self.graph.type_named(type), indices)

    def indices(self, type: str, ids: pa.Array) -> Array:
        """The number of the node with each ID, or -1."""
        return find_indices(self.root, self.graph.type_named(type), ids)

    def degrees(self, type: str) -> Array:
        """Each node's number of edges and clicks."""
        return read_degrees(self.root, NodeChunk(self.graph.type_named(type), 0, 0, self.counts[type]))

    def features(self) -> Features | None:
        """A row for each node, in the order of `adjacency`."""
        return load_features(self.root, self.graph.features, self.graph.num_nodes, lambda: None)

    def feature_columns(self, type: str) -> list[Column]:
        """Those that describe a type, with a row for each of its nodes."""
        if type not in map(self.config.feature_type, self.config.features):
            return []
        kind, columns = (
            self.graph.type_named(type),
            load_columns(self.root, self.graph.features, self.graph.num_nodes, lambda: None),
        )
        own = (each._replace(matrix=each.matrix[kind.first_row : kind.stop_row]) for each in columns)
        return [each for each in own if each.matrix.nnz]

    def events(
        self, src_type: str, dst_type: str, relations: Sequence[str] = (), sources: Array | None = None
    ) -> Events:
        """The rows that the view learns from between two types, in the given relations or in all.

        `sources` says of each node of the first type whether its rows are wanted.
        """
        return self._events_along(self.ways_between(src_type, dst_type, relations), sources, held_out=False)

    def ways_between(self, src_type: str, dst_type: str, relations: Sequence[str] = ()) -> list[Direction]:
        chosen = {name: self.config.edges[name] for name in relations or self.config.learnt_edges}
        return directions_between(chosen, src_type, dst_type)

    def event_shards(self, relation: str) -> list[EventShard]:
        return [each for each in self._events if each.direction.relation == relation]

    def pairs_of_type(self, way: Direction, edge_type: str) -> tuple[Array, Array]:
        """The sources and targets of all rows with an edge type, whether or not they are learnt from."""
        if (way, edge_type) not in self._pairs_by_type:
            self._pairs_by_type[way, edge_type] = self._find_pairs_of_type(way, edge_type)
        return self._pairs_by_type[way, edge_type]

    def _find_pairs_of_type(self, way: Direction, edge_type: str) -> tuple[Array, Array]:
        graph, names, found = self.graph, self.graph.edge_types[way.relation], [np.empty((2, 0), np.int32)]
        for shard in self.event_shards(way.relation) if edge_type in names else ():
            facts = read_facts(self.root, shard, graph.num_shards, has_kinds=True, with_seen=True)
            found.append(facts[facts[:, KIND] == names.index(edge_type)][:, [SOURCE, TARGET]].T)
        sources, targets = np.hstack(found)[:: -1 if way.backward else 1]
        return sources - graph.type_named(way.src_type).first_row, targets - graph.type_named(way.dst_type).first_row

    def held_out_events(self, way: Direction, sources: Array | None = None) -> Events:
        """Those that the gated view lacks, for the evaluation."""
        return self._events_along([way], sources, held_out=True)

    def count_events(self, relation: str) -> Array:
        """For each kind of event, how many of the relation's rows any view learns from."""
        counts = np.zeros(len(self.config.edges[relation].event_weights) or 1, np.int64)
        for shard in self.event_shards(relation):
            kinds = self._column(shard, shard.kinds if len(counts) > 1 else None, np.int16(0))
            is_learnt = self._column(shard, shard.views, np.uint8(ALL_VIEWS)) > 0
            counts += np.bincount(kinds[is_learnt], minlength=len(counts))
        return counts

    def _column(self, shard: EventShard, stored: StoredArray | None, usual: np.generic) -> Array:
        return read_array(self.root, stored) if stored else np.full(shard.neighbors.rows, usual)

    def _events_along(self, ways: list[Direction], sources: Array | None, held_out: bool) -> Events:
        parts = []
        for way in ways:
            for shard in self.event_shards(way.relation):
                events = self.read_events(way, shard, held_out)
                parts.append(events if sources is None else events.only(sources[events.sources]))
        return Events.joined(parts)

    def read_events(self, way: Direction, shard: EventShard, held_out: bool = False) -> Events:
        """Those of one of the relation's `event_shards` that the view learns from, or else those that are held out."""
        sources, targets = read_arcs(self.root, shard, self.graph.num_shards)

        column = partial(self._column, shard)
        splits = column(shard.splits, np.int8(Split.earlier))
        events = Events(
            sources=(sources - self.graph.type_named(shard.direction.src_type).first_row).astype(np.int32),
            targets=targets - self.graph.type_named(shard.direction.dst_type).first_row,
            weights=column(shard.weights, np.float64(1)),
            times=column(shard.times, np.int64(0)),
            kinds=column(shard.kinds, np.int16(0)),
            is_latest=self.is_latest(splits),
        )
        if way.backward:
            events = events._replace(sources=events.targets, targets=events.sources)
        if held_out:
            return events.only(splits == Split.held_out)
        is_learnt = column(shard.views, np.uint8(ALL_VIEWS)) & VIEW_BITS[self._view] > 0
        return events.only(is_learnt)

    def is_latest(self, splits: Array) -> Array:
        """Whether each of these is in the view's latest period."""
        return np.isin(splits, LATEST_OF[self._view])

    def sessions(self, splits: Collection[Split] = ()) -> Iterator[pa.Table]:
        """A stored part at a time, with the sessions of these splits, or else those that the view learns from."""
        return (self.read_sessions(part, splits) for part in self.graph.sessions)

    def read_sessions(self, part: SessionPart, splits: Collection[Split] = ()) -> pa.Table:
        table = read_table(self.root, part)
        # Formats 1 and 2 have another name for the column.
        table = table.rename_columns(["split" if name == "use" else name for name in table.column_names])
        return table.filter(pc.field("split").isin([int(each) for each in splits or SPLITS_OF[self._view]]))

    def edges(self, src_type: str, dst_type: str, relations: Sequence[str] = ()) -> sparse.csr_array:
        """The summed weights of the training edges between two types, in the given relations or in all."""
        src, dst = self.graph.type_named(src_type), self.graph.type_named(dst_type)
        weights, sources, targets = self._arcs(self.ways_between(src_type, dst_type, relations))
        return sparse.csr_array((weights, (sources - src.first_row, targets - dst.first_row)), (src.count, dst.count))

    def adjacency(self, weighted: bool = True) -> sparse.csr_array:
        """The symmetric matrix of all training edges, with one type's nodes after another's. Arrows count both ways."""
        relations, size = self.config.edges, self.graph.num_nodes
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
        return {kind.name: rows[kind.first_row : kind.stop_row] for kind in self.graph.types}

    def node_keys(self) -> Array:
        """A random 64-bit number for each node in that order, which follows from the seed, its type and its ID."""
        keys, first = [np.empty(0, np.uint64)], np.zeros(1, np.int64)
        for kind in self.graph.types:
            salt = hash_nodes(first, pa.array([f"{self.seed} {kind.name}"], pa.large_string()))
            for part in kind.parts:
                ids = read_table(self.root, part, ["id"])["id"].cast(pa.large_string()).combine_chunks()
                keys.append(scramble(hash_nodes(first, ids) + salt))
        return np.concatenate(keys)

    def _arcs(self, ways: list[Direction]) -> tuple[Array, ...]:
        """Their weights, source rows and target rows."""
        arcs = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for csr in (csr for way in ways for csr in self.graph.shards_of(way)):
            sources, targets = read_arcs(self.root, csr, self.graph.num_shards)
            weights = read_array(self.root, csr.weights) if csr.weights else np.ones(len(targets))
            arcs.append((weights.astype(np.float32), sources.astype(np.int32), targets))
        return tuple(map(np.concatenate, zip(*arcs, strict=True)))
