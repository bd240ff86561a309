"""Rules, the fallback and reasons against brute force. Needs no Spark."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from graphmill.config.topk import TopK
from graphmill.ranking.lists import maker
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.reasons import find_reasons
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries, search_exactly

USERS, ITEMS = 6, 60


def greedy(order, rules, user, k):
    taken, counts = [], [Counter() for _ in rules.caps]
    for item in order:
        full = any(
            values[item] >= 0 and count[values[item]] >= most
            for (values, most), count in zip(rules.caps, counts, strict=True)
        )
        apart = rules.groups and not 0 <= rules.groups[0][user] == rules.groups[1][item]
        if not (full or apart or item in taken or len(taken) == k) and (rules.allowed is None or rules.allowed[item]):
            taken.append(item)
            for (values, _), count in zip(rules.caps, counts, strict=True):
                count[values[item]] += 1
    return taken


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from(["dense", "sparse", "index"]), st.booleans())
def test_a_list_is_the_best_that_the_rules_allow(seed, k, kind, fallback):
    random = np.random.default_rng(seed)
    scores, popularity = random.permutation(USERS * ITEMS).reshape(USERS, -1) - 99.5, random.permutation(ITEMS) + 1.0
    scores *= random.random(scores.shape) < (0.2 if kind == "sparse" else 2)
    values = lambda count, most: np.minimum(random.geometric(0.6, count), most) - 1 - (random.random(count) < 0.1)  # noqa: E731
    rules = Rules(
        allowed=random.random(ITEMS) < 0.7 if random.random() < 0.5 else None,
        caps=[(values(ITEMS, 6), int(random.integers(1, 3))) for _ in range(random.integers(3))],
        groups=(values(USERS, 2), values(ITEMS, 2)) if random.random() < 0.4 else None,
    )
    banned, items = random.random(scores.shape) < 0.2, Nodes.plain("item", np.arange(ITEMS))
    convert = sparse.csr_array if kind == "sparse" else np.array
    scorer = SimpleNamespace(score=lambda rows, columns: convert(scores[rows.indices][:, columns.indices]))
    allowed = items if rules.allowed is None else items[rules.allowed]
    index = (lambda queries, depth: search_exactly(scorer, queries, [allowed], depth)) if kind == "index" else None
    source, users = Source(scorer, lambda: [items[:25], items[25:]], index), Nodes.plain("user", np.arange(USERS))
    users.statuses[0] = 0
    rows, columns = np.nonzero(banned)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(maker, "_POPULAR_AT_FIRST", 2)
        lists, own = ListMaker(TopK(k=k), rules, source, popularity if fallback else None).rank(
            Queries(users, rows << 32 | columns)
        )
    for user in range(USERS):
        by_score = [
            item for item in np.argsort(-scores[user]) if scores[user, item] and user and not banned[user, item]
        ]
        popular = [item for item in np.argsort(-popularity) if fallback and not banned[user, item]]
        assert lists.indices[user][lists.filled[user]].tolist() == greedy(by_score + popular, rules, user, k)
        assert own[user] == len(greedy(by_score, rules, user, k))
        assert (np.diff(lists.scores[user][lists.filled[user]]) <= 0).all()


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
