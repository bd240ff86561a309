"""Similar items need support, in every recommender. Needs no Spark."""

from dataclasses import replace

import numpy as np
import pytest

from graphmill.config import registry
from graphmill.models.recommenders.base import Problem
from graphmill.models.recommenders.scorers import LinearScorer
from graphmill.models.recommenders.similar_items import DEFAULT_SHRINKAGE, hold_back_for_items, related_items
from graphmill.ranking.scorers import Nodes
from graphmill.train.algorithm import OtherFits
from in_memory import log_from, stored_model
from models.test_collaborative import DATASET, log_of, shop, with_latest

CAMERA, CARD, ODDITIES = 0, 1, range(2, 8)


def cameras():
    """Eight of a camera's ten users took a popular card, and one took six oddities."""
    pairs = [(user, CARD) for user in range(100)] + [(user, CAMERA) for user in (*range(8), 100, 101)]
    pairs += [(100, item) for item in ODDITIES]
    return with_latest(log_of([(*pair, 0) for pair in pairs], (102, 8)), since=1)


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("algorithm", ["item_knn", "ease", "graph_filter", "blend"])
def test_one_shared_user_does_not_outrank_eight(algorithm, has_list):
    problem = Problem(0, ("user",), "item", by_history=not has_list, by_item=has_list)
    arrays, _ = registry.parse({"algorithm": algorithm}).fit_log(log_from(cameras()), problem, DATASET, OtherFits())
    arrays = {f"0-{name}": each for name, each in arrays.items()} | {"task-item-item": np.array([0, 0])}
    items = Nodes.plain("item", np.arange(8))
    scores = LinearScorer(stored_model(arrays)).score(items, items)
    assert scores[CAMERA, CARD] > scores[CAMERA, ODDITIES[0]] > 0
    assert scores[ODDITIES[0], ODDITIES[1]] < 0.1


def test_a_heavy_weight_is_no_support():
    log = cameras()
    related, found = related_items(
        log_from(replace(log, weights=np.where(log.users == 100, 1000, log.weights))), 5, 0, {}
    )
    assert found == {"users": 0, "shrinkage": DEFAULT_SHRINKAGE}
    assert related[ODDITIES[0], ODDITIES[1]] == pytest.approx(1 / (1 + DEFAULT_SHRINKAGE))


def test_the_owner_is_an_earlier_item_or_else_no_answer():
    earlier, latest = [(0, 0), (1, 1)], [(0, 0), (0, 2), (1, 1), (2, 3), (2, 4), (3, 4)]
    log = log_of([(*pair, 1) for pair in earlier] + [(*pair, 9) for pair in latest], (4, 5))
    held = hold_back_for_items(log_from(log), 0)
    cases = zip(held.users, held.histories.weights.indices, held.truth.indices, strict=True)
    assert {user: (owner, answer) for user, owner, answer in cases} in (
        {0: (0, 2), 2: (3, 4)},
        {0: (0, 2), 2: (4, 3)},
    )


def test_more_shrinkage_is_chosen_where_rare_items_mislead():
    """Thirty rare items share all their three users with an item. A bestseller shares more, and is what sells."""
    events = [(user, item, 1) for user in range(3) for item in range(2, 32)]
    events += [(user, 0, 1) for user in range(100)] + [(user, 1, 1) for user in (*range(3, 13), *range(100, 300))]
    events += [(user, 1, 9) for user in range(13, 100)]
    related, found = related_items(log_from(log_of(events, (300, 32))), 5, 0, {})
    assert found == {"users": 87, "shrinkage": 30, "ndcg": 1}
    assert related[[0]].argmax() == 1


def test_a_refit_keeps_the_shrinkage():
    earlier = {"similar_items": {"users": 60, "shrinkage": 3}}
    assert related_items(log_from(shop()), 5, 0, earlier)[1] == earlier["similar_items"]
    assert related_items(log_from(cameras()), 5, 0, earlier)[0][ODDITIES[0], ODDITIES[1]] == pytest.approx(1 / 4)
