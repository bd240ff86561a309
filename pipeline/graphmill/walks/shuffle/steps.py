"""DeepWalk, node2vec and metapath2vec: a shuffle for each step, and a second one where node2vec looks back."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep
from graphmill.spark.jobs import Batches
from graphmill.store.outputs import StoredArray
from graphmill.walks.arcs import Arcs
from graphmill.walks.kernels import PADDING
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.kernels import Pending, pick_each, propose, resolve, walks_at
from graphmill.walks.shuffle.salting import Salting
from graphmill.walks.shuffle.segments import Segments, indices_and_rows, walkers
from graphmill.walks.shuffle.shards import Shards

_STEPS_PER_SEGMENT = 8
_CANDIDATES_PER_BATCH = 1 << 22
_LISTS = Pending._fields[1:]


def walk(exchange: Exchange, sampler: Sampler, shards: Shards, segments: Segments) -> list[StoredArray]:
    """Return the segments that, side by side, are the walks."""
    salting = Salting.for_loads(shards.loads, segments.count, exchange.num_cores)
    stored: list[StoredArray] = []
    for first in range(1, sampler.length, _STEPS_PER_SEGMENT):
        steps = range(first, min(first + _STEPS_PER_SEGMENT, sampler.length))
        segment = _WalkSegment(sampler, shards, salting, segments, steps, stored[-1:])
        width = len(steps) + (first == 1)
        stored.append(segments.run(exchange, f"step-{first:05d}", segment.start, list(segment.exchange_steps()), width))
    return stored


@dataclass(frozen=True)
class _WalkSegment:
    sampler: Sampler
    shards: Shards
    salting: Salting
    segments: Segments
    steps: range
    before: list[StoredArray]  # the segment before this one, if there is one

    def exchange_steps(self) -> Iterator[ExchangeStep]:
        for step in self.steps:
            yield ExchangeStep(self.salting.num_tasks, partial(self._advance, step))
            if self._looks_back(step):
                yield ExchangeStep(self.salting.num_tasks, partial(self._look_back, step))

    def start(self, part: range) -> Addressed:
        indices = np.arange(part.start, part.stop)
        rows = self.segments.read(self.before, part)[:, -2:] if self.before else self._draws(indices, 0)[2][:, None]
        yield walkers(indices, rows), self.salting.row_tasks(rows[:, -1], indices)

    def _advance(self, step: int, task: int, batches: Batches) -> Addressed:
        """Take the step in the shard of the row where each walker is."""
        view_of_route, shard = self.sampler.view_table[:, step - 1], self.salting.shard_of(task)
        views = np.unique(view_of_route[view_of_route >= 0]).tolist()
        arcs = {view: self.shards.read(shard, view, self.sampler.weighted) for view in views}
        for batch in batches:
            indices, rows = indices_and_rows(batch)
            routes, keys, _ = self._draws(indices, step)
            picked = np.full(len(indices), PADDING, np.int32)
            for view in views:
                moving = (rows[:, -1] != PADDING) & (view_of_route[routes] == view)
                picked[moving] = pick_each(arcs[view], rows[moving, -1] // self.shards.count, keys[moving])
            rows = np.column_stack([rows, picked])
            if step == 1 or self.sampler.samples.p == self.sampler.samples.q == 1:
                yield self._send(step, indices, rows)
            else:
                yield from self._propose(step, arcs[0], indices, rows, keys)

    def _propose(self, step: int, arcs: Arcs, indices: Array, rows: Array, keys: Array) -> Addressed:
        while len(indices):
            slots = rows[:, -2] // self.shards.count
            pending = propose(arcs, slots, rows[:, -3], rows[:, -1], keys, *self._biases, _CANDIDATES_PER_BATCH)
            count = pending.offsets.shape[1] - 1
            if self._looks_back(step):
                lists = dict(zip(_LISTS, map(pa.ListArray.from_arrays, pending.offsets, pending[1:]), strict=True))
                previous = np.where(np.diff(pending.offsets).any(axis=0), rows[:count, -3], PADDING)
                tasks = self.salting.row_tasks(previous, indices[:count])
                yield walkers(indices[:count], rows[:count], **lists), tasks
            else:
                yield self._send(step, indices[:count], rows[:count])
            indices, rows, keys = indices[count:], rows[count:], keys[count:]

    def _look_back(self, step: int, task: int, batches: Batches) -> Addressed:
        """Finish the step in the shard of the row that each walker came from."""
        arcs = self.shards.read(self.salting.shard_of(task), 0, weighted=False)
        for batch in batches:
            indices, rows = indices_and_rows(batch)
            rows, keys, lists = rows.copy(), self._draws(indices, step)[1], [batch[name] for name in _LISTS]
            offsets = np.stack([each.offsets.to_numpy() for each in lists])
            pending = Pending(offsets, *(each.values.to_numpy().copy() for each in lists))
            resolve(arcs, rows[:, -3] // self.shards.count, rows[:, -3], rows[:, -1], keys, *self._biases, pending)
            yield self._send(step, indices, rows)

    def _send(self, step: int, indices: Array, rows: Array) -> tuple[pa.RecordBatch, Array]:
        if step == self.steps[-1]:
            return walkers(indices, rows), self.segments.part_tasks(indices)
        return walkers(indices, rows), self.salting.row_tasks(rows[:, -1], indices)

    def _draws(self, indices: Array, step: int) -> tuple[Array, Array, Array]:
        return walks_at(self.sampler.route_table, self.sampler.seed, indices.copy(), step)

    def _looks_back(self, step: int) -> bool:
        return step > 1 and self.sampler.samples.q != 1

    @property
    def _biases(self) -> tuple[float, float]:
        return 1 / self.sampler.samples.p, 1 / self.sampler.samples.q
