"""Where a neural model starts, if not at random: from its parent version, or from a walk model's vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmill.store.chunks import describe_drift, read_trained
from graphmill.store.location import Location
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize, read_array
from graphmill.store.weights import TOKEN_HASHES, TOKEN_VECTORS, Weights
from graphmill.train.distributed.group import Group
from graphmill.train.job import GraphJob, Job
from graphmill.train.neural.input_layer import InputLayer
from graphmill.train.neural.objective import Embedded
from graphmill.train.parent import Parent, mark_origins, read_links, read_shares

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
        for entry in parent.map.bequests:
            mark_origins(self.origins, read_links(parent, entry))
            group.heartbeat.step()

    def copy(self, inputs: InputLayer, weights: Mapping[str, Tensor]) -> None:
        self._group.heartbeat.set_progress(0, "copying the parent's vectors")
        table = inputs.ids
        table.values.masked_fill_(table.own(self.origins > 0)[:, None], 0)
        for entry in self._parent.map.bequests:
            links = read_links(self._parent, entry)
            [shares] = read_shares(self._parent, entry, links, "input")
            # Summed on the host, where the order is the same on every rank.
            rows, starts = np.unique(links["row"].astype(np.int64), return_index=True)
            if (mine := rows % table.shards == table.shard).any():
                sums = np.add.reduceat(shares, starts)[mine]
                table.values[inputs.tensor(rows[mine] // table.shards)] += inputs.tensor(sums)
            self._group.heartbeat.step()
        self._copy_weights(inputs, weights)

    def _copy_weights(self, inputs: InputLayer, weights: Mapping[str, Tensor]) -> None:
        folder = Location(self._parent.url)
        record = Weights.of(folder, self._job.name)
        before = {name: read_array(folder, stored) for name, stored in record.arrays.items()}
        labelled = self._job.labelled if isinstance(self._job, GraphJob) else None
        same_classes = record.classes == (labelled.classes if labelled else [])
        for name, weight in weights.items():
            # A new relation or class has no weights to go on from.
            if name in before and before[name].shape == weight.shape and (same_classes or not name.startswith("head.")):
                weight.copy_(torch.from_numpy(before[name]))
        if inputs.features and TOKEN_HASHES in before:
            _, now, then = np.intersect1d(inputs.features.tokens, before[TOKEN_HASHES], return_indices=True)
            inputs.tables["tokens"].values[inputs.tensor(now)] = inputs.tensor(before[TOKEN_VECTORS][then])

    def carry(self, embedded: Embedded) -> dict[str, Any]:
        """Give the parent's vectors to the nodes that got none today. Returns how far the trained ones have moved."""
        cosines: dict[str, list[float]] = {kind.name: [] for kind in self._job.types}
        for entry in self._parent.map.bequests:
            links = read_links(self._parent, entry)
            links = {name: column[links["own"]] for name, column in links.items()}
            rows, [before] = links["row"], read_shares(self._parent, entry, links, "vector")
            cold, trained = (embedded.statuses[rows] == status for status in (Status.cold, Status.trained))
            for vectors in (embedded.vectors, *embedded.by_relation.values()):
                vectors[rows[cold]] = before[cold]
            kept = rows[cold | (self.origins[rows] == Status.trained)]
            embedded.statuses[kept] = self.origins[kept]
            similarity = (normalize(embedded.vectors[rows[trained]]) * normalize(before[trained])).sum(1)
            cosines[entry.type] += similarity[:: 1 + self._job.num_nodes // _DRIFT_SAMPLE].tolist()
            self._group.heartbeat.step()
        return describe_drift(cosines)
