"""The run's edges, with duplicates merged, in blocks that stay where they are for the rest of the build.

All the edges between two nodes are in one block, so a hub's edges are spread over all of them. A block numbers its
own nodes, and its edges are pairs of those numbers.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.dataset.ids import distinct_nodes, largest_id
from graphmill.dataset.workspace import Workspace
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import hash_nodes, hash_pairs
from graphmill.spark.exchange import Exchange
from graphmill.store.location import Location
from graphmill.store.outputs import Part, StoredArray
from graphmill.store.parts import read_table
from graphmill.store.records import Record

# Leaves room to add up the weights of a whole graph in a 64-bit float.
MAX_WEIGHT = 1e290


class EdgeStatus(IntEnum):
    """Why an edge is not trained on. `stats.json` shows the names."""

    kept = 0
    held_out = 1
    not_learnt = 2
    deleted = 3
    min_degree = 4
    max_degree = 5


class Edges(NamedTuple):
    """A block in memory."""

    nodes: pa.RecordBatch  # type, id and hash
    status: Array
    relation: Array
    src: Array
    dst: Array
    weight: Array  # the sum of the duplicates'
    time: Array  # the first of the duplicates', if a holdout needs it

    @property
    def is_kept(self) -> Array:
        kept: Array = self.status == EdgeStatus.kept
        return kept

    def degrees(self, counted: Array) -> Array:
        """For each of the block's nodes, how many of the `counted` edges end there."""
        return np.bincount(np.concatenate([self.src[counted], self.dst[counted]]), minlength=len(self.nodes))


class Block(Record):
    """A stored block, and what the driver needs to know of it."""

    task: int
    nodes: StoredArray
    edges: StoredArray
    max_weight: float
    statuses: StoredArray
    counts: list[list[int]]  # by relation and status
    max_ids: list[tuple[int, int | None]]  # (type, largest ID) among the edges that are held out or pruned

    def load(self, space: Workspace) -> Edges:
        columns = (each.to_numpy() for stored in (self.statuses, self.edges) for each in space.load(stored).columns)
        return Edges(space.load(self.nodes), *columns)


def store_block(space: Workspace, task: int, edges: Edges, earlier: Block | None = None) -> Block:
    """Only the statuses can differ from the `earlier` block's."""
    columns = pa.record_batch({name: getattr(edges, name) for name in Edges._fields[2:]})
    shape, types = (len(space.relations), len(EdgeStatus)), edges.nodes["type"].to_numpy()
    counts = np.bincount(edges.relation.astype(np.int64) * shape[1] + edges.status, minlength=shape[0] * shape[1])
    excluded = edges.degrees(~edges.is_kept & (edges.status != EdgeStatus.deleted)) > 0
    return Block(
        task=task,
        nodes=earlier.nodes if earlier else space.save("ends", task, edges.nodes),
        edges=earlier.edges if earlier else space.save("edges", task, columns),
        max_weight=edges.weight.max(),
        statuses=space.save(f"statuses-{edges.status.max()}", task, pa.record_batch({"status": edges.status})),
        counts=counts.reshape(shape).tolist(),
        max_ids=[
            (kind, largest_id(edges.nodes["id"].filter(excluded & (types == kind))))
            for kind in np.unique(types[excluded]).tolist()
        ],
    )


def merge_edges(exchange: Exchange, space: Workspace, root: Location, accepted: list[Part], timed: bool) -> list[Block]:
    weighted = any(relation.is_weighted for relation in space.relations.values())
    deal = partial(_deal, space, root, ["weight"] * weighted + ["time"] * timed)
    return exchange.run(accepted, deal, [], space.num_tasks, partial(_merge, space), Block) if accepted else []


def _deal(space: Workspace, root: Location, values: list[str], part: Part) -> Iterator[tuple[pa.RecordBatch, Array]]:
    table = read_table(root, part, ["relation", "src", "dst", *values]).combine_chunks()
    relations = table["relation"].to_numpy().astype(np.int16)
    ends = {end: table[end].cast(space.id_type).combine_chunks() for end in ("src", "dst")}
    pairs = hash_pairs(*(hash_nodes(space.end_types(end)[relations], ids) for end, ids in ends.items()))
    more = {name: pc.fill_null(table[name], 0).combine_chunks() for name in values}
    yield pa.record_batch({"relation": relations, **ends, **more}), space.tasks_for(pairs)


def _merge(space: Workspace, task: int, rows: pa.RecordBatch) -> Block:
    relations, settings = rows["relation"].to_numpy(), space.relations.values()
    types = np.concatenate([space.end_types(end)[relations] for end in ("src", "dst")])
    ends, nodes = distinct_nodes(types, pa.concat_arrays([rows["src"], rows["dst"]]))
    hashes, (src, dst) = hash_nodes(nodes["type"].to_numpy(), nodes["id"]), np.split(ends, 2)
    turned = np.array([each.symmetric for each in settings])[relations] & (hashes[src] > hashes[dst])
    src, dst = np.where(turned, dst, src), np.where(turned, src, dst)
    _, edge_of = np.unique((relations.astype(np.int64) * len(nodes) + src) * len(nodes) + dst, return_inverse=True)
    weights = _sum_weights(edge_of, rows)
    row_of, times = np.empty(len(weights), np.int64), np.zeros(len(weights), np.int8)
    row_of[edge_of] = np.arange(len(rows))
    if "time" in rows.schema.names:
        np.minimum.at(times := rows["time"].to_numpy()[row_of], edge_of, rows["time"].to_numpy())
    statuses = np.array([EdgeStatus.kept if each.learn else EdgeStatus.not_learnt for each in settings], np.int8)
    columns = statuses[relations[row_of]], relations[row_of], src[row_of], dst[row_of], weights, times
    edges = Edges(nodes.append_column("hash", pa.array(hashes)), *columns)
    _require_summable(space, edges)
    return store_block(space, task, edges)


def _sum_weights(edge_of: Array, rows: pa.RecordBatch) -> Array:
    if "weight" not in rows.schema.names:
        counts = np.bincount(edge_of)
        return counts.astype(np.min_scalar_type(counts.max()))
    # Smallest first, since a sum of fractions depends on their order, and the graph must not.
    order = np.argsort(weights := rows["weight"].to_numpy())
    return np.bincount(edge_of[order], weights[order])


def _require_summable(space: Workspace, edges: Edges) -> None:
    if (weight := float(edges.weight[heaviest := edges.weight.argmax()])) > MAX_WEIGHT:
        name = list(space.relations)[edges.relation[heaviest]]
        ids = [str(edges.nodes["id"][int(end[heaviest])]) for end in (edges.src, edges.dst)]
        src, dst = sorted(ids) if space.relations[name].symmetric else ids
        raise InputError(
            f'relation "{name}": the weights of the edge {src!r}, {dst!r} add up to {weight:g}, and past '
            f"{MAX_WEIGHT:g} sums overflow.\nScale the column in edges.{name}.weight down."
        )


def count_edges(space: Workspace, blocks: list[Block]) -> tuple[dict[str, int], Counter[str]]:
    """The kept edges by relation, and the others by status."""
    counts = sum((np.array(each.counts) for each in blocks), np.zeros((len(space.relations), len(EdgeStatus)), int))
    kept = dict(zip(space.relations, counts[:, EdgeStatus.kept].tolist(), strict=True))
    statuses = +Counter({status.name: int(counts[:, status].sum()) for status in EdgeStatus if status})
    for relation in (name for name, count in kept.items() if not count and space.relations[name].learn):
        why = ", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items()))
        raise InputError(
            f'relation "{relation}" has no edges left. Taken out of the graph: {why}.\n'
            "Lower graph.min_degree, or check the delete list."
        )
    return kept, statuses
