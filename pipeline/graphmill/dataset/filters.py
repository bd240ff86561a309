"""What takes edges out of a view: the delete list, the holdout, the latest period and the limits on degree.

Most of these need a node's totals, which no block knows by itself. So each node is owned by one task. The blocks send
it questions about the node, and hear back where the answer is yes. A block adds up its own edges first, so a hub's
owner hears little of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.schema import Config, for_type
from graphmill.dataset.blocks import Block, Edges, EdgeStatus, count_edges, store_statuses
from graphmill.dataset.ids import distinct_nodes
from graphmill.dataset.periods import Periods
from graphmill.dataset.workspace import NO_BLOCK, NodeList, Workspace
from graphmill.runtime.arrays import Array
from graphmill.runtime.hashing import scramble
from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep
from graphmill.spark.jobs import Batches
from graphmill.store.splits import Split, View

_CUTOFF_SAMPLE = 200_000


class _Filter(ABC):
    status: ClassVar[EdgeStatus]

    @abstractmethod
    def ask(self, edges: Edges) -> tuple[pa.RecordBatch, dict[str, Array]]:
        """The node that each question is about, and what the block can tell of it."""

    @abstractmethod
    def answer(self, node_of: Array, questions: pa.RecordBatch) -> Array:
        """At the owner. Questions about the same node have the same number in `node_of`."""

    @abstractmethod
    def excluded(self, edges: Edges, yes: Array) -> Array:
        """`yes` has the places of the questions with that answer."""


class _Deleted(_Filter):
    """The edges of the nodes on the delete list. Such a node gets no number, so none of its events is stored."""

    status = EdgeStatus.deleted

    def ask(self, edges: Edges) -> tuple[pa.RecordBatch, dict[str, Array]]:
        return edges.nodes, {}

    def answer(self, node_of: Array, questions: pa.RecordBatch) -> Array:
        return _totals(node_of, questions["sender"].to_numpy() == NO_BLOCK) > 0

    def excluded(self, edges: Edges, yes: Array) -> Array:
        is_counted: Array = edges.status != EdgeStatus.weightless
        return np.logical_and(is_counted, _ends_at(edges, yes))


@dataclass(frozen=True)
class _Holdout(_Filter):
    """Every edge between the newest pairs of a relation.

    Pairs are held out whole, since the reverse edge, or an edge of another relation, would give the answer away. They
    go by the time at which any edge first joined them. Their hash breaks ties, so without times the choice is random,
    and much the same from day to day. A new node keeps its edges, or else it would be missing from the model.
    """

    status = EdgeStatus.held_out

    relation: int
    seed: int
    cutoff: tuple[int, int] = (0, 0)  # the time and the hash of the oldest pair that is held out

    def sample(self, space: Workspace, every: int, block: Block) -> list[tuple[int, int]]:
        """The time and the hash of one in so many of the relation's pairs."""
        edges = block.load(space)
        hashes = self._hashes(edges)
        chosen = edges.is_kept & (hashes % np.uint64(every) == 0)
        pairs, pair_of = np.unique(hashes[chosen], return_inverse=True)
        times = np.full(len(pairs), 2**63 - 1)
        np.minimum.at(times, pair_of, edges.time[chosen])
        is_joined = np.bincount(pair_of, edges.relation[chosen] == self.relation) > 0
        return list(zip(times[is_joined].tolist(), pairs[is_joined].tolist(), strict=True))

    def ask(self, edges: Edges) -> tuple[pa.RecordBatch, dict[str, Array]]:
        return edges.nodes, {"established": edges.degrees(edges.is_kept & ~self._is_newest(edges)) > 0}

    def answer(self, node_of: Array, questions: pa.RecordBatch) -> Array:
        """Whether the node is new."""
        is_new: Array = _totals(node_of, questions["established"].to_numpy(zero_copy_only=False)) == 0
        return is_new

    def excluded(self, edges: Edges, yes: Array) -> Array:
        return np.logical_and(self._is_newest(edges), ~_ends_at(edges, yes))

    def _hashes(self, edges: Edges) -> Array:
        return scramble(edges.pair_hashes ^ np.uint64(self.seed % 2**64))

    def _is_newest(self, edges: Edges) -> Array:
        """Whether an edge's pair is joined by the relation, and by no edge from before the cut-off."""
        hashes, times, (time, bits) = self._hashes(edges), edges.time.astype(np.int64), self.cutoff
        is_late = (times > time) | (times == time) & (hashes >= np.uint64(bits))
        joined_late = hashes[edges.is_kept & is_late & (edges.relation == self.relation)]
        is_newest = edges.is_kept & _is_among(hashes, joined_late)
        is_newest[is_newest] = ~_is_among(hashes[is_newest], hashes[is_newest & ~is_late])
        return is_newest


@dataclass(frozen=True)
class _MinDegree(_Filter):
    """The edges of nodes with too few. It is one pass: a node that falls short only because of this stays."""

    status = EdgeStatus.min_degree

    limits: Array  # by type

    def ask(self, edges: Edges) -> tuple[pa.RecordBatch, dict[str, Array]]:
        return edges.nodes, {"degree": edges.degrees(edges.is_kept).astype(np.int32)}

    def answer(self, node_of: Array, questions: pa.RecordBatch) -> Array:
        limits: Array = self.limits[questions["type"].to_numpy()]
        return _totals(node_of, questions["degree"].to_numpy()) < limits

    def excluded(self, edges: Edges, yes: Array) -> Array:
        return np.logical_and(edges.is_kept, _ends_at(edges, yes))


@dataclass(frozen=True)
class _MaxDegree(_Filter):
    """All but each node's heaviest edges, with ties broken by a hash. An edge must be kept at both ends."""

    status = EdgeStatus.max_degree

    limits: Array  # by type, with 0 for none

    def ask(self, edges: Edges) -> tuple[pa.RecordBatch, dict[str, Array]]:
        _, nodes, values, surplus = self._ends(edges)
        return edges.nodes.take(nodes[~surplus]), {name: column[~surplus] for name, column in values.items()}

    def answer(self, node_of: Array, questions: pa.RecordBatch) -> Array:
        types, weights, ties = (questions[name].to_numpy() for name in ("type", "weight", "tie"))
        limits: Array = self.limits[types]
        return _ranks(node_of, weights, ties) >= limits

    def excluded(self, edges: Edges, yes: Array) -> Array:
        edge_of, _, _, surplus = self._ends(edges)
        surplus[np.flatnonzero(~surplus)[yes]] = True
        return np.bincount(edge_of[surplus], minlength=len(edges.status)) > 0

    def _ends(self, edges: Edges) -> tuple[Array, Array, dict[str, Array], Array]:
        """For each end that has a limit: its edge, node and values, and whether this block has enough better ones."""
        kept, hashes = np.flatnonzero(edges.is_kept), edges.nodes["hash"].to_numpy()
        edge_of, nodes = np.tile(kept, 2), np.concatenate([edges.src[kept], edges.dst[kept]])
        limits = self.limits[edges.nodes["type"].to_numpy()[nodes]]
        edge_of, nodes, limits = (each[limits > 0] for each in (edge_of, nodes, limits))
        ties = scramble(scramble(hashes[edges.src] + edges.relation.astype(np.uint64)) ^ hashes[edges.dst])
        weights, ties = edges.weight[edge_of].astype(np.float64), ties[edge_of]
        return edge_of, nodes, {"weight": weights, "tie": ties}, _ranks(nodes, weights, ties) >= limits


def _ends_at(edges: Edges, nodes: Array) -> Array:
    """Whether each edge has one of these nodes."""
    is_among = np.zeros(len(edges.nodes), bool)
    is_among[nodes] = True
    return np.logical_or(is_among[edges.src], is_among[edges.dst])


def _is_among(values: Array, others: Array) -> Array:
    """Like `np.isin`, which would sort all of the values."""
    found: Array = pc.is_in(values, pa.array(others)).to_numpy(zero_copy_only=False)
    return found


def _totals(node_of: Array, values: Array) -> Array:
    totals: Array = np.bincount(node_of, values)[node_of]
    return totals


def _ranks(nodes: Array, weights: Array, ties: Array) -> Array:
    """How many entries of the same node come before each."""
    order, counts, ranks = np.lexsort((ties, -weights, nodes)), np.bincount(nodes), np.empty(len(nodes), np.int64)
    ranks[order] = np.arange(len(nodes)) - (counts.cumsum() - counts)[nodes[order]]
    return ranks


def filter_edges(
    exchange: Exchange, space: Workspace, config: Config, blocks: list[Block], deleted: list[NodeList]
) -> list[Block]:
    """Give the blocks their statuses in the gated view, and in the final one."""
    if deleted:
        blocks = _apply(exchange, space, _Deleted(), blocks, "gated", deleted)
    if "final" in space.views:
        blocks = [block.with_statuses("final", block.statuses["gated"]) for block in blocks]
        blocks = _limit_degrees(exchange, space, config, blocks, "final")
    return _limit_degrees(exchange, space, config, _hold_out(exchange, space, config, blocks), "gated")


def add_inner_view(exchange: Exchange, space: Workspace, blocks: list[Block], periods: Periods) -> list[Block]:
    """It has the gated view's edges that have an event before the latest period, and so needs no limits of its own."""

    def add(block: Block) -> Block:
        edges, events = block.load(space), space.load(block.events)
        edge_of = events["edge"].to_numpy()
        is_before = periods.splits(edges, events) != Split.latest
        is_new = np.bincount(edge_of[is_before], minlength=len(edges.status)) == 0
        statuses = np.where(edges.is_kept & is_new, np.int8(EdgeStatus.held_out), edges.status)
        return block.with_statuses("inner", store_statuses(space, block.task, edges._replace(status=statuses)))

    return exchange.for_each(blocks, add, Block)


def _hold_out(exchange: Exchange, space: Workspace, config: Config, blocks: list[Block]) -> list[Block]:
    """Every cut-off is found first, since two relations can join the same pairs."""
    rules = []
    for name in config.holdout.relations:
        holdout = _Holdout(config.relations.index(name), config.seed)
        every = 1 + count_edges(space, blocks, "gated")[0][name] // _CUTOFF_SAMPLE
        samples = exchange.for_each(blocks, partial(holdout.sample, space, every), list[tuple[int, int]])
        pairs = sorted((pair for sample in samples for pair in sample), reverse=True)
        if count := int(round(len(pairs) * config.evaluate.fraction, 6)):
            rules.append(replace(holdout, cutoff=pairs[count - 1]))
    for rule in rules:
        blocks = _apply(exchange, space, rule, blocks, "gated")
    return blocks


def _limit_degrees(
    exchange: Exchange, space: Workspace, config: Config, blocks: list[Block], view: View
) -> list[Block]:
    for rule, setting in ((_MinDegree, config.graph.min_degree), (_MaxDegree, config.graph.max_degree)):
        if setting:
            limits = np.array([for_type(setting, kind) or 0 for kind in space.node_types])
            blocks = _apply(exchange, space, rule(limits), blocks, view)
    return blocks


def _apply(
    exchange: Exchange, space: Workspace, rule: _Filter, blocks: list[Block], view: View, lists: Sequence[NodeList] = ()
) -> list[Block]:
    if not blocks:
        return blocks
    by_task = {block.task: block for block in blocks}

    def ask(item: Block | NodeList) -> Addressed:
        if isinstance(item, NodeList):
            return [space.to_owners(nodes, NO_BLOCK) for nodes in space.read_list(item)]
        nodes, columns = rule.ask(item.load(space, view))
        return [space.to_owners(nodes, item.task, **columns)]

    def answer(_: int, batches: Batches) -> Iterator[tuple[pa.RecordBatch, Array]]:
        questions = pa.concat_batches(list(batches))
        answers = rule.answer(distinct_nodes(questions["type"].to_numpy(), questions["id"])[0], questions)
        senders, places = questions["sender"].to_numpy(), questions["place"].to_numpy()
        # A block's first question is answered either way, since a task with no rows would not be run.
        sent = (senders != NO_BLOCK) & (answers | (places == 0))
        yield pa.record_batch({"place": places[sent], "answer": answers[sent]}), senders[sent]

    def settle(task: int, replies: pa.RecordBatch) -> Block:
        edges, yes = by_task[task].load(space, view), replies["place"].filter(replies["answer"]).to_numpy()
        statuses = np.where(rule.excluded(edges, yes), np.int8(rule.status), edges.status)
        return by_task[task].with_statuses(view, store_statuses(space, task, edges._replace(status=statuses)))

    items: list[Block | NodeList] = [*blocks, *lists]
    settled = exchange.run(items, ask, [ExchangeStep(space.num_tasks, answer)], space.num_tasks, settle, Block)
    return list((by_task | {block.task: block for block in settled}).values())
