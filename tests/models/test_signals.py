"""Adding a signal to `blend`, and what that leaves of the blends that are stored. Needs no Spark."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import graphmill
from graphmill.dataset.interactions import Interactions
from graphmill.errors import InputError
from graphmill.models.recommenders import details, signals
from graphmill.models.recommenders.blend_scorers import BlendScorer
from graphmill.models.recommenders.blending import Rankers, learn_rankers
from graphmill.models.recommenders.signals import SIGNALS, Signals, fit_signals, low_rank
from graphmill.models.recommenders.signals.base import decode_names
from graphmill.models.recommenders.signals.scored import SparseSignal
from graphmill.models.recommenders.signals.unnamed import with_names
from graphmill.models.recommenders.validation import hold_back
from graphmill.ranking.scorers import Nodes
from graphmill.store.location import Location
from graphmill.store.weights import read_weight, write_weights
from in_memory import log_from, stored_model

USERS, BOOKS = 200, 300


class Sequel(SparseSignal):
    """Knows what no log tells: the item `BOOKS + n` follows the item `n`."""

    name, array = "sequel", "sequels"

    @classmethod
    def fit(cls, training):
        return {"sequels": sparse.eye_array(training.log.shape[1], k=BOOKS, dtype=np.float32, format="csr")}

    def columns(self, pairs):
        return super().columns(pairs) | {"is a sequel": pairs.items >= BOOKS}


def readers():
    """Each reads nine books, and in the latest period the sequel to the last of them."""
    books = np.random.default_rng(0).integers(BOOKS, size=(9, USERS))
    items, users = np.append(books, BOOKS + books[-1]), np.tile(np.arange(USERS), 10)
    times = np.arange(10).repeat(USERS)
    ones = np.ones(len(users), np.float32)
    return Interactions(users, items, ones, times, times == 9, ones, (USERS, 2 * BOOKS))


def fitted(members=(), timed=True):
    """The arrays of a blend that has not seen the latest period, and what validation found."""
    log = readers()
    validation = hold_back(log_from(log), False, USERS, 0)
    arrays = fit_signals(validation.past, 0, timed)
    knowing = lambda some: [validation.truth[some].toarray() for _ in members]  # noqa: E731
    rankers, found = learn_rankers(Signals(arrays, list(members)), validation, knowing, 0)
    histories = {f"history_{name}": each for name, each in validation.past.sample.histories._asdict().items()}
    return arrays | rankers.arrays() | histories, found


def scores_of(arrays):
    arrays = {f"0-{name}": each for name, each in arrays.items()} | {"task-user-item": np.array([0, 1])}
    scorer = BlendScorer(stored_model(arrays), [], 10)
    return scorer.score(Nodes.plain("user", np.arange(USERS)), Nodes.plain("item", np.arange(2 * BOOKS))).toarray()


def test_a_new_signal_is_fitted_proposes_is_ranked_by_and_is_reported(monkeypatch, tmp_path):
    assert fitted()[1]["ndcg"] == 0  # nobody has read a sequel yet
    monkeypatch.setattr(signals, "SIGNALS", [*SIGNALS, Sequel])
    arrays, found = fitted()
    assert found["ndcg"] > 0.4
    assert max(found["members"], key=lambda name: found["members"][name]["weight"]) == "sequel"
    assert ("sequel", "is a sequel") in Rankers.of(arrays).columns

    written = write_weights(Location(str(tmp_path)), "state", arrays)
    stored = {name: read_weight(Location(str(tmp_path)), written, name) for name in arrays}
    assert (scores_of(stored).argmax(1) >= BOOKS).all()

    monkeypatch.undo()
    with pytest.raises(InputError, match='has the signal "sequel", which is unknown here'):
        scores_of(stored)


def test_a_stored_blend_scores_the_same_after_signals_and_columns_are_added(monkeypatch):
    def released_scores():
        model = graphmill.load(Path(__file__).parents[1] / "store" / "format_2_recommenders", "main")._stored
        return model.scorer.score(model.whole("user")[1], model.whole("item")[1]).toarray()

    class Wider(SIGNALS[0]):
        def columns(self, pairs):
            return {"one more": pairs.items} | super().columns(pairs)

    arrays, _ = fitted()
    before = scores_of(arrays), released_scores()
    monkeypatch.setattr(signals, "SIGNALS", [Sequel, *SIGNALS[:0:-1], Wider])
    np.testing.assert_allclose(scores_of(arrays), before[0], rtol=1e-4)
    np.testing.assert_allclose(released_scores(), before[1], rtol=1e-4)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("members", [[], ["walks", "ease"]])
def test_a_blend_without_names_is_given_those_of_its_columns(timed, members):
    log = readers()
    arrays = fit_signals(log_from(log), 0, timed)
    del arrays["left_out"]
    del arrays["signals"]
    named = with_names(arrays, members)
    others = [np.ones(log.shape, np.float32) for _ in members]
    found = Signals(named, members).candidates(log.histories, others, np.ones(2 * BOOKS, bool), 5)
    unread = {("low rank", "cosine"), *details.DETAILS}
    columns = [list(column) for column in found.columns if column not in unread]
    assert decode_names(named["ranker_columns"]) == columns
    assert len(columns) == (30 if timed else 24) + 2 * len(members)


def test_agreement_counts_the_users_items_that_have_the_candidate_as_a_neighbour():
    log = readers()
    log = replace(log, times=0 * log.times)
    arrays, histories = fit_signals(log_from(log), 0, False), log.histories.of(np.arange(20))
    found = Signals(arrays, []).candidates(histories, [], np.ones(2 * BOOKS, bool), 5)
    counts = (histories.weights.sign() @ arrays["similar"].sign())[found.users, found.items]
    np.testing.assert_allclose(found.select([("agreement", "count")])[:, 0], np.log1p(counts), rtol=1e-5)
    assert counts.max() > counts.min()
    assert 0.5 < np.abs(found.select([("low rank", "cosine")])).max() < 1.001


def test_concentration_tells_one_strong_link_from_several_weak_ones():
    log = readers()
    arrays, histories = fit_signals(log_from(log), 0, False), log.histories.of(np.arange(20))
    own = histories.weights[[0]].indices
    one, several = np.setdiff1d(np.arange(BOOKS), own)[:2]
    links = [1, *[0.25] * 4, 2], ([own[0], *own[:4], own[0]], [one, *[several] * 4, own[1]])
    arrays["similar"] = sparse.csr_array(links, (2 * BOOKS, 2 * BOOKS), np.float32)
    found = Signals(arrays, []).candidates(histories, [], np.ones(2 * BOOKS, bool), 5)
    found = found.at((found.users == 0) & np.isin(found.items, [one, several]))
    columns = [("item_knn", "concentration"), ("item_knn", "own share")]
    np.testing.assert_allclose(found.select(columns), [[1, np.log(0.5)], [0.25, np.log(0.5)]], atol=0.01)


def test_the_fine_vectors_tell_apart_communities_that_the_low_rank_lacks(monkeypatch):
    """Each of twelve communities has its own 50 items, and the low rank has room for only two."""
    monkeypatch.setattr(low_rank, "_MAX_RANK", 2)
    users = np.arange(600).repeat(10)
    items = 50 * (users % 12) + np.random.default_rng(0).integers(50, size=len(users))
    ones = np.ones(len(users), np.float32)
    log = Interactions(users, items, ones, 0 * users, ones == 0, ones, (600, 601))  # the last item has no user
    found = Signals(fit_signals(log_from(log), 0, False), []).candidates(log.histories, [], np.ones(601, bool), 601)
    cosines, is_near = found.select([("fine rank", "cosine")])[:, 0], found.items // 50 == found.users % 12
    assert np.median(cosines[is_near]) > 0.8
    assert np.abs(cosines[~is_near]).mean() < 0.2
    assert set(cosines[found.items == 600]) == {0}


def test_a_ranker_reads_the_details_only_if_it_has_many_users_to_learn_from(monkeypatch):
    few = set(Rankers.of(fitted()[0]).columns)
    monkeypatch.setattr(details, "MIN_USERS_FOR_DETAILS", USERS)
    arrays, _ = fitted()
    assert set(Rankers.of(arrays).columns) - few == details.DETAILS
    assert np.isfinite(scores_of(arrays)).all()


def test_a_model_with_the_name_of_a_signal_is_a_member_beside_it():
    members = fitted(["ease", "popular"])[1]["members"]
    assert members["the model ease"]["ndcg"] == members["the model popular"]["ndcg"] == 1
    assert members["ease"]["ndcg"] == members["popular"]["ndcg"] == 0
