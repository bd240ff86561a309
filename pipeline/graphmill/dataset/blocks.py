"""The run's events, in blocks that stay where they are for the rest of the build.

All the events between two nodes are in one block, so a hub's are spread over all of them. A block numbers its own
nodes, and merges the events of one relation and one pair of them into an edge. The pair's rows that were only seen or
are dislikes make an edge of their own, which no view learns from.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.dataset.dislikes import in_disliked_pair
from graphmill.dataset.ids import distinct_nodes, largest_id
from graphmill.dataset.workspace import Workspace
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array, first_equals, number_groups, pair_keys, sorted_distinct, split_keys
from graphmill.runtime.hashing import hash_nodes, hash_pairs
from graphmill.spark.exchange import Exchange
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.parts import read_table
from graphmill.store.records import Record
from graphmill.store.splits import View

# Leaves room to add up the weights of a whole graph in a 64-bit float.
MAX_WEIGHT = 1e290


class EdgeStatus(IntEnum):
    """Why a view does not learn from an edge. `stats.json` shows the names."""

    kept = 0
    held_out = 1
    not_learnt = 2
    deleted = 3
    disliked = 4  # its pair has a dislike that stands
    weightless = 5  # of rows that were only seen or are dislikes. Validation has counted those, so the stats do not
    min_degree = 6
    max_degree = 7


class Edges(NamedTuple):
    """A block's edges in memory, as one view has them."""

    nodes: pa.RecordBatch  # type, id and hash
    status: Array
    relation: Array
    src: Array
    dst: Array
    weight: Array  # the sum of its events'
    time: Array  # of its first event

    @property
    def is_kept(self) -> Array:
        kept: Array = self.status == EdgeStatus.kept
        return kept

    @property
    def pair_hashes(self) -> Array:
        """The same for all edges between two nodes, either way round."""
        hashes = self.nodes["hash"].to_numpy()
        return hash_pairs(hashes[self.src], hashes[self.dst])

    def degrees(self, counted: Array) -> Array:
        """For each of the block's nodes, how many of the `counted` edges end there."""
        return np.bincount(np.concatenate([self.src[counted], self.dst[counted]]), minlength=len(self.nodes))


class Statuses(Record):
    """The `EdgeStatus` of a block's edges in one view, and what the driver needs to know of them."""

    stored: StoredArray
    counts: list[list[int]]  # by relation and status
    max_ids: list[tuple[int, int | None]]  # (type, largest ID) among the edges that the limits on degree took out

    def load(self, space: Workspace) -> Array:
        statuses: Array = space.load(self.stored)["status"].to_numpy()
        return statuses


class Block(Record):
    task: int
    nodes: StoredArray
    edges: StoredArray
    events: StoredArray  # edge (its place in the block), and the workspace's `value_columns`
    statuses: dict[View, Statuses]

    def load(self, space: Workspace, view: View = "gated") -> Edges:
        columns = (each.to_numpy() for each in space.load(self.edges).columns)
        return Edges(space.load(self.nodes), self.statuses[view].load(space), *columns)

    def with_statuses(self, view: View, statuses: Statuses) -> "Block":
        return self.model_copy(update={"statuses": self.statuses | {view: statuses}})


def store_statuses(space: Workspace, task: int, edges: Edges) -> Statuses:
    shape = len(space.relations), len(EdgeStatus)
    counts = np.bincount(edges.relation.astype(np.int64) * shape[1] + edges.status, minlength=shape[0] * shape[1])
    pruned = edges.nodes.filter(edges.degrees(edges.status >= EdgeStatus.min_degree) > 0)
    types = pruned["type"].to_numpy()
    return Statuses(
        stored=space.save("statuses", task, pa.record_batch({"status": edges.status})),
        counts=counts.reshape(shape).tolist(),
        max_ids=[(kind, largest_id(pruned["id"].filter(types == kind))) for kind in np.unique(types).tolist()],
    )


def make_blocks(exchange: Exchange, space: Workspace, root: Location, accepted: list[Part]) -> list[Block]:
    return exchange.run(accepted, partial(_deal, space, root), [], space.num_tasks, partial(_merge, space), Block)


def _deal(space: Workspace, root: Location, part: Part) -> Iterator[tuple[pa.RecordBatch, Array]]:
    """A part has the rows of one relation."""
    columns = None if space.edge_types else ["relation", "src", "dst", *space.value_columns]
    table = read_table(root, part, columns).combine_chunks()
    relations = table["relation"].to_numpy().astype(np.int16)
    if "edge_type" in table.column_names and len(table):
        names = pa.array(space.edge_types[list(space.relations)[relations[0]]])
        table = table.append_column("kind", pc.index_in(table["edge_type"], names).cast(pa.int16()))
    ends = {end: table[end].cast(space.id_type).combine_chunks() for end in ("src", "dst")}
    pairs = hash_pairs(*(hash_nodes(space.end_types(end)[relations], ids) for end, ids in ends.items()))
    values = {name: pc.fill_null(table[name], 0).combine_chunks() for name in space.value_columns}
    yield pa.record_batch({"relation": relations, **ends, **values}), space.tasks_for(pairs)


def _merge(space: Workspace, task: int, rows: pa.RecordBatch) -> Block:
    relations, settings = rows["relation"].to_numpy(), space.relations.values()
    types = np.concatenate([space.end_types(end)[relations] for end in ("src", "dst")])
    ends, nodes = distinct_nodes(types, pa.concat_arrays([rows["src"], rows["dst"]]))

    # In a symmetric relation, `a, b` and `b, a` must become one edge.
    (src, dst), hashes = np.split(ends, 2), nodes["hash"].to_numpy()
    turned = np.array([each.symmetric for each in settings])[relations] & (hashes[src] > hashes[dst])
    src, dst = np.where(turned, dst, src), np.where(turned, src, dst)
    is_weightless = rows["weight"].to_numpy() <= 0 if "weight" in space.value_columns else np.zeros(len(rows), bool)
    is_disliked = np.zeros(len(rows), bool)
    if any(each.has_dislikes for each in settings):
        is_disliked = in_disliked_pair(space, rows, src, dst)
        # A dislike that has been taken back counts as seen.
        standing = np.where(is_weightless & ~is_disliked, 0, rows["weight"].to_numpy())
        rows = rows.set_column(rows.schema.get_field_index("weight"), "weight", pa.array(standing))
    groups = 2 * relations.astype(np.int64) + is_weightless
    edge_of, row_of = number_groups(first_equals((groups * len(nodes) + src) * len(nodes) + dst))

    weights, times = _sum_weights(edge_of, rows), np.zeros(len(row_of), np.int8)
    if "time" in space.value_columns:
        times = rows["time"].to_numpy()[row_of]
        np.minimum.at(times, edge_of, rows["time"].to_numpy())
    is_learnt = np.array([each.learn for each in settings])[relations[row_of]]
    statuses = np.select(
        [is_weightless[row_of], ~is_learnt, is_disliked[row_of]],
        [EdgeStatus.weightless, EdgeStatus.not_learnt, EdgeStatus.disliked],
        EdgeStatus.kept,
    ).astype(np.int8)
    edges = Edges(nodes, statuses, relations[row_of], src[row_of], dst[row_of], weights, times)
    _require_summable(space, edges)
    events = {"edge": edge_of} | {name: rows[name] for name in space.value_columns}
    return Block(
        task=task,
        nodes=space.save("ends", task, nodes),
        edges=space.save("edges", task, pa.record_batch({name: getattr(edges, name) for name in Edges._fields[2:]})),
        events=space.save("events", task, pa.record_batch(events)),
        statuses={"gated": store_statuses(space, task, edges)},
    )


def _sum_weights(edge_of: Array, rows: pa.RecordBatch) -> Array:
    if "weight" not in rows.schema.names:
        counts = np.bincount(edge_of)
        return counts.astype(np.min_scalar_type(counts.max()))
    # Smallest first, since a sum of fractions depends on their order, and the graph must not.
    weights = rows["weight"].to_numpy()
    order = np.argsort(weights)
    return np.bincount(edge_of[order], weights[order])


def _require_summable(space: Workspace, edges: Edges) -> None:
    heaviest = edges.weight.argmax()
    if (weight := float(edges.weight[heaviest])) > MAX_WEIGHT:
        name = list(space.relations)[edges.relation[heaviest]]
        ids = [str(edges.nodes["id"][int(end[heaviest])]) for end in (edges.src, edges.dst)]
        src, dst = sorted(ids) if space.relations[name].symmetric else ids
        raise InputError(
            f'relation "{name}": the weights of the edge {src!r}, {dst!r} add up to {weight:g}, and past '
            f"{MAX_WEIGHT:g} sums overflow.\nScale the column in edges.{name}.weight down."
        )


def count_edges(space: Workspace, blocks: list[Block], view: View) -> tuple[dict[str, int], Counter[str]]:
    """The kept edges by relation, and the others by status."""
    counts = np.zeros((len(space.relations), len(EdgeStatus)), int)
    for block in blocks:
        counts += block.statuses[view].counts
    kept = dict(zip(space.relations, counts[:, EdgeStatus.kept].tolist(), strict=True))
    others = (status for status in EdgeStatus if status not in (EdgeStatus.kept, EdgeStatus.weightless))
    return kept, +Counter({status.name: int(counts[:, status].sum()) for status in others})


def count_edge_types(exchange: Exchange, space: Workspace, blocks: list[Block], view: View) -> dict[str, Array]:
    """For each relation with edge types: how many of its kept edges have each. An edge may have several."""

    def count(block: Block) -> dict[str, list[int]]:
        edges, events = block.load(space, view), space.load(block.events)
        edge_of, kinds = split_keys(sorted_distinct(pair_keys(events["edge"].to_numpy(), events["kind"].to_numpy())))
        relations = np.where(edges.is_kept, edges.relation, -1)[edge_of]
        return {
            name: np.bincount(kinds[relations == number], minlength=len(space.edge_types[name])).tolist()
            for number, name in enumerate(space.relations)
            if name in space.edge_types
        }

    counts = exchange.for_each(blocks, count, dict[str, list[int]]) if space.edge_types else []
    return {name: np.sum([each[name] for each in counts], axis=0) for name in space.edge_types}


def require_edges(space: Workspace, blocks: list[Block]) -> None:
    kept, statuses = count_edges(space, blocks, "gated")
    for relation in (name for name, count in kept.items() if not count and space.relations[name].learn):
        why = ", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items()))
        raise InputError(
            f'relation "{relation}" has no edges left. Taken out of the graph: {why}.\n'
            "Lower graph.min_degree, or check the delete list."
        )
