"""What a graph neural network learns from: the graph's own edges, or labels."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from graphmill.config.neural import Gatne, Gnn, LightGcn
from graphmill.sampling import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Labelled, Split, Status
from graphmill.store.parts import read_array, unit
from graphmill.train.course import random_key
from graphmill.train.features import Features
from graphmill.train.group import Group
from graphmill.train.job import GraphJob
from graphmill.train.neural.gnn.embedder import Embedder
from graphmill.train.neural.gnn.networks import Stack
from graphmill.train.neural.gnn.pairs import Pairs
from graphmill.train.neural.inputs import distinct, dropout
from graphmill.train.neural.plan import plan_steps
from graphmill.train.neural.softmax import Choices, softmax_loss
from graphmill.train.neural.task import Embedded, Scratch, Task

_CHUNK_ROWS = 1 << 16
_NEAR_COSINE = 0.8  # of the candidates at the top of a list


def graph_task(job: GraphJob, group: Group, features: Features | None, folder: Path) -> Task:
    embedder = Embedder(job, group, features, folder)
    return LabelTask(job, group, embedder, job.labelled) if job.labelled else LinkTask(job, group, embedder)


class _GraphTask:
    def __init__(self, job: GraphJob, group: Group, embedder: Embedder) -> None:
        self._job, self._group, self._embedder, self.inputs = job, group, embedder, embedder.inputs
        self.network: nn.Module = embedder.network

    def prepare(self) -> None:
        """Each rank has found all that it needs by itself."""

    def _embed(self, scratch: Scratch, embedded: Array) -> Embedded:
        """A node that no batch has reached still gets its vector from its neighbours."""
        vectors, used = self._embedder.everything(scratch), self.inputs.ids.used.cpu().numpy()
        vectors[~embedded] = 0
        return Embedded(vectors, np.where(embedded, np.where(used, Status.trained, Status.inferred), Status.cold))


class LinkTask(_GraphTask):
    """A softmax over cosines, in which each edge's target competes with negatives of its type."""

    def __init__(self, job: GraphJob, group: Group, embedder: Embedder) -> None:
        super().__init__(job, group, embedder)
        corrected = not isinstance(job.model, LightGcn)
        self._pairs = [(way.relation, Pairs(embedder.channel((way,)), corrected)) for way in job.directions]
        largest_batch = Gnn.LARGEST_BATCH if embedder.fanouts else None
        self.steps = plan_steps(job.model, sum(pairs.count for _, pairs in self._pairs), job.share, largest_batch)

    def loss(self, step: int) -> tuple[Tensor, int]:
        job, group, tensor = self._job, self._group, self.inputs.tensor
        lists, offsets, count = [], [], 0
        for number, (_, pairs) in enumerate(self._pairs):
            batch = pairs.sample(
                self.steps.span(step, pairs.count), random_key(job.seed, step // self.steps.per_epoch, number, 0)
            )
            negatives, its_offsets = pairs.negatives(job.model.negatives, random_key(job.seed, step, number, 1))
            lists += [*batch[group.rank :: group.size].T.copy(), negatives]
            offsets.append(its_offsets)
            count += len(batch)
        rows, places = distinct(np.concatenate(lists), job.num_nodes)
        vectors = self._embedder.batch(rows, step)
        if isinstance(job.model, Gatne):
            relations = [self._embedder.relations.index(name) for name, _ in self._pairs for _ in range(3)]
            places = places * len(self._embedder.relations) + np.repeat(relations, [len(each) for each in lists])
            vectors = vectors.reshape(-1, job.model.dim)
        elif isinstance(job.model, LightGcn):
            vectors = functional.normalize(vectors)
        picked = vectors.index_select(0, tensor(places)).split([len(each) for each in lists])
        losses = [
            softmax_loss(
                picked[first] / job.model.temperature,
                Choices(tensor(lists[first + 1]), picked[first + 1]),
                Choices(tensor(lists[first + 2]), picked[first + 2]),
                tensor(offsets[first // 3]),
            )
            for first in range(0, len(lists), 3)
        ]
        return torch.stack(losses).sum(), count

    def embed(self, scratch: Scratch) -> Embedded:
        embedded = self._embed(scratch, self._embedder.connected)
        if isinstance(self._job.model, LightGcn):
            self._restore_popularity(embedded.vectors)
        if not isinstance(self._job.model, Gatne):
            return embedded
        by_relation = np.hsplit(embedded.vectors, len(self._embedder.relations))
        overall = scratch(self._job.model.dim)
        for start in range(0, len(overall), _CHUNK_ROWS):
            overall[start : start + _CHUNK_ROWS] = unit(
                np.sum([each[start : start + _CHUNK_ROWS] for each in by_relation], 0)
            )
        return Embedded(overall, embedded.statuses, dict(zip(self._embedder.relations, by_relation, strict=True)))

    def _restore_popularity(self, vectors: Array) -> None:
        """Negatives drawn by degree took it out of the cosines: the true logit is cosine / temperature + log degree.

        Lengths of degree ** (temperature / c) put it back into the dot products, to first order around a cosine of c.
        """
        power, degrees = self._job.model.temperature / _NEAR_COSINE, self._embedder.channels[0].arcs.spans[:, 1]
        for start in range(0, len(vectors), _CHUNK_ROWS):
            some = slice(start, start + _CHUNK_ROWS)
            vectors[some] = unit(vectors[some]) * degrees[some, None] ** power


class LabelTask(_GraphTask):
    """Cross-entropy on the training labels: over the classes, or for each class if some node has several."""

    def __init__(self, job: GraphJob, group: Group, embedder: Embedder, labelled: Labelled) -> None:
        super().__init__(job, group, embedder)
        labels = read_array(Location(job.labels_url), labelled.labels)
        rows, classes, _ = labels[labels[:, 2] == Split.train].T
        self._rows, places = np.unique(rows, return_inverse=True)
        shape = len(self._rows), len(labelled.classes)
        self._truth = sparse.csr_array((np.ones(len(rows), np.float32), (places, classes)), shape)
        self._several = labelled.several
        self.steps = plan_steps(job.model, len(self._rows), job.share)
        self._order = lru_cache(1)(lambda epoch: np.random.default_rng([job.seed, epoch]).permutation(len(self._rows)))

    def loss(self, step: int) -> tuple[Tensor, int]:
        network = self.network
        assert isinstance(network, Stack)
        assert network.head
        span = self.steps.span(step, len(self._rows))
        mine = np.sort(
            self._order(step // self.steps.per_epoch)[span.start + self._group.rank : span.stop : self._group.size]
        )
        logits = network.head(dropout(self._embedder.batch(self._rows[mine], step), network.dropout))
        measure = functional.binary_cross_entropy_with_logits if self._several else functional.cross_entropy
        return measure(logits, self.inputs.tensor(self._truth[mine].toarray()), reduction="sum"), len(span)

    def embed(self, scratch: Scratch) -> Embedded:
        """Its features alone are enough to classify a node."""
        features, connected = self.inputs.features, self._embedder.connected
        return self._embed(scratch, connected | features.present if features else connected)
