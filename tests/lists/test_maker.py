"""Rules, the fallback and reasons against brute force. Needs no Spark."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from brute_force import greedy, plain_rules, random_rules, table_scorer
from graphmill.config.topk import TopK
from graphmill.ranking.lists import maker, search
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.reasons import find_reasons
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.runtime.arrays import pair_keys

USERS, ITEMS = 6, 60


NO_BANS = np.empty(0, np.int64)


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from(["dense", "sparse", "index"]), st.booleans())
def test_a_list_is_the_best_that_the_rules_allow(seed, k, kind, fallback):
    random = np.random.default_rng(seed)
    scores, popularity = random.permutation(USERS * ITEMS).reshape(USERS, -1) - 99.5, random.permutation(ITEMS) + 1.0
    scores *= random.random(scores.shape) < (0.2 if kind == "sparse" else 2)
    rules, caps = random_rules(random, USERS, ITEMS)
    banned, items = random.random(scores.shape) < 0.2, Nodes.plain("item", np.arange(ITEMS))
    only = random.random(scores.shape) < 0.3 if random.random() < 0.3 else None
    scorer = table_scorer(scores, sparse.csr_array if kind == "sparse" else np.array)
    allowed = items if rules.allowed is None else items[rules.allowed]
    index = (lambda queries, depth: search_exactly(scorer, queries, [allowed], depth)) if kind == "index" else None
    source, users = Source(scorer, lambda: [items[:25], items[25:]], index), Nodes.plain("user", np.arange(USERS))
    users.statuses[0] = 0
    queries = Queries(users, pair_keys(*banned.nonzero()), None if only is None else pair_keys(*only.nonzero()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(maker, "_POPULAR_AT_FIRST", 2)
        patch.setattr(search, "SMALL_GROUP", 15)
        lists, own = ListMaker(TopK(k=k), rules, source, popularity if fallback else None).rank(queries)
    factors = np.ones(ITEMS) if rules.boosts is None else rules.boosts
    by_popularity = np.argsort(-popularity * factors) if fallback else range(0 if only is None else ITEMS)
    for user, row in enumerate(np.where(scores > 0, scores * factors, scores / factors)):
        is_open = ~banned[user] & (only is None or only[user])
        by_score = [
            item for item in [*rules.pins, *(each for each in np.argsort(-row) if row[each] and user)] if is_open[item]
        ]
        popular = [item for item in by_popularity if is_open[item]]
        assert lists.indices[user][lists.filled[user]].tolist() == greedy(by_score + popular, rules, caps, user, k)
        assert own[user] == len(greedy(by_score, rules, caps, user, k))
        assert (np.diff(lists.scores[user][lists.filled[user]]) <= 0).all()
        assert (lists.scores[user] < 1000).all()


@pytest.mark.parametrize("rule", ["few brands", "a rare brand", "two caps", "many shelves", "only"])
def test_a_rule_scores_no_more_pairs_in_a_catalogue_ten_times_as_large(monkeypatch, rule):
    """Though no list can be filled."""

    def cells(num_items, num_users=20):
        items, scorer = np.arange(num_items), table_scorer(-1 - np.arange(num_items)[None].repeat(num_users, 0) / 10)
        monkeypatch.setattr(maker, "_PopularityScorer", lambda _: scorer)
        users, only, brands = Nodes.plain("user", np.arange(num_users)), None, items % 3
        if rule == "a rare brand":
            brands[-1] = 3
        rules = plain_rules(None, [(brands, 2), (items % 47, 1)][: 1 + (rule == "two caps")], None)
        if rule == "many shelves":
            shelves = sparse.csr_array((np.ones(num_items), (items, items // 5)))
            rules = Rules(owner_groups=shelves[-num_users:], target_groups=shelves)
        if rule == "only":
            rules, only = Rules(), pair_keys(users.indices, num_items - 1 - users.indices)
        lists, _ = ListMaker(TopK(k=10), rules, None, num_items - items).rank(Queries(users, NO_BANS, only))
        assert lists.filled[:, 0].all()
        assert not lists.full.any()
        return scorer.cells

    assert cells(50_000) <= cells(5000)


@given(st.integers(0, 10**6))
def test_a_reason_is_the_own_item_that_adds_most(seed):
    random = np.random.default_rng(seed)
    history = random.random((80, 30)) * (random.random((80, 30)) < 0.1)
    influence, entries = random.normal(size=(30, 30)), random.integers(-1, 30, (80, 4))
    entries[entries[:, 0] < 0] = -1
    reasons = find_reasons(entries, sparse.csr_array(history), lambda items, targets: influence[items][:, targets])
    for (user, place), entry in np.ndenumerate(entries):
        effects = history[user] * influence[:, entry]
        expected = entry if entry < 0 or history[user, entry] else effects.argmax() if effects.max() > 0 else -1
        assert reasons[user, place] == expected
