"""Leaving out the signals that a ranker can do without, where there are so many users that scoring them takes long.

A logistic regression on all columns stands in for the ranker. The curvature of its loss tells how much worse it would
be without a signal, and what its other weights would then be, so it is fitted only once.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from graphmill.models.recommenders.ranker import REGRESSION_PENALTY, Sample
from graphmill.models.recommenders.signals import Candidates
from graphmill.runtime.arrays import Array

MIN_USERS_TO_PRUNE = 100_000  # in the log
_KEPT_QUALITY = 0.995  # of the regression's NDCG with all signals


class _Regression(NamedTuple):
    """On a sample's standardized columns, and then the bias."""

    sample: Sample
    weights: Array
    covariance: Array  # the inverse of the loss's curvature

    @classmethod
    def of(cls, sample: Sample) -> "_Regression":
        weights, rows = sample.regression(), np.column_stack([sample.rows, np.ones(len(sample.rows), np.float32)])
        chances = special.expit(rows @ weights)
        curvature = (rows.T * (sample.weights * chances * (1 - chances))) @ rows
        return cls(sample, weights, np.linalg.inv(curvature + REGRESSION_PENALTY * np.eye(len(weights))))

    def loss_without(self, columns: list[int]) -> float:
        dropped = self.weights[columns]
        return float(dropped @ np.linalg.solve(self.covariance[np.ix_(columns, columns)], dropped) / 2)

    def without(self, columns: list[int]) -> "_Regression":
        """The other weights make up for these as far as they can."""
        shifts = np.linalg.solve(self.covariance[np.ix_(columns, columns)], self.covariance[columns]).T
        weights = self.weights - shifts @ self.weights[columns]
        return _Regression(self.sample, weights, self.covariance - shifts @ self.covariance[columns])


class _Step(NamedTuple):
    left_out: list[str]
    regressions: dict[bool, _Regression]  # for own items and for new ones, as far as each has a sample


def unused_signals(
    candidates: Candidates,
    samples: Mapping[bool, Sample],
    costs: Mapping[str, float],
    ndcg: Callable[[Candidates, Array], float],
    candidates_without: Callable[[list[str]], Candidates],
) -> list[str]:
    """`costs` has the signals that may be left out. `samples` goes by whether its candidates are the user's own."""
    steps = [_Step([], {is_own: _Regression.of(sample) for is_own, sample in samples.items()})]
    columns = {
        name: [place for place, (signal, _) in enumerate(candidates.columns) if signal == name] for name in costs
    }
    while remaining := [name for name in costs if columns[name] and name not in steps[-1].left_out]:
        left_out, regressions = steps[-1]
        losses = {name: sum(each.loss_without(columns[name]) for each in regressions.values()) for name in remaining}
        cheapest = min(remaining, key=lambda name: losses[name] / costs[name])
        refitted = {is_own: each.without(columns[cheapest]) for is_own, each in regressions.items()}
        steps.append(_Step([*left_out, cheapest], refitted))

    def quality(step: _Step, ranked: Candidates) -> float:
        places = [*map(candidates.columns.index, ranked.columns), -1]  # and the bias
        logits = np.full(len(ranked.users), -np.inf, np.float32)
        for is_own, each in step.regressions.items():
            linear = each.sample.as_ranker(each.weights).linear[places]
            np.copyto(logits, ranked.features @ linear[:-1] + linear[-1], where=ranked.is_own == is_own)
        return ndcg(ranked, special.expit(logits))

    # A signal also proposes candidates, so a step that passes with everyone's is tried again with only the others'.
    enough = _KEPT_QUALITY * quality(steps[0], candidates)
    for step in reversed(steps[1:]):
        if quality(step, candidates) >= enough and quality(step, candidates_without(step.left_out)) >= enough:
            return step.left_out
    return []
