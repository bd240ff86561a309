"""The recommenders' parts against their definitions, and what they learn from times. Needs no Spark."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graphmill.config import registry
from graphmill.config.schema import Config
from graphmill.dataset.interactions import Interactions
from graphmill.errors import InputError
from graphmill.models.recommenders import blending
from graphmill.models.recommenders.base import Problem
from graphmill.models.recommenders.estimates import LogSize
from graphmill.models.recommenders.ranker import FOLDS, Ranker, fit_folds
from graphmill.models.recommenders.scorers import LinearScorer, apply_arrays
from graphmill.models.recommenders.signals import Signals, fit_signals
from graphmill.models.recommenders.validation import choose, hold_back
from graphmill.ranking import similarity
from graphmill.ranking.measures import measure_lists
from graphmill.ranking.neighbors import log_singular_vectors
from graphmill.ranking.scorers import Nodes
from graphmill.train.algorithm import OtherFits
from in_memory import log_from, stored_model

EVENTS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 5)), max_size=25)
DATASET = SimpleNamespace(seed=0, report=lambda *_: None, feature_columns=lambda _: [])


def log_of(events, shape):
    users, items, times = np.array(events, np.int64).reshape(-1, 3).T
    weights = votes = np.ones(len(users), np.float32)
    return with_latest(
        Interactions(users.astype(np.int32), items.astype(np.int32), weights, times, times > 0, votes, shape)
    )


def with_latest(log, since=None):
    since = 0.9 * log.times.max(initial=0) if since is None else since
    return replace(log, is_latest=log.times >= since)


def shop(again=0.0):
    """Four communities of users. Each takes from a window of its own items, which moves with time."""
    random, events, taken = np.random.default_rng(0), [], {}
    for time in range(9000):
        user = int(random.integers(400))
        item = user % 4 + 4 * (time // 180 + int(random.integers(12)))
        item = taken.setdefault(user, item) if random.random() < again else item
        events.append((user, item, time))
    return log_of(events, (400, 250))


@given(EVENTS)
def test_a_history_has_each_pairs_count_age_and_rank(events):
    histories = log_of(events, (4, 5)).histories
    last = {(user, item): time for user, item, time in sorted(events, key=lambda event: event[2])}
    assert list(zip(*histories.weights.nonzero(), strict=True)) == sorted(last)
    for (user, item), count, age, rank in zip(sorted(last), histories.weights.data, *histories[1:3], strict=True):
        assert count == sum(event[:2] == (user, item) for event in events)
        assert age == pytest.approx(np.mean([event[2] > last[user, item] for event in events]), abs=1e-6)
        assert rank == sum(time > last[user, item] for (owner, _), time in last.items() if owner == user)


def config_with(**models):
    ends = {"path": "-", "src_type": "user", "dst_type": "item"}
    return Config(name="job", edges={"click": ends, "bought": ends | {"learn": False}}, models=models)


@pytest.mark.parametrize(("excluded", "repeats"), [([["click"]], False), ([["click"], []], True), ([["bought"]], True)])
def test_repeats_are_learnt_if_any_list_may_hold_them(excluded, repeats):
    lists = {f"l{number}": {"from": "user", "to": "item", "exclude": each} for number, each in enumerate(excluded)}
    config = config_with(main={"algorithm": "blend", "topk": lists})
    assert config.models["main"].problems(config)["user", "item"].repeats == repeats


def test_a_member_that_could_not_score_the_blends_lists_is_refused():
    member = {"algorithm": "ease", "topk": {"similar": {"from": "item", "to": "item"}}}
    with pytest.raises(ValueError, match='"other", which ranks no item for a user'):
        config_with(main={"algorithm": "blend", "members": "other"}, other=member)


def test_an_item_that_nothing_speaks_for_is_not_listed():
    arrays = {"task-user-item": np.array([0, 1]), "0-dense": np.array([[0, 0, 0], [0, 0, 2], [0, 2, 0]], np.float32)}
    arrays["0-history"] = sparse.csr_array(np.eye(2, 3, dtype=np.float32))
    scorer = LinearScorer(stored_model(arrays))
    scores = scorer.score(Nodes.plain("user", np.arange(2)), Nodes.plain("item", np.arange(3)))
    assert np.argwhere(scores > -np.inf).tolist() == [[1, 2]]


@pytest.mark.parametrize("lately", [False, True])
def test_ease_is_each_items_ridge_regression_on_the_others(lately):
    random = np.random.default_rng(0)
    matrix = (random.random((40, 6)) < 0.4).astype(np.float32)
    wanted = matrix * random.random((40, 6), np.float32) if lately else matrix
    weights = similarity.ease(matrix.T @ matrix, 3, matrix.T @ wanted if lately else None)
    for item in range(6):
        others = np.delete(matrix, item, 1)
        expected = np.linalg.solve(others.T @ others + 3 * np.eye(5), others.T @ wanted[:, item])
        np.testing.assert_allclose(weights[:, item], np.insert(expected, item, 0), atol=1e-5)


def test_the_singular_vectors_span_those_of_the_exact_decomposition():
    log = log_from(shop())
    matrix = similarity.normalized(log.histories.matrix(), log.degrees)
    exact = np.linalg.svd(matrix.toarray())[2][:4].T
    found = log_singular_vectors(log, lambda _: matrix, matrix.shape[1], 4, 0)
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=1e-3)


def test_recall_and_ndcg_by_hand():
    truth = sparse.csr_array(np.array([[1, 0, 1, 1], [0, 1, 0, 0]]))
    found = measure_lists(np.array([[1, 2], [1, -1]]), truth)
    second = 1 / np.log2(3)
    assert found.recall.tolist() == pytest.approx([1 / 3, 1])
    assert found.ndcg.tolist() == pytest.approx([second / (1 + second), 1])


def test_a_setting_changes_only_for_a_clear_gain():
    chosen, quality = choose({"a": (0, 1, 2), "b": (0, 1)}, lambda a, b: (1, 3, 2)[a] + b / 1000)
    assert (chosen, quality) == ({"a": 1, "b": 0}, 3)


@pytest.mark.parametrize("algorithm", ["popular", "item_knn", "ease", "graph_filter"])
def test_times_make_the_lists_better_where_tastes_move(algorithm):
    log = shop()
    future, model = (
        hold_back(log_from(with_latest(log, 8600)), False, 1000, 0),
        registry.parse({"algorithm": algorithm}),
    )

    def quality(past):
        arrays, _ = model.fit_log(
            log_from(past), Problem(0, ("user",), "item", True, False, False), DATASET, OtherFits()
        )
        history = arrays.get("history", past.histories.weights)[future.users]
        return future.ndcg(lambda users: apply_arrays(arrays, history[users], np.arange(250)))

    past = with_latest(future.past.sample)
    untimed = replace(past, times=0 * past.times, is_latest=(7 * past.users + past.items) % 10 == 0)
    assert quality(past) > 1.5 * quality(untimed)


def test_ease_refuses_a_catalogue_past_its_limit():
    with pytest.raises(InputError, match=r"15,001, and its limit is 15,000.\nUse blend"):
        registry.parse({"algorithm": "ease"}).needs(LogSize(1, 15_001, 1))


def blended(log, repeats, others=()):
    validation = hold_back(log_from(log), repeats, 1000, 0)
    signals = Signals(fit_signals(validation.past, 0, True), [f"other {number}" for number in range(len(others))])
    return blending.learn_rankers(signals, validation, lambda some: [each(validation)[some] for each in others], 0)[1]


def test_the_blend_beats_its_members_and_learns_who_buys_again():
    found = blended(shop(again=0.3), repeats=True)
    assert found["ranked_by"] == "the learnt ranker"
    assert found["ndcg"] > max(each["ndcg"] for each in found["members"].values())
    assert found["members"]["own history"]["weight"] > 0.05
    assert sum(each["weight"] for each in found["members"].values()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("count", "is_linear"), [(300, True), (6000, False)])
def test_the_ranker_is_the_model_that_predicts_unseen_rows(count, is_linear):
    features = np.random.default_rng(0).standard_normal((count, 2), np.float32)
    labels = (features[:, 0] if is_linear else features.prod(1)) > 0
    rankers, unseen = fit_folds(features, labels, np.ones(count), np.arange(count) % FOLDS, 0)
    ranker = Ranker.mean(rankers)
    assert unseen[1::FOLDS] == pytest.approx(rankers[1].logits(features[1::FOLDS]), abs=1e-4)
    assert np.mean((ranker.logits(features) > 0) == labels) > 0.95
    assert ranker.output.any() != is_linear


def test_a_member_that_beats_the_ranker_is_used_alone(monkeypatch):
    monkeypatch.setattr(
        blending, "fit_folds", lambda features, *_: ([Ranker.of(-np.ones(features.shape[1]))] * FOLDS, -features.sum(1))
    )
    found = blended(shop(), repeats=False)
    assert found["ndcg"] >= max(each["ndcg"] for each in found["members"].values()) > 0.1
    assert found["ranked_by"] != "the learnt ranker"


def test_another_model_gets_the_weight_that_it_earns():
    noise = np.random.default_rng(0).random((400, 250), np.float32)
    knowing = lambda validation: validation.truth.toarray() + noise[validation.users]  # noqa: E731
    members = blended(shop(), False, [knowing, lambda validation: noise[::-1][validation.users]])["members"]
    assert members["other 0"]["weight"] > 0.4 > 0.1 > members["other 1"]["weight"]


def test_a_pairs_features_do_not_depend_on_which_items_are_allowed():
    log = shop()
    signals, histories = Signals(fit_signals(log_from(log), 0, True), []), log.histories.of(np.arange(20))
    every, odd = (signals.candidates(histories, [], np.arange(250) % step == step - 1, 250) for step in (1, 2))
    assert (odd.items % 2 == 1).all()
    np.testing.assert_allclose(odd.features, every.features[every.items % 2 == 1], rtol=1e-5)


@pytest.mark.parametrize(("hours_apart", "enough", "expected"), [(1, 10, 24), (1, 40, 40), (5, 10, 10), (1, 101, 100)])
def test_with_many_users_only_the_first_day_of_the_latest_period_is_the_truth(
    monkeypatch, hours_apart, enough, expected
):
    monkeypatch.setattr("graphmill.models.recommenders.validation._ENOUGH_USERS", enough)
    later = [(user, 1, (1 + user * hours_apart) * 3600 * 10**6) for user in range(100)]
    log = with_latest(log_of([(user, 0, 1) for user in range(100)] + later, (100, 2)), since=2)
    assert sorted(hold_back(log_from(log), False, 1000, 0).users) == list(range(expected))
