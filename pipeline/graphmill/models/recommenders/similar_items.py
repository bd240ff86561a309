"""Similar items need support: a similarity is shrunk where its two items have few users.

With a shrinkage of s, each item counts as if it had s more users who took nothing else. So two items whose only user is
the same have a cosine of 1 / (1 + s), and not of 1.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders.members import session_histories
from graphmill.models.recommenders.scorers import score_items
from graphmill.models.recommenders.validation import MIN_USERS, Validation
from graphmill.ranking.measures import margin
from graphmill.ranking.similarity import power, strongest
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, scaled, with_data

DEFAULT_SHRINKAGE = 10
_OTHER_SHRINKAGES = 3, 30, 100
_VALIDATION_CELLS, _VALIDATION_USERS = 1e8, (1000, 5000)
_TRIED_NEIGHBORS = 300  # of an item. They are picked once, and ranked again for each shrinkage

# From a log and some of its items, to arrays by which those items score the others before any shrinkage.
Similarities = Callable[[Interactions, Array], Mapping[str, Any]]


def support(log: Interactions, shrinkage: float) -> Array:
    """Each item's factor in all its similarities. It goes by votes, so that no weight and no bot can raise it."""
    users = log.popularity(None, damped=False)
    factors: Array = np.sqrt(users / (users + np.float32(shrinkage)))
    return factors


def related_items(
    log: Interactions, k: int, seed: int, earlier: Mapping[str, Any]
) -> tuple[sparse.csr_array, dict[str, Any]]:
    """Each item's `k` highest shrunk cosines, and what validation found. A refit keeps the `earlier` findings."""
    found = earlier.get("similar_items") or choose_shrinkage(log, plain_cosines, seed)
    columns = _unit_columns(log, support(log, found["shrinkage"]))
    return strongest(columns, columns, k), found


def _unit_columns(log: Interactions, factors: Array) -> sparse.csr_array:
    """The evidence with each item's column at length 1, times the item's factor."""
    return scaled(log.evidence(), columns=factors * power(log.squared_norms(), -0.5))


def plain_cosines(log: Interactions, items: Array) -> dict[str, Any]:
    is_asked, factors = np.bincount(items, minlength=log.shape[1]) > 0, support(log, DEFAULT_SHRINKAGE)
    picked = strongest(_unit_columns(log, is_asked), _unit_columns(log, factors), _TRIED_NEIGHBORS)
    return {"similar": scaled(picked, columns=power(factors, -1))}


def choose_shrinkage(log: Interactions, similarities: Similarities, seed: int) -> dict[str, Any]:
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


def hold_back_for_items(log: Interactions, seed: int) -> Validation:
    """Each history is one item of a user, and the truth has the other items that are new to them in the latest period.

    The item is drawn from the user's earlier ones. A user with none, such as a basket, gives up one of the answers.
    """
    random, past = np.random.default_rng(seed), log.only(~log.is_latest)
    votes, earlier = log.only(log.is_latest).evidence(damped=False), past.histories.weights.sign()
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
    return Validation(past, users, session_histories(drawn.indices[:, None], log.shape[1]), truth, repeats=False)
