"""Similar items need support: a similarity is shrunk where its two items have few users.

With a shrinkage of s, each item counts as if it had s more users who took nothing else. So two items whose only user is
the same have a cosine of 1 / (1 + s), and not of 1.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Evidence
from graphmill.dataset.log import Log
from graphmill.models.recommenders.members import session_histories
from graphmill.models.recommenders.scorers import score_items
from graphmill.models.recommenders.validation import MIN_USERS, Validation
from graphmill.ranking.measures import margin
from graphmill.ranking.neighbors import log_neighbors
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, scaled, with_data

DEFAULT_SHRINKAGE = 10
_OTHER_SHRINKAGES = 3, 30, 100
_VALIDATION_CELLS, _VALIDATION_USERS = 1e8, (1000, 5000)
_TRIED_NEIGHBORS = 300  # of an item. They are picked once, and ranked again for each shrinkage

# From a log and some of its items, to arrays by which those items score the others before any shrinkage.
Similarities = Callable[[Log, Array], Mapping[str, Any]]


def support(log: Log, shrinkage: float) -> Array:
    """Each item's factor in all its similarities. It goes by votes, so that no weight and no bot can raise it."""
    users = log.degrees
    factors: Array = np.sqrt(users / (users + np.float32(shrinkage)))
    return factors


def related_items(log: Log, k: int, seed: int, earlier: Mapping[str, Any]) -> tuple[sparse.csr_array, dict[str, Any]]:
    """Each item's `k` highest shrunk cosines, and what validation found. A refit keeps the `earlier` findings."""
    found = earlier.get("similar_items") or choose_shrinkage(log, plain_cosines, seed)
    factors = support(log, found["shrinkage"])
    return _cosines(log, factors, factors, k), found


def _cosines(log: Log, of_sources: Array, of_targets: Array, k: int) -> sparse.csr_array:
    """Each item's `k` highest, after each is multiplied by the factors of its two items."""

    def unit_columns(shard: Evidence, sources: Array, targets: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
        return scaled(shard.matrix(), columns=sources), scaled(shard.matrix(), columns=targets)

    to_unit = power(log.squared_norms(), -0.5)
    return log_neighbors(log, unit_columns, k, sources=of_sources * to_unit, targets=of_targets * to_unit)


def plain_cosines(log: Log, items: Array) -> dict[str, Any]:
    is_asked, factors = np.bincount(items, minlength=log.shape[1]) > 0, support(log, DEFAULT_SHRINKAGE)
    return {"similar": scaled(_cosines(log, is_asked, factors, _TRIED_NEIGHBORS), columns=power(factors, -1))}


def choose_shrinkage(log: Log, similarities: Similarities, seed: int) -> dict[str, Any]:
    """The best on the latest period. The default stands unless another beats it by more than chance would."""
    validation = hold_back_for_items(log, seed)
    found = {"users": len(validation.users), "shrinkage": DEFAULT_SHRINKAGE}
    if len(validation.users) < MIN_USERS:
        return found
    owners, everything = validation.histories.weights.indices, np.arange(log.shape[1])
    arrays = similarities(validation.past, owners)

    def ndcgs_with(shrinkage: int) -> Array:
        shrunk = {**arrays, "support": support(validation.past, shrinkage)}
        return validation.ndcgs(lambda some: score_items(shrunk, owners[some], everything))

    ndcgs = {shrinkage: ndcgs_with(shrinkage) for shrinkage in (DEFAULT_SHRINKAGE, *_OTHER_SHRINKAGES)}
    gains = {shrinkage: each - ndcgs[DEFAULT_SHRINKAGE] for shrinkage, each in ndcgs.items()}
    better = [shrinkage for shrinkage, each in gains.items() if each.mean() > margin(each)]
    best = max(better, key=lambda shrinkage: gains[shrinkage].mean(), default=DEFAULT_SHRINKAGE)
    return found | {"shrinkage": best, "ndcg": round(float(ndcgs[best].mean()), 4)}


def hold_back_for_items(log: Log, seed: int) -> Validation:
    """Each history is one item of a user, and the truth has the other items that are new to them in the latest period.

    The item is drawn from the user's earlier ones. A user with none, such as a basket, gives up one of the answers.
    """
    random, late = np.random.default_rng(seed), log.sample.only(log.sample.is_latest)
    votes, earlier = late.evidence.matrix(damped=False), log.past.sample.histories.weights.sign()
    taken = with_data(votes, random.random(votes.nnz) < votes.data)  # a pair's vote is its chance to count
    answers = taken - taken.multiply(earlier)
    num_answers = answers.sum(1) - (earlier.sum(1) == 0)
    most = int(np.clip(_VALIDATION_CELLS / max(log.shape[1], 1), *_VALIDATION_USERS))
    users = random.permutation(np.flatnonzero(num_answers > 0))[:most]

    # Each of a user's items draws a number, and the highest wins. Those of the earlier items are all higher.
    answers = answers[users]
    pool = answers + 2 * earlier[users]
    drawn = keep_largest(with_data(pool, pool.data + 0.9 * random.random(pool.nnz)), 1)
    truth = answers - answers.multiply(drawn.sign())
    return Validation(
        log.past, log.sample_users[users], session_histories(drawn.indices[:, None], log.shape[1]), truth, repeats=False
    )
