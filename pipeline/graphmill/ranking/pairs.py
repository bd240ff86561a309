"""The best among some given pairs of a query and a target, at a cost that follows the pairs."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from graphmill.ranking.blocks import BLOCK, score
from graphmill.ranking.scorers import BatchScorer, Nodes, PairScorer, Scorer
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, is_among, pair_keys, places_in_runs, sorted_distinct, split_keys
from graphmill.runtime.sparse import batch_starts

_PAIRS_AT_ONCE = 4000  # for a scorer that scores each of their queries with each of their targets


def search_pairs(scorer: Scorer, queries: Queries, targets: Nodes, pairs: Array, k: int) -> TopKResult:
    """`pairs` are sorted keys of a query's place and a target's index. Those outside `targets` are left out."""
    places, indices = split_keys(pairs)
    is_open = is_among(indices, targets.indices) & ~is_among(pairs, queries.banned)
    places, indices = places[is_open], indices[is_open]
    is_open = ~queries.are_barred(places, indices)
    places, indices = places[is_open], indices[is_open]

    scores = np.empty(len(places), np.float32)
    for start, stop in pairwise([*_block_starts(scorer, queries.nodes, targets, places).tolist(), len(places)]):
        asking, rows = np.unique(places[start:stop], return_inverse=True)
        scores[start:stop] = _score_block(scorer, queries.nodes[asking], targets, rows, indices[start:stop])

    order = np.lexsort((-scores, places))
    columns, best = places_in_runs(places), TopKResult(len(queries.nodes), k)
    is_kept = (columns < k) & (scores[order] > -np.inf)
    cells = places[is_kept], columns[is_kept]
    best.scores[cells], best.indices[cells] = scores[order[is_kept]], indices[order[is_kept]]
    return best


def _block_starts(scorer: Scorer, queries: Nodes, targets: Nodes, places: Array) -> Array:
    """Among the pairs. Those of one query stay together."""
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    if isinstance(scorer, PairScorer) and isinstance(scorer, BatchScorer) and queries.type != targets.type:
        return firsts[:: scorer.block_size(queries.type, targets.type)]
    sizes = np.diff(firsts, append=len(places)).clip(_PAIRS_AT_ONCE // BLOCK)
    starts: Array = firsts[batch_starts(sizes, _PAIRS_AT_ONCE)]
    return starts


def _score_block(scorer: Scorer, queries: Nodes, targets: Nodes, rows: Array, indices: Array) -> Array:
    """A pair that has no score gets -inf."""
    asked = targets.share(np.searchsorted(targets.indices, sorted_distinct(indices)))
    if isinstance(scorer, PairScorer):
        scores = scorer.score_pairs(queries, asked, pair_keys(rows, indices))
    else:
        scores = score(scorer, queries, asked)
    values: Array = scores[rows, np.searchsorted(asked.indices, indices)]
    return np.where(values == 0, -np.inf, values) if sparse.issparse(scores) else values
