"""Sampling a model by shuffles, and reading the result as `Sampler.sample` would give it."""

from dataclasses import dataclass

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.spark.exchange import Exchange
from graphmill.store.location import Location
from graphmill.store.outputs import StoredArray
from graphmill.walks.sampler import Sampler
from graphmill.walks.shuffle.edges import sample_line, write_stripes
from graphmill.walks.shuffle.kernels import walks_at
from graphmill.walks.shuffle.segments import Segments
from graphmill.walks.shuffle.shards import Shards
from graphmill.walks.shuffle.steps import walk


@dataclass(frozen=True)
class Shuffled:
    sampler: Sampler
    per_epoch: int
    segments: Segments
    stored: list[StoredArray]

    def read(self, indices: range) -> tuple[Array, Array]:
        """Return the walks at these indices, and the route of each."""
        walks, sampler = self.segments.read(self.stored, indices), self.sampler
        if sampler.samples.kind == "edges":
            return walks, np.zeros(len(indices), np.int64)
        return walks, walks_at(sampler.route_table, sampler.seed, np.arange(indices.start, indices.stop), 0)[0]

    def discard(self) -> None:
        self.segments.folder.delete()


def sample_by_shuffles(
    exchange: Exchange, sampler: Sampler, graph_root: Location, folder: Location, per_part: int
) -> Shuffled:
    """The segments stay in `folder` until they are discarded. They are best read `per_part` walks at a time."""
    shards = Shards.of(sampler, graph_root)
    if sampler.samples.kind == "edges":
        stripes = write_stripes(exchange, shards, sampler.weighted, folder)
        per_epoch = sum(stripe.num_arcs for stripe in stripes)
        segments = Segments(folder, sampler.count(per_epoch), per_part)
        stored = [sample_line(exchange, sampler, shards, stripes, segments)] if per_epoch else []
    else:
        per_epoch = int(sampler.route_table[-1, 2])
        segments = Segments(folder, per_epoch, per_part)
        stored = walk(exchange, sampler, shards, segments) if per_epoch else []
    return Shuffled(sampler, per_epoch, segments, stored)
