"""How a model scores pairs of nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from graphmill.config.topk import Metric
from graphmill.runtime.arrays import Array
from graphmill.runtime.gpu.choice import gpu_for
from graphmill.store.outputs import LISTABLE, Status
from graphmill.store.parts import normalize

if TYPE_CHECKING:
    from graphmill.runtime.gpu.device import Gpu


@dataclass(frozen=True)
class Nodes:
    """Some nodes of one type, as a model knows them."""

    type: str
    indices: Array  # each node's place within its type
    statuses: Array
    vectors: Array  # [nodes, dim], with no columns if the model has no vectors
    # For a `FreshScorer`: the items that each has taken since the run, oldest first, after a padding of -1.
    # A node that the run has not seen has the index -1.
    added: Array | None = None
    among: Array | None = None  # for targets that are a share of those that a list may hold: the indices of all

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, chosen: Array | slice) -> "Nodes":
        added = None if self.added is None else self.added[chosen]
        return Nodes(self.type, self.indices[chosen], self.statuses[chosen], self.vectors[chosen], added)

    def share(self, chosen: Array) -> "Nodes":
        """Some of these targets, whose scores will be compared with those of the others."""
        return replace(self[chosen], among=self.indices if self.among is None else self.among)

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        columns = zip(*((part.indices, part.statuses, part.vectors) for part in parts), strict=True)
        return cls(parts[0].type, *map(np.concatenate, columns))

    @classmethod
    def plain(cls, type: str, indices: Array) -> "Nodes":
        """For a scorer that needs only their indices."""
        return cls(type, indices, np.full(len(indices), Status.trained), np.empty((len(indices), 0), np.float32))

    @property
    def known(self) -> Array:
        """Which nodes can be given a list."""
        return np.asarray(self.statuses != Status.cold)

    @property
    def listable(self) -> Array:
        """Which nodes a list may hold."""
        return np.isin(self.statuses, LISTABLE)

    @cached_property
    def by_index(self) -> Array:
        """Whether each index, up to the highest of these, is among them."""
        is_here = np.zeros(self.indices.max(initial=-1) + 1, bool)
        is_here[self.indices] = True
        return is_here

    @cached_property
    def unit_vectors(self) -> Array:
        return normalize(self.vectors)


class Scorer(Protocol):
    def score(self, queries: Nodes, targets: Nodes) -> Any:
        """A new array of [queries, targets]. A pair with -inf, or with 0 in a sparse array, is never listed."""


# The card, how many queries to score at a time, and the function that does it.
GpuBlocks = tuple["Gpu", int, Callable[[Nodes], Any]]


@runtime_checkable
class GpuScorer(Scorer, Protocol):
    def blocks_on_gpu(self, query_type: str, num_queries: int, targets: Nodes) -> GpuBlocks | None:
        """What `score` gives, as a tensor. None leaves the work to the CPU."""


@runtime_checkable
class BatchScorer(Scorer, Protocol):
    def block_size(self, query_type: str, target_type: str) -> int:
        """How many queries it wants at a time on a CPU."""


@runtime_checkable
class PairScorer(Scorer, Protocol):
    """For a scorer that would otherwise score only the targets that it proposes itself."""

    def score_pairs(self, queries: Nodes, targets: Nodes, pairs: Array) -> Any:
        """As `score`, with at least these `pair_keys` of a query's place and a target's index."""


@runtime_checkable
class FreshScorer(Scorer, Protocol):
    """Heeds the items that its queries have `added`."""

    max_added: int  # of the last


@runtime_checkable
class SessionScorer(Scorer, Protocol):
    max_clicks: int

    def sessions(self, clicks: Array, items: Nodes) -> Nodes:
        """Queries for sessions. Each row of `clicks` has places in `items`, oldest first, after a padding of -1."""


@runtime_checkable
class HistoryScorer(Scorer, Protocol):
    """Knows which of a query's own items its scores come from. Items are indices within `type`."""

    def history(self, queries: Nodes, type: str) -> Any:
        """How much each query's own items count, as sparse rows."""

    def influence(self, owners: str, type: str, items: Array, targets: Array) -> Any:
        """What having each of `items` does for each of `targets`, in the lists of the type `owners`."""


@dataclass
class VectorScorer:
    """The cosine or the dot product. Only this scorer's lists can be searched through an index."""

    metric: Metric

    def vectors(self, nodes: Nodes) -> Array:
        """Vectors whose dot product is the score."""
        return nodes.unit_vectors if self.metric == "cosine" else nodes.vectors

    def query_vectors(self, nodes: Nodes) -> Array:
        return self.vectors(nodes)

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        return self.query_vectors(queries) @ self.vectors(targets).T

    def blocks_on_gpu(self, query_type: str, num_queries: int, targets: Nodes) -> GpuBlocks | None:
        if not (gpu := gpu_for(num_queries * len(targets), targets.vectors.nbytes)):
            return None
        columns = gpu.put(self.vectors(targets)).T
        return gpu, gpu.block(len(targets)), lambda queries: gpu.put(self.query_vectors(queries)) @ columns
