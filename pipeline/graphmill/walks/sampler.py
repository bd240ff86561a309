"""A model's walks as a pure function of their places in the shuffled order."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from graphmill.config.samples import Samples
from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import StoredGraph
from graphmill.walks.arcs import Arcs, View, has_weights, load_arcs, running_weights, sample_edges
from graphmill.walks.kernels import sample_walks
from graphmill.walks.routes import Route


@dataclass(frozen=True)
class Sampler:
    samples: Samples
    routes: list[Route]
    graph: StoredGraph
    seed: int
    # The edges' running total, kept from the first part that a task samples, since it takes a pass over all nodes.
    _bounds: list[Array] = field(default_factory=list, init=False, compare=False)

    @cached_property
    def views(self) -> list[View]:
        return list(dict.fromkeys(view for route in self.routes for view in route.steps))

    @cached_property
    def weighted(self) -> bool:
        return self.samples.weighted and has_weights(self.graph, self.views)

    @property
    def length(self) -> int:
        return 1 + max(len(route.steps) for route in self.routes)

    @property
    def route_table(self) -> Array:
        """The `routes` of `sample_walks`."""
        routes = np.array([(route.first_row, route.num_starts, route.num_starts) for route in self.routes])
        routes[:, 2] = routes[:, 2].cumsum() * self.samples.walks_per_node
        return routes

    @cached_property
    def view_table(self) -> Array:
        """The `views` of `sample_walks`."""
        views = np.full((len(self.routes), self.length - 1), -1)
        for steps, route in zip(views, self.routes, strict=True):
            steps[: len(route.steps)] = [self.views.index(view) for view in route.steps]
        return views

    def load(self, folder: Path, graph_root: Location) -> Arcs:
        return load_arcs(folder, graph_root, self.graph, self.views, self.weighted)

    def count(self, per_epoch: int) -> int:
        """How many are stored. Training goes round them again, but edges drawn by weight must be fresh."""
        return per_epoch * (self.samples.epochs if self.weighted else 1)

    def sample(self, arcs: Arcs, start: int, stop: int) -> tuple[Array, Array]:
        """Return the walks at places `start:stop`, and the route of each."""
        out = np.empty((stop - start, self.length), np.int32)
        if self.samples.kind == "edges":
            if not self._bounds:
                self._bounds.append(running_weights(arcs))
            sample_edges(arcs, self._bounds[0], self.count(len(arcs.neighbors)), self.seed, start, out)
            return out, np.zeros(len(out), np.int64)
        p, q = self.samples.p, self.samples.q
        return out, sample_walks(arcs, self.route_table, self.view_table, p, q, self.seed, start, out)
