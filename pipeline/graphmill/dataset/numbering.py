"""Giving each node its row: by type, then falling degree, then ID as text.

Each type is then one range of rows, the busiest rows sit together in cache, and `row % n` spreads the nodes evenly by
degree. A node's home adds up its degree and remembers which blocks have it. The nodes are then sorted in ranges, and
their rows go back the way that they came.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.dataset.edges import Block, EdgeStatus
from graphmill.dataset.ids import distinct_nodes, largest_id
from graphmill.dataset.workspace import NO_BLOCK, NodeList, Workspace
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Addressed, Exchange
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.chunks import spread
from graphmill.store.outputs import NodeType, Part, StoredArray
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record

MAX_NODES = 2**31 - 1
_PART_BYTES = 16 << 20
_SAMPLES = 64  # from each home, to cut the ranges by
# What a block or a list says of a node. The highest claim wins.
_MENTIONED, _IN_GRAPH, _DELETED = range(3)

_Key = tuple[int, int, str]  # type, minus the degree, and ID


class _Home(Record):
    task: int
    nodes: StoredArray  # type, id, degree
    askers: StoredArray  # sender, place and node, for each block that has the node
    sample: list[_Key]


class _Range(Record):
    origins: StoredArray  # sender and place, in the order of the rows
    parts: dict[int, list[Part]]  # by type
    max_ids: list[tuple[int, int | None]]


@dataclass(frozen=True)
class Numbering:
    space: Workspace
    homes: dict[int, _Home]
    ranges: list[_Range]

    def types(self, integer_types: list[str]) -> list[NodeType]:
        types, first_row = [], 0
        for number, name in enumerate(self.space.node_types):
            parts = [part for each in self.ranges for part in each.parts.get(number, [])]
            count, integer = sum(part.rows for part in parts), name in integer_types
            types.append(NodeType(name=name, first_row=first_row, count=count, integer=integer, parts=parts))
            first_row += count
        if first_row > MAX_NODES:
            raise InputError(f"The graph has {first_row:,} nodes, and the limit is {MAX_NODES:,}. Shorten the window.")
        return types

    @property
    def starts(self) -> list[tuple[StoredArray, int]]:
        """The items for `rows_to_homes`: each range's nodes, and its first row."""
        sizes = (sum(part.rows for parts in each.parts.values() for part in parts) for each in self.ranges)
        return list(zip((each.origins for each in self.ranges), accumulate(sizes, initial=0), strict=False))

    def rows_to_homes(self, start: tuple[StoredArray, int]) -> Addressed:
        origins = self.space.load(start[0])
        rows = start[1] + np.arange(len(origins), dtype=np.int32)
        return [(pa.record_batch({"place": origins["place"], "row": rows}), origins["sender"].to_numpy())]

    def rows_to_blocks(self, task: int, batches: Batches) -> Addressed:
        askers, replies = self.space.load(self.homes[task].askers), list(batches)
        rows = placed_rows(replies, sum(map(len, replies)))[askers["node"].to_numpy()]
        return [(pa.record_batch({"place": askers["place"], "row": rows}), askers["sender"].to_numpy())]


def placed_rows(replies: Batches, count: int) -> Array:
    """The row of each of so many nodes, or -1 for one that is not in the graph."""
    rows = np.full(count, -1, np.int32)
    for batch in replies:
        rows[batch["place"].to_numpy()] = batch["row"].to_numpy()
    return rows


def number_nodes(exchange: Exchange, space: Workspace, blocks: list[Block], lists: list[NodeList]) -> Numbering:
    """Also writes the nodes' files."""
    items: list[Block | NodeList] = [*blocks, *lists]
    homes = exchange.run(items, partial(_claim, space), [], space.num_tasks, partial(_gather, space), _Home)
    sample = sorted(key for home in homes for key in home.sample)
    bounds = [sample[len(sample) * task // space.num_tasks] for task in range(1, space.num_tasks) if sample]
    ranges = exchange.run(homes, partial(_deal, space, bounds), [], space.num_tasks, partial(_sort, space), _Range)
    return Numbering(space, {home.task: home for home in homes}, ranges)


def _claim(space: Workspace, item: Block | NodeList) -> Iterator[tuple[pa.RecordBatch, Array]]:
    if isinstance(item, Block):
        edges = item.load(space)
        degrees = edges.degrees(edges.is_kept)
        in_graph = (degrees > 0) | (edges.degrees(edges.status == EdgeStatus.not_learnt) > 0)
        claims = np.where(in_graph, np.int8(_IN_GRAPH), np.int8(_MENTIONED))
        yield space.to_homes(edges.nodes, item.task, degree=degrees.astype(np.uint32), claim=claims)
        return
    for nodes in space.read_list(item):
        degrees = nodes["degree"].to_numpy() if item.has_degrees else np.zeros(len(nodes))
        claims = np.full(len(nodes), _DELETED if item.deletes else _IN_GRAPH, np.int8)
        yield space.to_homes(nodes, NO_BLOCK, degree=degrees.astype(np.uint32), claim=claims)


def _gather(space: Workspace, task: int, claims: pa.RecordBatch) -> _Home:
    node_of, nodes = distinct_nodes(claims["type"].to_numpy(), claims["id"])
    np.maximum.at(highest := np.zeros(len(nodes), np.int8), node_of, claims["claim"].to_numpy())
    degrees, in_graph = np.bincount(node_of, claims["degree"].to_numpy()).astype(np.int64), highest == _IN_GRAPH
    nodes = pa.record_batch({"type": nodes["type"], "id": nodes["id"].cast(pa.large_string()), "degree": degrees})
    nodes, places = nodes.filter(in_graph), in_graph.cumsum(dtype=np.int32) - 1
    askers = pa.record_batch({"sender": claims["sender"], "place": claims["place"], "node": places[node_of]})
    askers = askers.filter(in_graph[node_of] & (claims["sender"].to_numpy() != NO_BLOCK))
    sample = [
        (each["type"], -each["degree"], each["id"]) for each in nodes.take(spread(len(nodes), _SAMPLES)).to_pylist()
    ]
    return _Home(
        task=task, nodes=space.save("nodes", task, nodes), askers=space.save("askers", task, askers), sample=sample
    )


def _deal(space: Workspace, bounds: list[_Key], home: _Home) -> Addressed:
    nodes = space.load(home.nodes)
    addressed = nodes.append_column("sender", pa.array(np.full(len(nodes), home.task, np.int32)))
    return [(addressed.append_column("place", pa.array(np.arange(len(nodes), dtype=np.int32))), _search(bounds, nodes))]


def _search(bounds: list[_Key], nodes: pa.RecordBatch) -> Array:
    """How many of the sorted bounds are at or below each node. The binary searches go in step."""
    levels = np.array([(kind << 47) + rank for kind, rank, _ in bounds], np.int64)
    ids = pa.array([key[2] for key in bounds], pa.large_string())
    own = (nodes["type"].to_numpy().astype(np.int64) << 47) - nodes["degree"].to_numpy()
    found, size = np.zeros(len(nodes), np.int64), len(bounds) + 1
    while half := size >> 1:
        tried = found + half - 1
        id_is_past = pc.greater_equal(nodes["id"], ids.take(tried)).to_numpy(zero_copy_only=False)
        found += half * ((own > levels[tried]) | (own == levels[tried]) & id_is_past)
        size -= half
    return found


def _sort(space: Workspace, task: int, nodes: pa.RecordBatch) -> _Range:
    nodes = nodes.sort_by([("type", "ascending"), ("degree", "descending"), ("id", "ascending")])
    parts, max_ids = {}, []
    for kind, start, count in zip(*np.unique(nodes["type"], return_index=True, return_counts=True), strict=True):
        stem = f"{space.attempt}/nodes/{space.node_types[kind]}/part-{task:05d}-{task_name()}"
        writer, own = TableWriter(space.root, stem, _PART_BYTES), nodes.slice(start, count)
        for batch in pa.table(own).to_batches(65536):
            ids = pa.concat_arrays([batch["id"]]).cast(pa.string())  # a copy, whose offsets fit 32 bits
            writer.add(pa.record_batch({"id": ids, "degree": batch["degree"]}))
        parts[int(kind)] = writer.close()
        max_ids.append((int(kind), largest_id(own["id"])))
    return _Range(origins=space.save("origins", task, nodes.select(["sender", "place"])), parts=parts, max_ids=max_ids)
