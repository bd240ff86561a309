"""Learning from facts: each is asked both ways, and its answer competes with negatives of its node type."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.dataset.facts import KIND, SOURCE, TARGET, read_facts
from graphmill.dataset.features import Features
from graphmill.runtime.arrays import Array
from graphmill.store.edge_types import EDGE_VECTORS
from graphmill.store.location import Location
from graphmill.store.outputs import Status
from graphmill.train.distributed.group import Group
from graphmill.train.job import FactJob
from graphmill.train.neural.input_layer import InputLayer, distinct
from graphmill.train.neural.negatives import Negatives
from graphmill.train.neural.objective import Embedded, Scratch
from graphmill.train.neural.plan import plan_steps
from graphmill.train.neural.prefetch import prefetched
from graphmill.train.neural.softmax import Choices, softmax_loss
from graphmill.train.neural.table import Table
from graphmill.train.settings.placement import Placement
from graphmill.train.state import random_key
from graphmill.walks.arcs import build_once
from graphmill.walks.sampling import shuffle_all

_CHUNK_FACTS, _CHUNK_FLOATS = 1 << 24, 1 << 23
# Adagrad's first sum, for one fact's gradient. A warm row must not take the long first steps of a random one.
_COLD_PRIOR, _WARM_PRIOR = 1e-4, 0.1
_EDGE_START = 0.3  # a product of three small vectors would have almost no gradient


class _Relation:
    """Its facts are mapped from the host's temp folder, with each type's place among all in place of its kind."""

    def __init__(self, job: FactJob, name: str, folder: Path) -> None:
        self._job, self._name, typed = job, name, job.edge_types.relations[name]
        build_once(folder, lambda: self._write(folder / "facts"))
        self.facts = np.asarray(np.memmap(folder / "facts", np.int32, "r")).reshape(-1, 3)
        self.degrees = {end: self._degrees(end) for end in (TARGET, SOURCE)}
        self._types = {TARGET: job.graph.type_named(typed.dst_type), SOURCE: job.graph.type_named(typed.src_type)}

    def _write(self, path: Path) -> None:
        job, types = self._job, np.array(self._job.edge_types.relations[self._name].types)
        with path.open("wb") as file:
            for shard in sorted(job.events, key=lambda shard: shard.first_row):
                if shard.direction.relation == self._name:
                    has_kinds = self._name in job.graph.edge_types
                    facts = read_facts(Location(job.graph_url), shard, job.graph.num_shards, has_kinds, job.view)
                    facts[:, KIND] = types[facts[:, KIND]]
                    file.write(facts.data)

    def _degrees(self, end: int) -> Array:
        degrees = np.zeros(self._job.num_nodes, np.int32)
        for start in range(0, len(self.facts), _CHUNK_FACTS):
            degrees += np.bincount(self.facts[start : start + _CHUNK_FACTS, end], minlength=len(degrees))
        return degrees

    def negatives(self, end: int, connected: Array) -> Negatives:
        """Half are drawn by how often they are at this end, and half evenly among the nodes with an edge."""
        rows = slice(self._types[end].first_row, self._types[end].stop_row)
        odds = self.degrees[end][rows] / len(self.facts) + connected[rows] / connected[rows].sum()
        return Negatives(rows.start, odds, self._job.model.negatives)


class _Share(NamedTuple):
    """One relation's part in a step."""

    size: int  # on all ranks
    rows: list[Array]  # this rank's sources and targets, and the negatives for targets and for sources
    edge_rows: Array  # forward, and then backward
    offsets: list[tuple[Array, Array]]  # each way: of the negatives, and of the answers


class FactObjective:
    def __init__(
        self, job: FactJob, group: Group, folder: Path, features: Features | None, placement: Placement
    ) -> None:
        self._job, self._group, self.network, dim = job, group, nn.Module(), job.model.dim
        self._relations = [
            _Relation(job, name, folder / f"facts-{number}") for number, name in enumerate(job.edge_types.relations)
        ]
        self._connected = np.any([ends for each in self._relations for ends in each.degrees.values()], axis=0)
        self._negatives = [
            [each.negatives(end, self._connected) for end in (TARGET, SOURCE)] for each in self._relations
        ]
        num_facts = sum(len(each.facts) for each in self._relations)
        self.steps = plan_steps(job.model, num_facts, job.share)
        prior = (_WARM_PRIOR if job.parent else _COLD_PRIOR) * (self.steps.per_epoch / num_facts) ** 2
        self.inputs = InputLayer(job.num_nodes, dim, features, group, placement.shards > 1, adagrad_from=prior)
        self._edges = Table(2 * len(job.edge_types.names), dim, group, adagrad_from=prior)
        self._edges.start_scale = _EDGE_START
        self.inputs.tables[EDGE_VECTORS] = self._edges
        self._batch = prefetched(self._sample, self.steps.total, group)

    def prepare(self) -> None:
        """Each rank has found all that it needs by itself."""

    def _sample(self, step: int) -> list[_Share]:
        job, group, shares = self._job, self._group, []
        for number, (relation, negatives) in enumerate(zip(self._relations, self._negatives, strict=True)):
            if not (span := self.steps.span(step, len(relation.facts))):
                continue
            order = random_key(job.seed, step // self.steps.per_epoch, number)
            mine = np.arange(span.start + group.rank, span.stop, group.size)
            sources, types, targets = relation.facts[shuffle_all(mine, len(relation.facts), order)].T.astype(np.int64)
            drawn = [each.draw(random_key(job.seed, step, number, way)) for way, each in enumerate(negatives)]
            offsets = [
                (each.offsets(rows), each.offsets(answers))
                for each, rows, answers in zip(negatives, drawn, (targets, sources), strict=True)
            ]
            shares.append(_Share(len(span), [sources, targets, *drawn], np.append(2 * types, 2 * types + 1), offsets))
        return shares

    def loss(self, step: int) -> tuple[Tensor, int]:
        model, tensor, shares = self._job.model, self.inputs.tensor, self._batch(step)
        lists = [rows for share in shares for rows in share.rows]
        rows, places = distinct(np.concatenate(lists), self._job.num_nodes)
        edge_rows, edge_places = distinct(np.concatenate([each.edge_rows for each in shares]), self._edges.num_rows)
        nodes, edges = self._vectors(rows), self._edges.take(tensor(edge_rows))
        picked = iter(nodes.index_select(0, tensor(places)).split([len(each) for each in lists]))
        sizes = [len(share.rows[0]) for share in shares for _ in range(2)]
        picked_edges, losses = iter(edges.index_select(0, tensor(edge_places)).split(sizes)), []
        for share in shares:
            sources, targets, *negatives = (Choices(tensor(each), next(picked)) for each in share.rows)
            for way, (asking, answers) in enumerate([(sources, targets), (targets, sources)]):
                queries = model.query(asking.vectors, next(picked_edges), lambda parts: torch.cat(parts, 1))
                offsets = map(tensor, share.offsets[way])
                losses.append(softmax_loss(queries * model.SCORE_SCALE, answers, negatives[way], *offsets))
        if model.regularization:
            # A row pays once for each question that it is part of.
            ends = np.searchsorted(rows, np.concatenate([each for share in shares for each in share.rows[:2]]))
            losses += [self._penalty(nodes, ends) * 2, self._penalty(edges, edge_places)]
        return torch.stack(losses).sum() / 2, sum(share.size for share in shares)

    def _penalty(self, vectors: Tensor, places: Array) -> Tensor:
        used, counts = np.unique(places, return_counts=True)
        squares: Tensor = self._job.model.squares(vectors.index_select(0, self.inputs.tensor(used)))
        weights = self.inputs.tensor((self._job.model.regularization * counts).astype(np.float32))
        return squares.pow(1.5).sum(1) @ weights

    def _vectors(self, rows: Array) -> Tensor:
        return functional.normalize(self.inputs(rows)) if self._job.model.ON_SPHERE else self.inputs(rows)

    def embed(self, scratch: Scratch) -> Embedded:
        group, num_nodes, size = self._group, self._job.num_nodes, _CHUNK_FLOATS // self._job.model.dim
        vectors, is_trained = scratch(self._job.model.dim), self._connected & self.inputs.ids.was_used()
        for start in range(0, num_nodes, size):
            rows = start + np.flatnonzero(is_trained[start : start + size])
            vectors[rows] = self._vectors(rows).cpu().numpy()
            group.heartbeat.step()
        return Embedded(vectors, np.where(is_trained, Status.trained, Status.cold))
