"""LINE's samples, which are points along the running total of the rows' weights.

That total goes in row order, and shards do not. So the weights are first regrouped into stripes: ranges of as many
rows as a shard has. A sample then visits a stripe to find its row, and that row's shard to find its arc.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Addressed, Exchange, ExchangeStep
from graphmill.spark.jobs import Batches
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.store.parts import read_array, write_array
from graphmill.store.records import Record
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.kernels import pick_each, samples_at
from graphmill.walks.shuffle.salting import Salting
from graphmill.walks.shuffle.segments import Segments, walkers
from graphmill.walks.shuffle.shards import Shards


class Stripe(Record):
    first_row: int
    weights: StoredArray
    num_arcs: int


def write_stripes(exchange: Exchange, shards: Shards, weighted: bool, folder: Location) -> list[Stripe]:
    def send(shard: int) -> Addressed:
        arcs, rows = shards.read(shard, 0, weighted), np.arange(shard, shards.num_nodes, shards.count)
        degrees = arcs.spans[: len(rows), 1]
        weights = arcs.strengths[: len(rows)] if weighted else degrees.astype(np.float64)
        yield pa.record_batch({"row": rows, "degree": degrees, "weight": weights}), rows // shards.max_rows

    def store(number: int, batch: pa.RecordBatch) -> Stripe:
        weights = write_array(folder, f"stripes/{number:06d}", batch.sort_by("row")["weight"].to_numpy())
        return Stripe(first_row=number * shards.max_rows, weights=weights, num_arcs=batch["degree"].to_numpy().sum())

    return exchange.run(range(shards.count), send, [], shards.count, store, Stripe)


def sample_line(
    exchange: Exchange, sampler: Sampler, shards: Shards, stripes: list[Stripe], segments: Segments
) -> StoredArray:
    totals = np.array(exchange.call(partial(_totals, segments.folder, stripes), list[float]))
    by_stripe = Salting.for_loads(np.diff(totals), segments.count, exchange.num_cores)
    by_shard = Salting.for_loads(shards.loads, segments.count, exchange.num_cores)
    segment = _LineSegment(sampler, shards, stripes, totals, by_stripe, by_shard, segments)
    steps = [ExchangeStep(by_stripe.num_tasks, segment.find_rows), ExchangeStep(by_shard.num_tasks, segment.find_arcs)]
    return segments.run(exchange, "samples", segment.start, steps, width=2)


def _bounds(folder: Location, stripe: Stripe, before: float) -> Array:
    return np.cumsum(np.concatenate([[before], read_array(folder, stripe.weights)]))[1:]


def _totals(folder: Location, stripes: list[Stripe]) -> list[float]:
    """The running total before each stripe, and after the last. Sums of the stripes' own sums would round otherwise."""
    totals = [0.0]
    for stripe in stripes:
        totals.append(float(_bounds(folder, stripe, totals[-1])[-1]))
    return totals


@dataclass(frozen=True)
class _LineSegment:
    sampler: Sampler
    shards: Shards
    stripes: list[Stripe]
    totals: Array
    by_stripe: Salting
    by_shard: Salting
    segments: Segments

    def start(self, part: range) -> Addressed:
        indices = np.arange(part.start, part.stop)
        stripes = np.searchsorted(self.totals[1:], self._draws(indices)[0], "right")
        yield pa.record_batch({"index": indices}), self.by_stripe.shard_tasks(stripes, indices)

    def find_rows(self, task: int, batches: Batches) -> Addressed:
        number = self.by_stripe.shard_of(task)
        bounds = _bounds(self.segments.folder, self.stripes[number], self.totals[number])
        for batch in batches:
            indices = batch["index"].to_numpy()
            points = self._draws(indices)[0]
            found = np.searchsorted(bounds, points, "right")
            rows = (self.stripes[number].first_row + found).astype(np.int32)
            columns = {"index": indices, "row": rows}
            if not self.sampler.weighted:
                columns["arc"] = (bounds[found] - points).astype(np.int32)
            yield pa.record_batch(columns), self.by_shard.row_tasks(rows, indices)

    def find_arcs(self, task: int, batches: Batches) -> Addressed:
        arcs = self.shards.read(self.by_shard.shard_of(task), 0, self.sampler.weighted)
        for batch in batches:
            indices, rows = batch["index"].to_numpy(), batch["row"].to_numpy()
            slots = rows // self.shards.count
            if self.sampler.weighted:
                others = pick_each(arcs, slots, self._draws(indices)[1])
            else:
                others = arcs.neighbors[arcs.spans[slots, 0] + batch["arc"].to_numpy()]
            yield walkers(indices, np.column_stack([rows, others])), self.segments.part_tasks(indices)

    def _draws(self, indices: Array) -> tuple[Array, Array]:
        return samples_at(self.totals[-1], self.segments.count, self.sampler.seed, indices.copy())
