"""The inner validation split, on which recommenders choose their settings and `blend` learns its ranker."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Histories, Interactions
from graphmill.dataset.log import Log
from graphmill.dataset.worth import by_worth, mean_worth
from graphmill.ranking.blocks import BLOCK
from graphmill.ranking.measures import measure_lists
from graphmill.ranking.topk import select
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_of, with_data

K = 20
MIN_USERS = 50  # with fewer, a difference is noise
_MIN_GAIN = 1.003
_ENOUGH_USERS = 15_000
_DAY = 86_400 * 10**6


class Validation(NamedTuple):
    """Some users' histories before the latest period, and what they took in it."""

    past: Log
    users: Array
    histories: Histories
    truth: sparse.csr_array  # a row for each of `users`, with what each pair is worth: above 0, and at most 1
    repeats: bool  # whether an item that the user has already counts

    def ndcg(self, score: Callable[[slice], Any]) -> float:
        """The mean NDCG@K. `score` gives a range of the users their scores for all items."""
        return float(self.ndcgs(score).mean())

    def ndcgs(self, score: Callable[[slice], Any]) -> Array:
        """That of each user."""
        lists = []
        for start in range(0, len(self.users), BLOCK):
            own = self.histories.weights[start : start + BLOCK]
            rows, columns = (each[: 0 if self.repeats else None] for each in (rows_of(own), own.indices))
            values, items = select(score(slice(start, start + BLOCK)), rows, columns, min(K, self.past.shape[1]))
            order = np.argsort(-values, axis=1, kind="stable")
            lists.append(np.take_along_axis(np.where(values > -np.inf, items, -1), order, 1))
        return measure_lists(np.concatenate(lists), self.truth).ndcg


def hold_back(log: Log, repeats: bool, max_users: int, seed: int) -> Validation:
    """Split `log` into its latest period and the rest. A pair's vote is its chance to be in the truth."""
    late, histories = _start_of(log.sample.only(log.sample.is_latest)).evidence, log.past.sample.histories
    votes = late.matrix(damped=False)
    truth = with_data(votes, np.random.default_rng(seed).random(votes.nnz) < votes.data).copy()
    if log.has_worth:
        truth = by_worth(late, truth, mean_worth(log))
    truth.eliminate_zeros()
    own = histories.weights
    if not repeats:
        truth = truth - truth.multiply(own.sign())
    users = np.flatnonzero((np.diff(truth.indptr) > 0) & (np.diff(own.indptr) > 0))
    users = np.random.default_rng(seed).permutation(users)[:max_users]
    return Validation(log.past, log.sample_users[users], histories.of(users), truth[users], repeats)


def _start_of(period: Interactions) -> Interactions:
    """Its first day, or as much more as gives enough users.

    Lists serve until the next run. Scored on weeks, they would favour what sells later over what sells now.
    """
    if not period.is_timed:
        return period
    evidence = period.evidence
    votes = with_data(evidence.histories.weights, evidence.votes * (1 if evidence.worth is None else evidence.worth))
    first_times = np.full(period.shape[0], period.times.max())
    np.minimum.at(first_times, period.users, period.times)
    # A user counts by their votes and their worth, so that neither a sale nor a crowd of lookers ends the period.
    order = np.argsort(first_times)
    is_enough = votes.sum(1).clip(max=1)[order].cumsum() >= _ENOUGH_USERS
    if not is_enough.any():
        return period
    return period.only(period.times <= max(period.times.min() + _DAY - 1, first_times[order[is_enough.argmax()]]))


def choose(choices: Mapping[str, Sequence[Any]], quality: Callable[..., float]) -> tuple[dict[str, Any], float]:
    """The best settings and their quality, found by changing one at a time. Each starts at its first choice."""
    best, measured = {name: options[0] for name, options in choices.items()}, cache(quality)
    for name, options in choices.items():
        for option in options[1:]:
            if measured(**best | {name: option}) > _MIN_GAIN * measured(**best):
                best[name] = option
    return best, measured(**best)
