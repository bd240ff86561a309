"""Where a neural model starts, if not at random: from its parent version, or from a walk model's vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmill.store.chunks import describe_drift, read_trained
from graphmill.store.edge_types import EDGE_VECTORS
from graphmill.store.location import Location
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize
from graphmill.store.weights import TOKEN_HASHES, TOKEN_VECTORS
from graphmill.train.distributed.group import Group
from graphmill.train.job import FactJob, GraphJob, Job
from graphmill.train.neural.input_layer import InputLayer
from graphmill.train.neural.objective import Embedded
from graphmill.train.parent import Parent

_CHUNK_ROWS = 1 << 17
_DRIFT_SAMPLE = 50_000


def copy_walk_vectors(job: GraphJob, inputs: InputLayer, group: Group) -> None:
    """Each row takes the direction of its walk vector, and keeps the length of its random start."""
    if not job.start:
        return
    for start in range(0, job.num_nodes, _CHUNK_ROWS):
        vectors, _ = read_trained(Location(job.start_url), job.start, start, min(start + _CHUNK_ROWS, job.num_nodes))
        values, chosen = inputs.ids.overlap(start, start + len(vectors))
        rows = values[:, : job.model.dim]
        turned = inputs.tensor(normalize(vectors[chosen])) * rows.norm(dim=1, keepdim=True)
        rows.copy_(torch.where(turned.any(1, keepdim=True), turned, rows))
        group.heartbeat.step()


class WarmStart:
    """The weights go on from the parent's too, so today's vectors lie in its space and need no turning."""

    def __init__(self, job: Job, parent: Parent, group: Group) -> None:
        self._job, self._parent, self._group = job, parent, group
        self.origins = np.zeros(job.num_nodes, np.uint8)  # the `Status` that each row has before training
        for links in map(parent.links, range(len(parent.part_types))):
            self.origins[links.rows] = links.origins
            group.heartbeat.step()

    def copy(self, inputs: InputLayer, weights: Mapping[str, Tensor]) -> None:
        self._group.heartbeat.set_progress(0, "copying the parent's vectors")
        table = inputs.ids
        table.values.masked_fill_(table.own(self.origins > 0)[:, None], 0)
        for part in range(len(self._parent.part_types)):
            links = self._parent.links(part)
            [shares] = self._parent.read(part, links, "input")
            # Summed on the host, where the order is the same on every rank.
            rows, starts = np.unique(links.rows, return_index=True)
            if (mine := rows % table.shards == table.shard).any():
                sums = np.add.reduceat(shares, starts)[mine]
                table.values[inputs.tensor(rows[mine] // table.shards)] += inputs.tensor(sums)
            self._group.heartbeat.step()
        self._copy_weights(inputs, weights)

    def _copy_weights(self, inputs: InputLayer, weights: Mapping[str, Tensor]) -> None:
        labelled = self._job.labelled if isinstance(self._job, GraphJob) else None
        before = self._parent.weights(self._job.name, labelled.classes if labelled else [])
        for name, weight in weights.items():
            if name in before and before[name].shape == weight.shape:  # a new relation has none to go on from
                weight.copy_(torch.from_numpy(before[name]))
        if inputs.features and TOKEN_HASHES in before:
            _, now, then = np.intersect1d(inputs.features.tokens, before[TOKEN_HASHES], return_indices=True)
            inputs.tables["tokens"].values[inputs.tensor(now)] = inputs.tensor(before[TOKEN_VECTORS][then])
        if isinstance(self._job, FactJob) and (earlier := self._parent.edge_types(self._job.name)):
            _, now, then = np.intersect1d(self._job.edge_types.names, earlier.names, return_indices=True)
            for way in range(2):
                vectors = inputs.tensor(before[EDGE_VECTORS][2 * then + way])
                inputs.tables[EDGE_VECTORS].values[inputs.tensor(2 * now + way)] = vectors

    def carry(self, embedded: Embedded) -> dict[str, Any]:
        """Give the parent's vectors to the nodes that got none today. Returns how far the trained ones have moved."""
        cosines: dict[str, list[float]] = {kind.name: [] for kind in self._job.types}
        for part, kind in enumerate(self._parent.part_types):
            links = self._parent.links(part).own
            rows, [before] = links.rows, self._parent.read(part, links, "vector")
            cold, trained = (embedded.statuses[rows] == status for status in (Status.cold, Status.trained))
            for vectors in (embedded.vectors, *embedded.by_relation.values()):
                vectors[rows[cold]] = before[cold]
            kept = rows[cold | (self.origins[rows] == Status.trained)]
            embedded.statuses[kept] = self.origins[kept]
            similarity = (normalize(embedded.vectors[rows[trained]]) * normalize(before[trained])).sum(1)
            cosines[kind] += similarity[:: 1 + self._job.num_nodes // _DRIFT_SAMPLE].tolist()
            self._group.heartbeat.step()
        return describe_drift(cosines)
