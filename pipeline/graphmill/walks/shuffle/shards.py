"""The stored graph, read one shard at a time."""

from dataclasses import dataclass

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Csr
from graphmill.walks.arcs import Arcs, pieces_by_shard, read_shard
from graphmill.walks.sampler import Sampler


@dataclass(frozen=True)
class Shards:
    root: Location
    count: int
    num_nodes: int
    csrs: list[dict[int, list[Csr]]]  # by view, then shard

    @classmethod
    def of(cls, sampler: Sampler, root: Location) -> "Shards":
        graph = sampler.graph
        return cls(root, graph.num_shards, graph.num_nodes, [pieces_by_shard(graph, view) for view in sampler.views])

    @property
    def max_rows(self) -> int:
        return -(-self.num_nodes // self.count)

    @property
    def loads(self) -> Array:
        """Each shard's arcs. Walkers visit a node about as often as it has arcs."""
        loads = np.zeros(self.count)
        for by_shard in self.csrs:
            for shard, csrs in by_shard.items():
                loads[shard] += sum(csr.neighbors.rows for csr in csrs)
        return loads

    def read(self, shard: int, view: int, weighted: bool) -> Arcs:
        """Arcs in which `row` has the slot `row // count`."""
        rows, arcs = read_shard(self.root, self.csrs[view].get(shard, []), self.count, weighted)
        spans, strengths = np.zeros((self.max_rows, 2), np.int64), np.zeros(self.max_rows * weighted)
        spans[rows // self.count] = arcs.spans
        if weighted:
            strengths[rows // self.count] = arcs.strengths
        return arcs._replace(spans=spans, strengths=strengths)
