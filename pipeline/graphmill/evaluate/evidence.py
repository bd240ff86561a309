"""The figures by which the gates judge lists. Each user gives one value, however many cases they have."""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.evaluate.bursts import Bursts
from graphmill.ranking.measures import ideal_gains, importance, margin, measure_lists, position_gains
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_of

OF_POPULARITY = 1 / 10  # lists with less of its NDCG have no signal
_DIGITS = 5


def measure_signal(lists: dict[str, Array], truth: sparse.csr_array, allowed: Array, bursts: Bursts) -> dict[str, Any]:
    """`lists` has the model's and the baselines'. `allowed` says which entries of `truth` the rules allow."""
    found = {"lift": measure_lift(lists["model"], truth, allowed & bursts.is_usual)}
    if "popularity" in lists:  # which rightly gains from lasting bestsellers
        found["against_popularity"] = measure_lead(
            lists["model"], lists["popularity"], truth, allowed & ~bursts.is_sudden, OF_POPULARITY
        )
    return found


def measure_lift(lists: Array, truth: sparse.csr_array, counted: Array) -> dict[str, Any]:
    """How much higher a user's NDCG is with their own list than with the lists of the others.

    Lists that are the same for all have no lift, and no list has any on shuffled data. `counted` says of each of the
    entries of `truth` whether it is used.
    """
    rows, truth = _only(truth, counted)
    if len(rows) < 2:
        return {"users": len(rows), "cases": truth.nnz}
    lists = lists[rows]
    own = measure_lists(lists, truth).ndcg
    gains, is_filled = position_gains(lists.shape[1]), lists >= 0
    gain_by_item = np.bincount(lists[is_filled], np.broadcast_to(gains, lists.shape)[is_filled], truth.shape[1])
    ideal = ideal_gains(truth, len(gains)) / importance(truth)
    lifts = own - (truth @ gain_by_item / ideal - own) / (len(rows) - 1)
    return _figures(truth, value=lifts.mean(), margin=margin(lifts))


def measure_lead(
    lists: Array, others: Array, truth: sparse.csr_array, counted: Array, share: float = 1
) -> dict[str, Any]:
    """The NDCG of two sets of lists for the same users, and the margin of its lead over a `share` of the others'."""
    rows, truth = _only(truth, counted)
    if len(rows) < 2:
        return {"users": len(rows), "cases": truth.nnz}
    own, other = (measure_lists(each[rows], truth).ndcg for each in (lists, others))
    return _figures(truth, ndcg=own.mean(), other_ndcg=other.mean(), margin=margin(own - share * other))


def _only(truth: sparse.csr_array, counted: Array) -> tuple[Array, sparse.csr_array]:
    """The rows that have some entry left, and those entries."""
    truth = sparse.csr_array((truth.data[counted], (rows_of(truth)[counted], truth.indices[counted])), truth.shape)
    rows = np.flatnonzero(np.diff(truth.indptr))
    return rows, truth[rows]


def _figures(truth: sparse.csr_array, **values: float) -> dict[str, Any]:
    return {"users": truth.shape[0], "cases": truth.nnz} | {
        name: round(float(value), _DIGITS) for name, value in values.items()
    }
