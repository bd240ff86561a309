"""Giving each node its row: by type, then falling degree in the gated view, then ID as text.

Each type is then one range of rows, the busiest rows sit together in cache, and `row % n` spreads the nodes evenly by
degree. A lower row wins a tie in a list, so a degree that counted the held-out edges would give them away.

The task that owns a node adds up its degrees and remembers which blocks have it. The nodes are then sorted in ranges,
and their rows go back the way that they came.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.dataset.blocks import Block, Edges, EdgeStatus
from graphmill.dataset.ids import distinct_nodes, largest_id
from graphmill.dataset.workspace import NO_BLOCK, NodeList, Workspace
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, scramble
from graphmill.spark.exchange import Addressed, Exchange
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.chunks import spread
from graphmill.store.outputs import NodeType, Part, StoredArray
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record

MAX_NODES = 2**31 - 1
_PART_BYTES = 16 << 20
_SAMPLES = 64  # from each owner, to cut the ranges by
# What a block or a list says of a node. The highest claim wins.
_MENTIONED, _IN_GRAPH, _DELETED = range(3)

_Key = tuple[int, int, str]  # type, minus the degree, and ID


class _Owner(Record):
    task: int
    nodes: StoredArray  # type, id, and the degree in each view
    askers: StoredArray  # sender, place and node, for each block that has the node
    sample: list[_Key]


class _Range(Record):
    origins: StoredArray  # sender and place, in the order of the rows
    parts: dict[int, list[Part]]  # by type
    max_ids: list[tuple[int, int | None]]
    num_with_edges: dict[int, int]  # by type, in the gated view
    digest: int  # the sum of a hash of each node, which does not depend on where the ranges are cut


@dataclass(frozen=True)
class Numbering:
    space: Workspace
    owners: dict[int, _Owner]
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

    def num_with_edges(self, kind: str) -> int:
        """How many of a type's nodes have an edge in the gated view. They are its first rows."""
        return sum(each.num_with_edges.get(self.space.node_types.index(kind), 0) for each in self.ranges)

    @property
    def starts(self) -> list[tuple[StoredArray, int]]:
        """The items for `rows_to_owners`: each range's nodes, and its first row."""
        sizes = (sum(part.rows for parts in each.parts.values() for part in parts) for each in self.ranges)
        return list(zip((each.origins for each in self.ranges), accumulate(sizes, initial=0), strict=False))

    def rows_to_owners(self, start: tuple[StoredArray, int]) -> Addressed:
        origins = self.space.load(start[0])
        rows = start[1] + np.arange(len(origins), dtype=np.int32)
        return [(pa.record_batch({"place": origins["place"], "row": rows}), origins["sender"].to_numpy())]

    def rows_to_blocks(self, task: int, batches: Batches) -> Addressed:
        askers, replies = self.space.load(self.owners[task].askers), list(batches)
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
    owners = exchange.run(items, partial(_claim, space), [], space.num_tasks, partial(_gather, space), _Owner)
    sample = sorted(key for owner in owners for key in owner.sample)
    bounds = [sample[len(sample) * task // space.num_tasks] for task in range(1, space.num_tasks) if sample]
    ranges = exchange.run(owners, partial(_deal, space, bounds), [], space.num_tasks, partial(_sort, space), _Range)
    return Numbering(space, {owner.task: owner for owner in owners}, ranges)


def _claim(space: Workspace, item: Block | NodeList) -> Iterator[tuple[pa.RecordBatch, Array]]:
    if isinstance(item, Block):
        edges, degrees = item.load(space), {}
        in_graph = edges.degrees(edges.status == EdgeStatus.not_learnt) > 0
        in_graph[_unlearnt_owners(space, edges)] = True
        for view, column in space.degree_columns.items():
            degrees[column] = edges.degrees(item.statuses[view].load(space) == EdgeStatus.kept).astype(np.uint32)
            in_graph |= degrees[column] > 0
        claims = np.where(in_graph, np.int8(_IN_GRAPH), np.int8(_MENTIONED))
        yield space.to_owners(edges.nodes, item.task, claim=claims, **degrees)
        return
    for nodes in space.read_list(item):
        degrees = {
            column: nodes[column].to_numpy() if item.has_degrees else np.zeros(len(nodes), np.uint32)
            for column in space.degree_columns.values()
        }
        claims = np.full(len(nodes), _DELETED if item.deletes else _IN_GRAPH, np.int8)
        yield space.to_owners(nodes, NO_BLOCK, claim=claims, **degrees)


def _unlearnt_owners(space: Workspace, edges: Edges) -> Array:
    """The nodes whose lists must heed a row that was only seen, or a dislike. They may have no other row."""
    types, found = edges.nodes["type"].to_numpy(), [np.empty(0, np.int32)]
    for relation, kind in space.unlearnt_owners:
        chosen = (edges.status == EdgeStatus.weightless) & (edges.relation == list(space.relations).index(relation))
        ends = np.concatenate([edges.src[chosen], edges.dst[chosen]])
        found.append(ends[types[ends] == space.node_types.index(kind)])
    return np.concatenate(found)


def _gather(space: Workspace, task: int, claims: pa.RecordBatch) -> _Owner:
    node_of, nodes = distinct_nodes(claims["type"].to_numpy(), claims["id"])
    highest = np.zeros(len(nodes), np.int8)
    np.maximum.at(highest, node_of, claims["claim"].to_numpy())
    in_graph = highest == _IN_GRAPH
    degrees = {
        column: np.bincount(node_of, claims[column].to_numpy()).astype(np.int64)
        for column in space.degree_columns.values()
    }
    nodes = pa.record_batch({"type": nodes["type"], "id": nodes["id"].cast(pa.large_string()), **degrees})
    nodes, places = nodes.filter(in_graph), in_graph.cumsum(dtype=np.int32) - 1
    askers = pa.record_batch({"sender": claims["sender"], "place": claims["place"], "node": places[node_of]})
    askers = askers.filter(in_graph[node_of] & (claims["sender"].to_numpy() != NO_BLOCK))
    sample = [
        (each["type"], -each["degree"], each["id"]) for each in nodes.take(spread(len(nodes), _SAMPLES)).to_pylist()
    ]
    return _Owner(
        task=task, nodes=space.save("nodes", task, nodes), askers=space.save("askers", task, askers), sample=sample
    )


def _deal(space: Workspace, bounds: list[_Key], owner: _Owner) -> Addressed:
    nodes = space.load(owner.nodes)
    addressed = nodes.append_column("sender", pa.array(np.full(len(nodes), owner.task, np.int32)))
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
    parts, max_ids, num_with_edges = {}, [], {}
    for kind, start, count in zip(*np.unique(nodes["type"], return_index=True, return_counts=True), strict=True):
        stem = f"{space.attempt}/nodes/{space.node_types[kind]}/part-{task:05d}-{task_name()}"
        writer, own = TableWriter(space.root, stem, _PART_BYTES), nodes.slice(start, count)
        for batch in pa.table(own).to_batches(65536):
            ids = pa.concat_arrays([batch["id"]]).cast(pa.string())  # a copy, whose offsets fit 32 bits
            writer.add(pa.record_batch({"id": ids} | {name: batch[name] for name in space.degree_columns.values()}))
        parts[int(kind)] = writer.close()
        max_ids.append((int(kind), largest_id(own["id"])))
        num_with_edges[int(kind)] = int(np.count_nonzero(own["degree"]))
    origins = space.save("origins", task, nodes.select(["sender", "place"]))
    digest = int(
        scramble(hash_nodes(nodes["type"].to_numpy(), nodes["id"]) + scramble(nodes["degree"].to_numpy())).sum()
    )
    return _Range(origins=origins, parts=parts, max_ids=max_ids, num_with_edges=num_with_edges, digest=digest)
