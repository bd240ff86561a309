"""The slots that a list keeps for items with next to no history.

An owner draws them among the new items that the model scores highest for that owner. Each item has a factor on its
chance, which evens out how often the items are drawn.
"""

import math

import numpy as np

from graphmill.config.edges import directions
from graphmill.config.schema import Algorithm
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.ranking.lists.maker import ListMaker
from graphmill.ranking.lists.search import search
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.hashing import scramble
from graphmill.store.parts import read_array

_DEPTH, _RANDOM = 40, 4  # candidates from the model, and for each slot at random
_SHARPNESS = 4  # an item with half the score has a sixteenth of the chance
_LAST_RESORT = 1e-5  # the chance of a random item that the model knows and has passed over
_MAX_FACTOR, _ROUNDS = 30, 20


def count_users(dataset: Dataset, model: Algorithm, settings: TopK) -> Array:
    """Of each target, in all relations with the list's users. A session model counts clicks."""
    if not (way := dataset.config.holdout.way_of_list(model, settings)):
        return dataset.degrees(settings.to)
    graph, counts = dataset.graph, np.zeros(dataset.counts[settings.to], np.int64)
    for name, relation in dataset.config.learnt_edges.items():
        if {relation.src_type, relation.dst_type} != {way.src_type, settings.to}:
            continue
        from_items = next(each for each in reversed(directions(name, relation)) if each.src_type == settings.to)
        for shard in graph.shards_of(from_items):
            lengths = np.diff(read_array(dataset.root, shard.offsets))
            first = shard.first_row - graph.type_named(settings.to).first_row
            counts[first + graph.num_shards * np.arange(len(lengths))] += lengths
    return counts


class NewItemSlots:
    """`factors` has one for each target, which is 0 unless the target is new and allowed."""

    def __init__(self, maker: ListMaker, factors: Array) -> None:
        assert maker.source
        self._maker, self._source, self._factors = maker, maker.source, factors
        self._rules = maker.rules.unsteered()
        self.items, self._slots = np.flatnonzero(factors), maker.settings.new_items * maker.settings.k
        self._is_known = np.zeros(len(factors), bool)
        parts = [part[factors[part.indices] > 0] for part in maker.source.targets()]
        # As one part in the order of their indices, however the source has cut them.
        self._targets = [(joined := Nodes.joined(parts))[np.argsort(joined.indices)]] if parts else []
        for targets in self._targets:
            self._is_known[targets.indices] = True

    def balanced_factors(self, sample: Queries) -> Array:
        """Those under which a sample of the owners would draw each item in proportion to its first factor."""
        items, chances = self._candidates(self._maker.rules.with_groups(sample), sample.nodes.indices)
        factors, fair = self._factors.copy(), self._slots * len(items) * self._factors[self.items] / self._factors.sum()
        for _ in range(_ROUNDS):
            weights = chances * factors[items]
            draws = self._slots * weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)
            drawn = np.bincount(items.ravel(), draws.clip(max=1).ravel(), len(factors))[self.items]
            # The 1 keeps a factor near its start where the sample says little.
            wanted = factors[self.items] * np.sqrt((fair + 1) / (drawn + 1))
            factors[self.items] = wanted.clip(1 / _MAX_FACTOR, _MAX_FACTOR)
        return factors

    def fill(
        self, queries: Queries, lists: TopKResult, num_own: Array, seeds: Array | None = None
    ) -> tuple[TopKResult, Array]:
        """The lists with their new items, and how many entries of each then come before the fallback.

        `same` applies if the queries have their groups. The draws follow the owners' indices, or else their `seeds`.
        """
        k, everyone = lists.indices.shape[1], np.arange(len(queries.nodes))
        if not (len(self.items) and len(everyone)):
            return lists, num_own
        seeds = queries.nodes.indices if seeds is None else seeds
        # A share such as 1.5 slots is 1 for some owners and 2 for others.
        num_pinned = (np.isin(lists.indices, self._maker.rules.pins) & lists.filled).sum(1)
        wanted = np.floor(self._maker.settings.new_items * k + _uniform(seeds)).astype(np.int64)
        wanted = np.minimum(wanted, k - num_pinned)
        queries = queries._replace(banned=np.union1d(queries.banned, lists.keys()))
        drawn = self._maker.permitted(queries, self._draw(queries, seeds))

        # The last entries make room. They come back if the rules leave too few new items.
        num_kept = np.minimum(lists.filled.sum(1), k - wanted)
        merged, cut = TopKResult(len(everyone), k), TopKResult(len(everyone), k)
        is_kept = np.arange(k) < num_kept[:, None]
        for part, chosen in ((merged, is_kept), (cut, ~is_kept)):
            part.indices[chosen], part.scores[chosen] = lists.indices[chosen], lists.scores[chosen]
        self._maker.take(merged, everyone, drawn, most=num_kept + wanted)
        num_new = merged.filled.sum(1) - num_kept
        self._maker.take(merged, everyone, cut)
        return _spread_out(merged, num_kept, num_new, num_pinned, num_own), num_own + num_new

    def _candidates(self, queries: Queries, seeds: Array) -> tuple[Array, Array]:
        """A row of distinct items for each owner, and their chances before the factors. An empty place has 0."""
        depth = max(_DEPTH, 4 * math.ceil(self._slots))
        found, known = TopKResult(len(seeds), depth), np.flatnonzero(queries.nodes.known)
        best = search(self._source.scorer, queries.at(known), self._targets, depth, self._rules)
        found.scores[known], found.indices[known] = best.scores, best.indices
        # Scores count from the last candidate's, or from 0 if there are too few to tell.
        lowest = np.where(found.full, found.scores[:, -1], found.scores.min(1, where=found.filled, initial=0))
        heights = np.where(found.filled, found.scores - lowest[:, None], 0).astype(np.float64)
        chances = (heights / np.maximum(heights[:, :1], 1e-30)) ** _SHARPNESS + 10 * _LAST_RESORT * found.filled

        # Random items stand in for those that the model cannot score.
        count, rows = min(_RANDOM * math.ceil(self._slots), len(self.items)), np.arange(len(seeds))[:, None]
        starts = (_uniform(-1 - seeds) * len(self.items)).astype(np.int64)
        others = self.items[(starts[:, None] + np.arange(count)) % len(self.items)]
        is_taken = np.isin(
            pair_keys(rows, others), np.append(queries.banned, pair_keys(rows, found.indices)[found.filled])
        )
        other_chances = np.where(self._is_known[others], _LAST_RESORT, 1) * ~is_taken
        return np.hstack([found.indices.clip(0), others]), np.hstack([chances, other_chances])

    def _draw(self, queries: Queries, seeds: Array) -> TopKResult:
        """Each owner's candidates in a random order, in which an item tends to be early by its chance."""
        items, chances = self._candidates(queries, seeds)
        waits = -np.log(_uniform(pair_keys(seeds[:, None], items)))
        speeds = chances * self._factors[items] / waits
        drawn = TopKResult(*items.shape)
        drawn.offer(slice(None), np.where(speeds > 0, speeds, -np.inf), items)
        return drawn


def _uniform(keys: Array) -> Array:
    """A number between 0 and 1 for each key, which is the same in every shard and at every attempt."""
    numbers: Array = ((scramble(keys) >> np.uint64(12)) + 0.5) / 2**52
    return numbers


def _spread_out(lists: TopKResult, starts: Array, counts: Array, num_pinned: Array, num_own: Array) -> TopKResult:
    """Move the `counts` entries from `starts` on to even distances, so that the top of a list has its share too.

    They stay between the pins and the fallback. Each takes the score of the entry before it, so that none rises.
    """
    places, k = np.arange(lists.indices.shape[1]), lists.indices.shape[1]
    number = places - starts[:, None]  # among the new entries
    is_new = (number >= 0) & (number < counts[:, None])
    others_before = (number + 1) * k // counts.clip(1)[:, None] - number - 1
    others_before = others_before.clip(num_pinned[:, None], np.minimum(num_own, starts)[:, None])
    order = np.argsort(np.where(is_new, others_before - 0.5, places), axis=1, kind="stable")
    scores = np.where(is_new, np.inf, lists.scores)
    first = scores.max(1, keepdims=True, where=np.isfinite(scores), initial=-np.inf)
    scores = np.minimum.accumulate(np.take_along_axis(scores, order, 1), 1)
    lists.scores[:] = np.where(scores == np.inf, np.where(first > -np.inf, first, 0), scores)
    lists.indices[:] = np.take_along_axis(lists.indices, order, 1)
    return lists
