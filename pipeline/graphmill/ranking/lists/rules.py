"""A list's `where`, `max_per`, `same`, `boost` and `pin`, as arrays by node index."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, is_among, pair_keys, places_in_runs
from graphmill.runtime.hashing import scramble
from graphmill.runtime.sparse import from_keys, rows_of, rows_or_nothing, share_a_column


class Caps(NamedTuple):
    """The values of all columns of `max_per`, numbered one column after another."""

    values: sparse.csr_array  # a row for each target
    limits: Array  # how many entries of a list may have each value
    most: int  # entries that any list can hold under them

    def full_values(self, lists: TopKResult) -> sparse.csr_array:
        """A row for each list, with the values that it may take no more of."""
        counts = from_keys(lists.keys(), (len(lists.indices), self.values.shape[0])) @ self.values
        counts.data = (counts.data >= self.limits[counts.indices]).astype(np.float32)
        counts.eliminate_zeros()
        return counts


@dataclass(frozen=True)
class Rules:
    """A group is a combination of one value from each column of `same`. A node may be in several, or in none."""

    allowed: Array | None = None  # of the targets
    caps: Caps | None = None
    owner_groups: Any = None  # sparse rows by the owners' indices
    target_groups: sparse.csr_array | None = None
    boosts: Array | None = None  # each target's factor
    pins: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Rules":
        caps = None
        if "cap_values" in arrays:
            caps = Caps(arrays["cap_values"], arrays["cap_limits"], int(arrays["cap_most"][0]))
        names = "allowed", "owner_groups", "target_groups", "boosts", "pins"
        return cls(caps=caps, **{name: arrays[name] for name in names if name in arrays})

    def arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("allowed", "owner_groups", "target_groups", "boosts")}
        if self.caps:
            arrays |= {"cap_values": self.caps.values, "cap_limits": self.caps.limits, "cap_most": [self.caps.most]}
        if len(self.pins):
            arrays["pins"] = self.pins
        return {name: each for name, each in arrays.items() if each is not None}

    @property
    def steers(self) -> bool:
        """Whether the shop puts some targets above or below the model's choice."""
        return self.boosts is not None or len(self.pins) > 0

    def unsteered(self) -> "Rules":
        return replace(self, boosts=None, pins=self.pins[:0]) if self.steers else self

    def allows(self, targets: Array) -> Array:
        return np.ones(targets.shape, bool) if self.allowed is None else self.allowed[targets]

    def with_groups(self, queries: Queries) -> Queries:
        """Those of their owners, unless they have some already."""
        if self.owner_groups is None or queries.groups is not None:
            return queries
        return queries._replace(groups=rows_or_nothing(self.owner_groups, queries.nodes.indices))

    def permits(self, queries: Queries, places: Array, targets: Array) -> Array:
        """Whether a list may hold each pair, but for the caps."""
        keys = pair_keys(places, targets)
        permitted = self.allows(targets) & ~is_among(keys, queries.banned)
        if queries.only is not None:
            permitted &= is_among(keys, queries.only)
        if queries.groups is not None:
            permitted &= share_a_column(queries.groups, self.target_groups, places, targets)
        return permitted

    def boosted(self, scores: Array, targets: Array) -> Array:
        """A factor above 1 raises any score, so a negative one is divided by it."""
        if self.boosts is None:
            return scores
        factors = self.boosts[targets]
        return np.where(scores > 0, scores * factors, scores / factors)

    @cached_property
    def factors(self) -> Array:
        """The distinct boosts."""
        return np.ones(1) if self.boosts is None else np.unique(self.boosts)

    @cached_property
    def members(self) -> sparse.csr_array:
        """A row for each group, with its allowed targets in ascending order."""
        assert self.target_groups is not None
        targets, (num_targets, num_groups) = rows_of(self.target_groups), self.target_groups.shape
        keys = pair_keys(self.target_groups.indices, targets)[self.allows(targets)]
        return from_keys(keys, (num_groups, num_targets))

    def ranks_among_alike(self, targets: Array) -> Array:
        """For each of these, how many before it have all the same values for the caps and the groups."""
        signatures = np.zeros(len(targets), np.uint64)
        for matrix in (each for each in (self.caps and self.caps.values, self.target_groups) if each is not None):
            sums = np.append(np.uint64(0), scramble(matrix.indices).cumsum())
            signatures = scramble(signatures + sums[matrix.indptr[targets + 1]] - sums[matrix.indptr[targets]])
        order, ranks = np.argsort(signatures, kind="stable"), np.empty(len(targets), np.int64)
        ranks[order] = places_in_runs(signatures[order])
        return ranks
