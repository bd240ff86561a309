"""What a graph neural network learns from: the graph's own edges, or labels."""

import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from graphmill.dataset.features import Features
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Labelled, LabelSplit, Status
from graphmill.store.parts import read_array
from graphmill.train.distributed.group import Group
from graphmill.train.job import GraphJob
from graphmill.train.neural.gnn.blocks import Block
from graphmill.train.neural.gnn.embedder import Embedder, MakeNetwork
from graphmill.train.neural.gnn.pairs import Pairs
from graphmill.train.neural.gnn.stack import Stack
from graphmill.train.neural.input_layer import distinct, dropout
from graphmill.train.neural.objective import Embedded, Objective, Scratch
from graphmill.train.neural.plan import plan_steps
from graphmill.train.neural.prefetch import prefetched
from graphmill.train.neural.softmax import Choices, softmax_loss
from graphmill.train.settings.placement import Placement
from graphmill.train.state import random_key

_SAMPLED_BATCH = 4096  # the largest by default, where neighbours are sampled
_PAIRS_PER_GROUP = 2048  # with more, a step pushes on too few negatives, too hard


class _PairGroup(NamedTuple):
    """Pairs of one direction, and the negatives that they share."""

    relation: int
    size: int  # on all ranks
    rows: tuple[Array, Array, Array]  # this rank's sources and targets, and the negatives
    offsets: Array


def graph_objective(
    job: GraphJob,
    group: Group,
    folder: Path,
    make_network: MakeNetwork,
    features: Features | None,
    placement: Placement,
) -> Objective:
    embedder = Embedder(job, group, folder, make_network, features, placement)
    return LabelObjective(job, group, embedder, job.labelled) if job.labelled else LinkObjective(job, group, embedder)


class _GraphObjective:
    def __init__(self, job: GraphJob, group: Group, embedder: Embedder) -> None:
        self._job, self._group, self._embedder, self.inputs = job, group, embedder, embedder.inputs
        self.network: nn.Module = embedder.network

    def prepare(self) -> None:
        """Each rank has found all that it needs by itself."""

    def _embed(self, scratch: Scratch, embedded: Array) -> Embedded:
        """A node that no batch has reached still gets its vector from its neighbours."""
        vectors, used = self._embedder.everything(scratch), self.inputs.ids.was_used()
        vectors[~embedded] = 0
        return Embedded(vectors, np.where(embedded, np.where(used, Status.trained, Status.inferred), Status.cold))


class LinkObjective(_GraphObjective):
    """A softmax over cosines, in which each edge's target competes with negatives of its type."""

    def __init__(self, job: GraphJob, group: Group, embedder: Embedder) -> None:
        super().__init__(job, group, embedder)
        network, self._pairs = embedder.network, []
        for way in (way for way in job.directions if way in embedder.directions):  # the inner view may lack one
            lookalikes = 0 if way.backward or way.src_type == way.dst_type else network.lookalikes
            pairs = Pairs(embedder.channel((way,)), network.corrects_negatives, lookalikes, random_key(job.seed))
            self._pairs.append((way.relation, pairs))
        largest_batch = _SAMPLED_BATCH if embedder.fanouts else None
        self.steps = plan_steps(job.model, sum(pairs.count for _, pairs in self._pairs), job.share, largest_batch)
        self._batch = prefetched(self._sample, self.steps.total, group)

    def _sample(self, step: int) -> tuple[list[_PairGroup], Array, Array, list[Block]]:
        groups = list(self._groups(step))
        rows, places = distinct(np.concatenate([rows for each in groups for rows in each.rows]), self._job.num_nodes)
        return groups, rows, places, self._embedder.sample(rows, step)

    def loss(self, step: int) -> tuple[Tensor, int]:
        model, tensor, (groups, rows, places, blocks) = self._job.model, self.inputs.tensor, self._batch(step)
        lists = [rows for each in groups for rows in each.rows]
        relations = np.repeat([each.relation for each in groups], [sum(map(len, each.rows)) for each in groups])
        vectors, places = self._embedder.network.for_loss(self._embedder.batch(rows, blocks), places, relations)
        picked, losses = iter(vectors.index_select(0, tensor(places)).split([len(each) for each in lists])), []
        for each in groups:
            sources, targets, negatives = (Choices(tensor(rows), next(picked)) for rows in each.rows)
            losses.append(softmax_loss(sources.vectors / model.temperature, targets, negatives, tensor(each.offsets)))
        return torch.stack(losses).sum(), sum(each.size for each in groups)

    def _groups(self, step: int) -> Iterator[_PairGroup]:
        job, group = self._job, self._group
        for number, (relation, pairs) in enumerate(self._pairs):
            batch = pairs.sample(
                self.steps.span(step, pairs.count), random_key(job.seed, step // self.steps.per_epoch, number)
            )
            for turn, some in enumerate(np.array_split(batch, max(1, math.ceil(len(batch) / _PAIRS_PER_GROUP)))):
                negatives, offsets = pairs.negatives(job.model.negatives, random_key(job.seed, step, number, turn))
                sources, targets = some[group.rank :: group.size].T.copy()
                yield _PairGroup(
                    self._embedder.relations.index(relation), len(some), (sources, targets, negatives), offsets
                )

    def embed(self, scratch: Scratch) -> Embedded:
        return self._embedder.network.finish(self._embed(scratch, self._embedder.connected), scratch)


class LabelObjective(_GraphObjective):
    """Cross-entropy on the training labels: over the classes, or for each class if some node has several."""

    def __init__(self, job: GraphJob, group: Group, embedder: Embedder, labelled: Labelled) -> None:
        super().__init__(job, group, embedder)
        labels = read_array(Location(job.labels_url), labelled.labels)
        rows, classes, _ = labels[labels[:, 2] == LabelSplit.train].T
        self._rows, places = np.unique(rows, return_inverse=True)
        shape = len(self._rows), len(labelled.classes)
        self._truth = sparse.csr_array((np.ones(len(rows), np.float32), (places, classes)), shape)
        self._several = labelled.several
        self.steps = plan_steps(job.model, len(self._rows), job.share)
        self._order = lru_cache(1)(lambda epoch: np.random.default_rng([job.seed, epoch]).permutation(len(self._rows)))
        self._batch = prefetched(self._sample, self.steps.total, group)

    def _sample(self, step: int) -> tuple[int, Array, list[Block]]:
        span = self.steps.span(step, len(self._rows))
        mine = np.sort(
            self._order(step // self.steps.per_epoch)[span.start + self._group.rank : span.stop : self._group.size]
        )
        return len(span), mine, self._embedder.sample(self._rows[mine], step)

    def loss(self, step: int) -> tuple[Tensor, int]:
        network, (count, mine, blocks) = self.network, self._batch(step)
        assert isinstance(network, Stack)
        assert network.head
        logits = network.head(dropout(self._embedder.batch(self._rows[mine], blocks), network.dropout))
        measure = functional.binary_cross_entropy_with_logits if self._several else functional.cross_entropy
        return measure(logits, self.inputs.tensor(self._truth[mine].toarray()), reduction="sum"), count

    def embed(self, scratch: Scratch) -> Embedded:
        """Its features alone are enough to classify a node."""
        features, connected = self.inputs.features, self._embedder.connected
        return self._embed(scratch, connected | features.present if features else connected)
