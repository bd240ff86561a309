"""`max_lists` against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brute_force import greedy, random_rules, table_scorer
from graphmill.config.topk import TopK
from graphmill.ranking.lists import allocation
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import pair_keys


def allocated(scores, topk, rules, banned, popularity=None):
    num_owners, num_targets = scores.shape
    owners, targets = Nodes.plain("item", np.arange(num_owners)), Nodes.plain("user", np.arange(num_targets))
    maker = ListMaker(topk, rules, Source(table_scorer(scores), lambda: [targets]), popularity)
    queries = Queries(owners, pair_keys(*banned.nonzero()))
    batches = [(places, queries.at(places)) for places in np.array_split(owners.indices, 3)]
    arrays = allocation.allocate(maker, lambda: batches, num_owners, num_targets)
    lists, _ = allocation.allocated_lists(arrays, owners.indices, topk.k)
    assert all((np.diff(row[row > -np.inf]) <= 0).all() for row in lists.scores)
    return [row[row >= 0].tolist() for row in lists.indices]


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 4))
def test_no_target_is_in_too_many_lists_and_no_list_is_short_while_one_has_room(seed, k, max_lists):
    random = np.random.default_rng(seed)
    scores = np.where(random.random((12, 25)) < 0.5, random.random((12, 25)), -np.inf)
    (rules, caps), banned = random_rules(random, *scores.shape), random.random(scores.shape) < 0.2
    lists = allocated(scores, TopK(k=k, max_lists=max_lists, fallback="popular"), rules, banned, random.random(25))
    counts = np.bincount([each for row in lists for each in row], minlength=25)
    assert counts.max() <= max_lists
    for owner, row in enumerate(lists):
        assert not banned[owner, row].any()
        assert greedy([*row, *np.flatnonzero((counts < max_lists) & ~banned[owner])], rules, caps, owner, k) == row


@pytest.mark.parametrize("most_proposals", [10**6, 20])
def test_a_target_goes_to_the_lists_that_score_it_highest(monkeypatch, most_proposals):
    monkeypatch.setattr(allocation, "_MAX_PROPOSALS", most_proposals)
    scores = np.random.default_rng(0).random((9, 10))
    lists = allocated(scores, TopK(k=10, max_lists=2), Rules(), np.zeros(scores.shape, bool))
    holders = [{owner for owner, row in enumerate(lists) if target in row} for target in range(10)]
    assert holders == [set(np.argsort(-column)[:2]) for column in scores.T]


def test_lists_that_all_want_the_same_targets_are_filled_with_the_next_best():
    scores = np.tile(np.arange(400.0, 0, -1), (60, 1))
    lists = allocated(scores, TopK(k=5, max_lists=1), Rules(), np.zeros(scores.shape, bool))
    assert [each for row in lists for each in row] == list(range(300))
