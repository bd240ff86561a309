"""The arithmetic of the default gates."""

import numpy as np
import pytest
from scipy import sparse

from graphmill.config.evaluate import Evaluate
from graphmill.config.topk import TopK
from graphmill.evaluate.bursts import Bursts
from graphmill.evaluate.evidence import measure_lift, measure_signal
from graphmill.evaluate.reach_gates import check_reach
from graphmill.evaluate.signal_gates import check_day, check_lists
from graphmill.ranking.measures import measure_lists

USUAL = {"owners": 1000, "not_empty": 1, "not_all_fallback": 0.9, "distinct": 800, "room": 1000, "coverage": 0.8}
USUAL |= {"live_owners": 1000, "kept": 0.6, "rows_kept": 0.5, "growth": 1, "age": 1}


class Earlier(list):
    def like(self, *_):
        return self


def day_verdicts(today, usual):
    def day(lift):
        return {"age": lift["age"], "with_past": lift, "within_day": {"users": 0, "cases": 0}}

    checks = check_day({"day": {"click": day(today)}}, Earlier([day(usual)] * 3), Evaluate())
    return [check.passed for check in checks]


def test_the_lift_is_the_lead_over_every_other_users_list():
    random = np.random.default_rng(0)
    lists = np.array([random.permutation(12)[:4] for _ in range(9)])
    lists[0, 2:] = -1
    truth = sparse.csr_array((random.random((9, 12)) < 0.3) | np.eye(9, 12, dtype=bool))
    ndcgs = [measure_lists(np.roll(lists, shift, 0), truth).ndcg.mean() for shift in range(9)]
    found = measure_lift(lists, truth, np.ones(truth.nnz, bool))
    assert found["value"] == pytest.approx(ndcgs[0] - np.mean(ndcgs[1:]), abs=1e-5)


@pytest.mark.parametrize(
    ("today", "passed"),
    [
        ({"value": 0.2}, True),
        ({"value": 0}, False),
        ({"value": 0, "users": 5}, None),
        ({"value": 0.04, "age": 4}, True),
    ],
)
def test_a_day_fails_only_on_a_large_fall_among_enough_users(today, passed):
    usual = {"users": 300, "cases": 900, "value": 0.3, "margin": 0.03, "age": 1}
    assert day_verdicts(usual | today, usual) == [passed]


@pytest.mark.parametrize(("hits", "passed"), [(0, False), (2, None), (5, True)])
def test_lists_have_no_signal_only_if_they_are_surely_far_below_popularity(hits, passed):
    """Popularity has a hit for 30 of 60 users. The model has the same list for all."""
    answers = np.array([0] * 30 + [1] * hits + [2] * (30 - hits))
    truth, nothing = sparse.csr_array(np.eye(3)[answers]), np.zeros(60, bool)
    lists = {"model": np.ones((60, 1), int), "popularity": np.zeros((60, 1), int)}
    found = {"for_users": True, **measure_signal(lists, truth, ~nothing, Bursts(nothing, nothing))}
    [check] = check_lists("main", {"lists": {"top": found}}, Earlier(), Evaluate())
    assert check.passed is passed


def test_a_log_that_never_had_a_signal_has_none_to_lose():
    usual = {"users": 300, "cases": 900, "value": 0.01, "margin": 0.03, "age": 1}
    assert day_verdicts(usual | {"value": -0.1}, usual) == []


@pytest.mark.parametrize(
    ("today", "failed"),
    [
        ({}, []),
        ({"not_empty": 0.3, "not_all_fallback": 0.3}, ["empty_lists", "all_fallback"]),
        ({"not_all_fallback": 0.1}, ["all_fallback"]),
        ({"not_all_fallback": 0.1, "owners": 10}, []),
        ({"distinct": 26}, ["low_coverage"]),
        ({"distinct": 150, "room": 200}, []),  # a quiet day
        ({"distinct": 800, "room": 9000}, []),  # a bot has taken many items
        ({"kept": 0.1}, ["lost_owners"]),
        ({"kept": 0.1, "rows_kept": 0.1}, []),  # a busy day has left the window
        ({"kept": 0.1, "growth": 0.2}, []),
        ({"kept": 0, "age": 4}, []),
    ],
)
def test_the_gates_that_need_no_cases(today, failed):
    checks = check_reach("main", "top", TopK(fallback="popular"), USUAL | today, [USUAL] * 3)
    assert [check.measure for check in checks if check.passed is False] == failed
