"""LINE's samples, which are points along the running total of the rows' weights.

That total goes in row order, and shards do not. So the weights are first regrouped into stripes: ranges of as many
rows as a shard has. A sample then visits a stripe to find its row, and that row's shard to find its arc.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.kernels.sampling import Array
from graphmill.spark.jobs import Batches
from graphmill.spark.relay import Addressed, Hop, Relay
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import read_array, write_array
from graphmill.store.records import Record
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.kernels import pick_each, samples_at
from graphmill.walks.shuffle.lanes import Lanes
from graphmill.walks.shuffle.legs import Legs, walkers
from graphmill.walks.shuffle.shards import Shards


class Stripe(Record):
    first_row: int
    weights: StoredArray
    num_arcs: int


def write_stripes(relay: Relay, shards: Shards, weighted: bool, folder: Location) -> list[Stripe]:
    def send(shard: int) -> Addressed:
        arcs, rows = shards.read(shard, 0, weighted), np.arange(shard, shards.num_nodes, shards.count)
        degrees = arcs.spans[: len(rows), 1]
        weights = arcs.strengths[: len(rows)] if weighted else degrees.astype(np.float64)
        yield pa.record_batch({"row": rows, "degree": degrees, "weight": weights}), rows // shards.max_rows

    def store(number: int, batch: pa.RecordBatch) -> Stripe:
        weights = write_array(folder, f"stripes/{number:06d}", batch.sort_by("row")["weight"].to_numpy())
        return Stripe(first_row=number * shards.max_rows, weights=weights, num_arcs=batch["degree"].to_numpy().sum())

    return relay.run(range(shards.count), send, [], shards.count, store, Stripe)


def sample_line(relay: Relay, sampler: Sampler, shards: Shards, stripes: list[Stripe], legs: Legs) -> StoredArray:
    totals = np.array(relay.call(partial(_totals, legs.folder, stripes), list[float]))
    by_stripe = Lanes.share(np.diff(totals), legs.count, relay.num_cores)
    by_shard = Lanes.share(shards.loads, legs.count, relay.num_cores)
    leg = _Leg(sampler, shards, stripes, totals, by_stripe, by_shard, legs)
    hops = [Hop(by_stripe.num_tasks, leg.find_rows), Hop(by_shard.num_tasks, leg.find_arcs)]
    return legs.travel(relay, "samples", leg.start, hops, width=2)


def _bounds(folder: Location, stripe: Stripe, before: float) -> Array:
    return np.cumsum(np.concatenate([[before], read_array(folder, stripe.weights)]))[1:]


def _totals(folder: Location, stripes: list[Stripe]) -> list[float]:
    """The running total before each stripe, and after the last. Sums of the stripes' own sums would round otherwise."""
    totals = [0.0]
    for stripe in stripes:
        totals.append(float(_bounds(folder, stripe, totals[-1])[-1]))
    return totals


@dataclass(frozen=True)
class _Leg:
    sampler: Sampler
    shards: Shards
    stripes: list[Stripe]
    totals: Array
    by_stripe: Lanes
    by_shard: Lanes
    legs: Legs

    def start(self, part: range) -> Addressed:
        places = np.arange(part.start, part.stop)
        stripes = np.searchsorted(self.totals[1:], self._draws(places)[0], "right")
        yield pa.record_batch({"place": places}), self.by_stripe.to_shards(stripes, places)

    def find_rows(self, task: int, batches: Batches) -> Addressed:
        number = self.by_stripe.shard_of(task)
        bounds = _bounds(self.legs.folder, self.stripes[number], self.totals[number])
        for batch in batches:
            places = batch["place"].to_numpy()
            points = self._draws(places)[0]
            found = np.searchsorted(bounds, points, "right")
            rows = (self.stripes[number].first_row + found).astype(np.int32)
            columns = {"place": places, "row": rows}
            if not self.sampler.weighted:
                columns["arc"] = (bounds[found] - points).astype(np.int32)
            yield pa.record_batch(columns), self.by_shard.to_rows(rows, places)

    def find_arcs(self, task: int, batches: Batches) -> Addressed:
        arcs = self.shards.read(self.by_shard.shard_of(task), 0, self.sampler.weighted)
        for batch in batches:
            places, rows = batch["place"].to_numpy(), batch["row"].to_numpy()
            slots = rows // self.shards.count
            if self.sampler.weighted:
                others = pick_each(arcs, slots, self._draws(places)[1])
            else:
                others = arcs.neighbors[arcs.spans[slots, 0] + batch["arc"].to_numpy()]
            yield walkers(places, np.column_stack([rows, others])), self.legs.to_parts(places)

    def _draws(self, places: Array) -> tuple[Array, Array]:
        return samples_at(self.totals[-1], self.legs.count, self.sampler.seed, places.copy())
