"""How `blend` finds the users for items that have just come out, and learns from two periods. Needs no Spark."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from graphmill.dataset.features import Column
from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders import blending, members
from graphmill.models.recommenders.base import Problem
from graphmill.models.recommenders.blend import Blend
from graphmill.models.recommenders.content.described import Described
from graphmill.models.recommenders.content.items import Content
from graphmill.models.recommenders.content.vectors import Vectors
from graphmill.models.recommenders.signals import Signals, fit_signals
from graphmill.models.recommenders.signals.base import SCORE, decode_names
from graphmill.models.recommenders.validation import hold_back
from graphmill.train.algorithm import OtherFits
from in_memory import log_from


def log_of(events, num_items):
    """The events are pairs of a user and an item, oldest first."""
    users, items = np.array(events, np.int32).T
    times, ones = np.arange(len(users)), np.ones(len(users), np.float32)
    return Interactions(users, items, ones, times, times >= 0.9 * len(times), ones, (users.max() + 1, num_items))


def column_of(log, column, described=Described()):  # noqa: B008
    """Users by items, with NaN for a pair that is no candidate."""
    signals = Signals(fit_signals(log_from(log), 0, True, described), [])
    found = signals.candidates(log.histories, [], np.ones(log.shape[1], bool), log.shape[1])
    values = np.full(log.shape, np.nan)
    values[found.users, found.items] = found.select([column])[:, 0]
    return values


def test_two_steps_reach_an_item_that_shares_no_user_with_the_history():
    camera, lens, launch, teapot = range(4)
    log = log_of([(0, camera), (1, camera), (1, lens), (2, lens), (3, teapot), (2, launch)], 4)
    assert column_of(log, ("trending item_knn", SCORE))[0, launch] == 0
    scores = column_of(log, ("trending in two steps", SCORE))
    assert scores[0, launch] > 0 == scores[3, launch]


@pytest.mark.parametrize("tells", [True, False])
def test_an_unsold_item_is_shown_to_the_buyers_of_its_like_if_content_tells(tells):
    camera, lens, new_lens, teapot, new_teapot = range(5)
    kinds = Column(sparse.csr_array((np.ones(5), (np.arange(5), [0, 1, 1, 2, 2]))), None)
    described = Described(Content([Vectors.of(kinds)], np.array([tells], np.float32), 0))
    log = log_of([(0, camera), (2, teapot), (1, camera), (1, lens)], 5)
    assert ("like the trending" in decode_names(fit_signals(log_from(log), 0, True, described)["signals"])) == tells
    if tells:
        scores = column_of(log, ("like the trending", SCORE), described)
        assert scores[0, new_lens] > 0 == scores[0, new_teapot] == scores[2, new_lens]


def test_an_early_adopter_is_one_who_took_items_when_they_were_new():
    first, last, unsold = 0, 1, 10
    log = log_of([(user, item) for item in range(10) for user in (first, 2, 3, last)], 11)
    shares, for_young = (column_of(log, ("early adopter", name)) for name in ("share", "share times youth"))
    assert shares[first, unsold] > 0.9
    assert shares[last, unsold] < 0.1
    assert for_young[first, unsold] == shares[first, unsold]
    assert for_young[first, 0] < 0.01


def test_an_items_audience_is_those_who_took_it_lately():
    """The even users took the item long ago, and the odd ones take it now."""
    random, item = np.random.default_rng(0), 200
    by_taste = [(user, user % 2 + 2 * random.integers(100)) for user in random.integers(100, size=2000)]
    log = log_of([(user, item) for user in range(0, 20, 2)] + by_taste + [(user, item) for user in (1, 3, 5)], 201)
    cosines = column_of(log, ("audience", "cosine"))[20:, item]
    assert cosines[1::2].mean() > 4 * abs(cosines[::2].mean())


def random_log():
    return log_of(np.random.default_rng(0).integers([200, 60], size=(2000, 2)), 60)


def test_the_period_before_fills_up_the_sample_and_sees_nothing_later(monkeypatch):
    latest = hold_back(log_from(random_log()), False, 1000, 0)
    earlier = members.period_before(latest, 0)
    past, before = latest.past.sample, earlier.past.sample
    assert before.times.max() == pytest.approx(0.81 * 2000, abs=2)
    in_between = past.only(past.times > before.times.max()).histories.weights[earlier.users]
    assert earlier.truth.multiply(in_between).nnz == earlier.truth.nnz > 0

    assert members.period_before(latest._replace(past=log_from(replace(past, times=0 * past.times))), 0) is None
    monkeypatch.setattr(members, "_MAX_USERS", len(latest.users) + 60)
    assert len(members.period_before(latest, 0).users) == 60
    monkeypatch.setattr(members, "_MAX_USERS", len(latest.users))
    assert members.period_before(latest, 0) is None


def test_the_ranker_learns_from_both_periods_and_is_tested_on_the_latest(monkeypatch):
    log, labels, fit_folds = random_log(), [], blending.fit_folds
    monkeypatch.setattr(
        blending, "fit_folds", lambda *given: labels.append(given[1][given[3] >= 0].sum()) or fit_folds(*given)
    )
    monkeypatch.setattr(blending, "DEPTH", 60)  # every item is a candidate
    dataset = SimpleNamespace(seed=0, report=lambda *_: None, feature_columns=lambda _: [])
    _, found = Blend(algorithm="blend").fit_log(
        log_from(log), Problem(0, ("user",), "item", True, False, False), dataset, OtherFits()
    )
    latest = hold_back(log_from(log), False, 1000, 0)
    assert labels == [latest.truth.nnz + members.period_before(latest, 0).truth.nnz]
    assert found["users"] == len(latest.users)
