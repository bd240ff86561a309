"""DeepWalk, node2vec and metapath2vec: a shuffle for each step, and a second one where node2vec looks back."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.kernels.arcs import Arcs
from graphmill.kernels.sampling import Array
from graphmill.spark.jobs import Batches
from graphmill.spark.relay import Addressed, Hop, Relay
from graphmill.store.outputs import StoredArray
from graphmill.walks.kernels import PADDING
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.kernels import Doubts, pick_each, propose, settle, walks_at
from graphmill.walks.shuffle.lanes import Lanes
from graphmill.walks.shuffle.legs import Legs, places_and_rows, walkers
from graphmill.walks.shuffle.shards import Shards

_STEPS_PER_LEG = 8
_DOUBTS_PER_BATCH = 1 << 22
_LISTS = Doubts._fields[1:]


def walk(relay: Relay, sampler: Sampler, shards: Shards, legs: Legs) -> list[StoredArray]:
    """Return the legs that, side by side, are the walks."""
    lanes = Lanes.share(shards.loads, legs.count, relay.num_cores)
    stored: list[StoredArray] = []
    for first in range(1, sampler.length, _STEPS_PER_LEG):
        steps = range(first, min(first + _STEPS_PER_LEG, sampler.length))
        leg = _Leg(sampler, shards, lanes, legs, steps, stored[-1:])
        width = len(steps) + (first == 1)
        stored.append(legs.travel(relay, f"step-{first:05d}", leg.start, leg.hops(), width))
    return stored


@dataclass(frozen=True)
class _Leg:
    sampler: Sampler
    shards: Shards
    lanes: Lanes
    legs: Legs
    steps: range
    before: list[StoredArray]  # the leg before this one, if there is one

    def hops(self) -> list[Hop]:
        works = []
        for step in self.steps:
            works.append(partial(self._advance, step))
            if self._looks_back(step):
                works.append(partial(self._look_back, step))
        return [Hop(self.lanes.num_tasks, work) for work in works]

    def start(self, part: range) -> Addressed:
        places = np.arange(part.start, part.stop)
        rows = self.legs.read(self.before, part)[:, -2:] if self.before else self._draws(places, 0)[2][:, None]
        yield walkers(places, rows), self.lanes.to_rows(rows[:, -1], places)

    def _advance(self, step: int, task: int, batches: Batches) -> Addressed:
        """Take the step in the shard of the row where each walker is."""
        view_of_route, shard = self.sampler.view_table[:, step - 1], self.lanes.shard_of(task)
        views = np.unique(view_of_route[view_of_route >= 0]).tolist()
        arcs = {view: self.shards.read(shard, view, self.sampler.weighted) for view in views}
        for batch in batches:
            places, rows = places_and_rows(batch)
            routes, keys, _ = self._draws(places, step)
            picked = np.full(len(places), PADDING, np.int32)
            for view in views:
                going = (rows[:, -1] != PADDING) & (view_of_route[routes] == view)
                picked[going] = pick_each(arcs[view], rows[going, -1] // self.shards.count, keys[going])
            rows = np.column_stack([rows, picked])
            if step == 1 or self.sampler.p_and_q == (1, 1):
                yield self._onward(step, places, rows)
            else:
                yield from self._propose(step, arcs[0], places, rows, keys)

    def _propose(self, step: int, arcs: Arcs, places: Array, rows: Array, keys: Array) -> Addressed:
        while len(places):
            slots = rows[:, -2] // self.shards.count
            doubts = propose(arcs, slots, rows[:, -3], rows[:, -1], keys, *self._biases, _DOUBTS_PER_BATCH)
            count = doubts.offsets.shape[1] - 1
            if self._looks_back(step):
                lists = dict(zip(_LISTS, map(pa.ListArray.from_arrays, doubts.offsets, doubts[1:]), strict=True))
                asked = np.where(np.diff(doubts.offsets).any(axis=0), rows[:count, -3], PADDING)
                yield walkers(places[:count], rows[:count], **lists), self.lanes.to_rows(asked, places[:count])
            else:
                yield self._onward(step, places[:count], rows[:count])
            places, rows, keys = places[count:], rows[count:], keys[count:]

    def _look_back(self, step: int, task: int, batches: Batches) -> Addressed:
        """Finish the step in the shard of the row that each walker came from."""
        arcs = self.shards.read(self.lanes.shard_of(task), 0, weighted=False)
        for batch in batches:
            places, rows = places_and_rows(batch)
            rows, keys, lists = rows.copy(), self._draws(places, step)[1], [batch[name] for name in _LISTS]
            offsets = np.stack([each.offsets.to_numpy() for each in lists])
            doubts = Doubts(offsets, *(each.values.to_numpy().copy() for each in lists))
            settle(arcs, rows[:, -3] // self.shards.count, rows[:, -3], rows[:, -1], keys, *self._biases, doubts)
            yield self._onward(step, places, rows)

    def _onward(self, step: int, places: Array, rows: Array) -> tuple[pa.RecordBatch, Array]:
        tasks = self.legs.to_parts(places) if step == self.steps[-1] else self.lanes.to_rows(rows[:, -1], places)
        return walkers(places, rows), tasks

    def _draws(self, places: Array, step: int) -> tuple[Array, Array, Array]:
        return walks_at(self.sampler.route_table, self.sampler.seed, places.copy(), step)

    def _looks_back(self, step: int) -> bool:
        return step > 1 and self.sampler.p_and_q[1] != 1

    @property
    def _biases(self) -> tuple[float, float]:
        p, q = self.sampler.p_and_q
        return 1 / p, 1 / q
