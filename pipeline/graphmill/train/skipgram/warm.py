"""Starting from the parent version's tables, and ending in its space."""

import math
from typing import Any

import numpy as np
import torch

from graphmill.runtime.arrays import Array
from graphmill.store.chunks import describe_drift, spread
from graphmill.store.outputs import Status
from graphmill.store.parts import normalize
from graphmill.train.alignment import ANCHORS_PER_TYPE, best_rotation
from graphmill.train.distributed.group import Group
from graphmill.train.job import WalkJob
from graphmill.train.parent import Parent
from graphmill.train.skipgram.partitions import Partitions


class WarmStart:
    """Each rank reads its share of the parent's files, and sends every row to the rank that holds it."""

    def __init__(self, job: WalkJob, parent: Parent, group: Group, components: list[Partitions]) -> None:
        self._job, self._parent, self._group, self._components = job, parent, group, components
        self._mine = range(group.rank, len(parent.part_types), group.size)
        self.origins = np.zeros(job.num_nodes, np.uint8)  # the `Status` that each row has before training
        for links in map(parent.links, self._mine):
            self.origins[links.rows] = links.origins
            group.heartbeat.step()
        group.maximum(torch.from_numpy(self.origins))
        self._anchors: list[tuple[Array, Array]] = []  # for each component: some rows, as the parent had them

    def copy(self, visits: list[Array]) -> None:
        """Overwrite the rows that the parent has, or whose neighbours it has."""
        self._group.heartbeat.set_progress(0, "copying the parent's vectors")
        for each in self._components:
            for table in each.component.tables:
                each.clear(table, self.origins > 0)
        for turn in range(math.ceil(len(self._parent.part_types) / self._group.size)):
            rows, values = self._read(self._mine[turn]) if turn < len(self._mine) else (np.empty(0, np.int64), {})
            for each in self._components:
                for table in each.component.tables:
                    each.add_anywhere(table, rows, values.get(table, np.empty((0, each.component.dim), np.float32)))
            self._group.heartbeat.step()
        self._anchors = []
        for each, visited in zip(self._components, visits, strict=True):
            rows = each.own_sources(self._sample((self.origins >= Status.carried) & visited))
            self._anchors.append((rows, each.read_sources(rows)))
            each.add_targets_to_sources(-self._parent.context_share)

    def align(self) -> dict[str, Any]:
        """Turn the tables, all types alike, to lie closest to the parent's. Returns what drift is left."""
        cosines: dict[str, list[float]] = {kind.name: [] for kind in self._job.types}
        for each, (rows, before) in zip(self._components, self._anchors, strict=True):
            now, before = normalize(each.read_sources(rows)), normalize(before)
            overlap = self._group.sum(torch.from_numpy(now.T.astype(np.float64) @ before)).numpy()
            each.rotate(rotation := best_rotation(overlap))
            similarity = (now @ rotation * before).sum(1).round(4)
            for kind in self._job.types:
                cosines[kind.name] += similarity[(rows >= kind.first_row) & (rows < kind.stop_row)].tolist()
        gathered = self._group.gather(cosines)
        return describe_drift({kind: [value for ranks in gathered for value in ranks[kind]] for kind in cosines})

    def _sample(self, usable: Array) -> Array:
        by_type = [kind.first_row + np.flatnonzero(usable[kind.first_row : kind.stop_row]) for kind in self._job.types]
        return np.concatenate([rows[spread(len(rows), ANCHORS_PER_TYPE)] for rows in by_type])

    def _read(self, part: int) -> tuple[Array, dict[str, Array]]:
        links = self._parent.links(part)
        tables = [name for each in self._components for name in each.component.tables]
        return links.rows, dict(zip(tables, self._parent.read(part, links, *tables), strict=True))
