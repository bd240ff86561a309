"""A log in shards gives what it gives whole, and a large one is fitted from samples and with fewer signals."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphmill.config import sharding
from graphmill.dataset import edge_source
from graphmill.dataset.interactions import Interactions
from graphmill.dataset.sources import LogSpec
from graphmill.dataset.view import Dataset
from graphmill.dataset.votes import count_votes
from graphmill.errors import InputError
from graphmill.export.cleaning.histories import emptied_histories
from graphmill.models.recommenders import blending, pruning
from graphmill.models.recommenders.signals import SIGNALS, fit_signals
from graphmill.ranking import item_blocks
from graphmill.ranking.neighbors import log_neighbors
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.transitions import transitions
from graphmill.runtime.sparse import keep_largest
from graphmill.spark.workers import Workers, on_threads
from graphmill.store import weights
from graphmill.store.location import Location
from graphmill.store.records import DamagedError
from in_memory import log_from

CLICK = {"path": "log.csv", "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}
FOR_USER = {"from": "user", "to": "item", "k": 5, "exclude": "click"}
USERS, ITEMS, ROWS = 600, 120, 9000


def write_log(project):
    """Four tastes whose favourites move with time, a sale and a bot. One row in five is a purchase."""
    random, times = np.random.default_rng(0), np.arange(ROWS)
    users = random.integers(USERS, size=ROWS)
    items = users % 4 + 4 * ((times // 400 + random.geometric(0.25, ROWS)) % (ITEMS // 4))
    rows = list(zip(users, items, 60 * times, strict=True))
    rows += [(user, 7, 60 * 4000 + user) for user in range(USERS)] + [
        (0, item, 60 * 6000 + item) for item in range(ITEMS)
    ]
    lines = (
        f"u{user},i{item},{10**9 + time},{'buy' if random.random() < 0.2 else 'view'}\n" for user, item, time in rows
    )
    project.write("log.csv", "user,item,time,event\n" + "".join(lines))


def read_log(project, workers, shards, spec=LogSpec(("user",), "item")):  # noqa: B008
    run = project.run("graph", graph={"shards": shards})
    return spec.read(Dataset.of(run), workers)


def dense(array):
    return array.toarray() if sparse.issparse(array) else array


@pytest.fixture
def shop(project):
    write_log(project)
    return project.configure(
        edges={"click": CLICK}, models={"main": {"algorithm": "blend", "topk": {"for_user": FOR_USER}}}
    )


@pytest.fixture
def workers():
    with on_threads() as workers:
        yield workers


def test_the_shards_have_the_whole_logs_votes_and_histories(shop, workers):
    whole, sharded = read_log(shop, workers, 1), read_log(shop, workers, 5)
    assert len(sharded.stored.parts) == 5
    events = whole.sample
    np.testing.assert_allclose(events.votes, count_votes(events.users, events.items, events.times), rtol=1e-5)
    assert (events.votes < 0.5).sum() > USERS  # the sale's and the bot's
    np.testing.assert_allclose(sharded.degrees, whole.degrees, rtol=1e-5)
    some = np.array([599, 3, 0, 3, 250])
    for found, expected in zip(sharded.histories.of(some), events.histories.of(some), strict=True):
        np.testing.assert_allclose(dense(found), dense(expected), rtol=1e-4, atol=1e-6)


def test_every_signal_is_the_same_for_any_number_of_shards(shop, workers, monkeypatch):
    monkeypatch.setattr(item_blocks, "_BLOCK_ENTRIES", (500, 500))
    run = shop.configure(edges={"click": CLICK | {"event": "event", "event_weights": {"view": 1, "buy": 5}}}).start()
    spec = LogSpec(("user",), "item", target=run.config.holdout.target_on(run.config.models["main"], "click"))
    whole, sharded = (fit_signals(read_log(shop, workers, shards, spec).past, 0, True) for shards in (1, 4))
    assert {"similar", "two_steps", "transitions", "ease_trending", "target_neighbors"} < whole.keys() == sharded.keys()
    for name in whole.keys() - {"two_steps"}:
        found, expected = dense(sharded[name]), dense(whole[name])
        if name.startswith(("factors", "audiences")):  # a singular vector has no sign
            found, expected = abs(found), abs(expected)
        np.testing.assert_allclose(
            found, expected, rtol=1e-2, atol=1e-3 * np.abs(expected).max(initial=0), err_msg=name
        )
    assert abs(whole["two_steps"] - sharded["two_steps"]).sum() < 0.01 * whole["two_steps"].sum()  # but for ties


def test_a_large_log_takes_its_ages_and_rules_from_a_sample_of_the_users(shop, workers, monkeypatch):
    whole = read_log(shop, workers, 1)
    for module in (sharding, edge_source):
        monkeypatch.setattr(module, "SAMPLE_EVENTS", ROWS // 3)
    monkeypatch.setattr(sharding, "SHARD_EVENTS", 1000)
    log = read_log(shop, workers, 1)
    assert len(log.stored.parts) == 10
    assert max(log.stored.lengths("users")) < 1500
    assert 0.25 * USERS < len(log.sample_users) < 0.4 * USERS
    assert (log.sample.histories.weights != whole.histories.weights[log.sample_users]).nnz == 0
    np.testing.assert_allclose(log.degrees, whole.degrees, rtol=0.05)
    assert np.abs(log.histories.ages[:] - whole.histories.ages).max() < 0.03


def test_a_few_busy_users_are_all_in_the_sample(project, workers, monkeypatch):
    project.write(
        "log.csv", "user,item,time\n" + "".join(f"store{row % 5},i{row % 97},{10**9 + row}\n" for row in range(999))
    )
    monkeypatch.setattr(edge_source, "SAMPLE_EVENTS", 20)
    log = read_log(project.configure(edges={"click": CLICK}), workers, 2)
    assert log.is_timed
    assert len(log.sample.users) == 999


def test_shards_that_stay_in_memory_give_the_same_product(shop, workers):
    held, saved = (transitions(read_log(shop, each, 3), 10).toarray() for each in (Workers(), workers))
    np.testing.assert_array_equal(held, saved)


def test_a_deletion_empties_its_users_histories_across_their_parts(shop, monkeypatch):
    monkeypatch.setattr(weights, "_PIECE_BYTES", 1000)
    shop.run(graph={"shards": 3})
    folder, gone = Location(str(shop.live)), np.array([0, 1, 77, USERS - 1])
    stored = weights.Weights.of(folder, "main")
    before, ages = (weights.read_weight(folder, stored.arrays, f"0-history_{name}") for name in ("weights", "ages"))
    emptied, is_kept = dict(emptied_histories(folder, stored, {"user": gone})), ~np.isin(np.arange(USERS), gone)
    np.testing.assert_array_equal(
        emptied["0-history_weights"][np.arange(USERS)].toarray(), before.toarray() * is_kept[:, None]
    )
    np.testing.assert_array_equal(emptied["0-history_ages"][:], ages[is_kept.repeat(np.diff(before.indptr))])


def test_a_log_between_nodes_of_one_type_and_one_of_sessions_shard_too(project, workers):
    random = np.random.default_rng(0)
    project.write("edges.csv", "".join(f"n{src},n{dst}\n" for src, dst in random.integers(50, size=(300, 2))))
    clicks = (f"s{click // 4},u{click // 4 % 40},i{random.integers(30)},{10**9 + click}\n" for click in range(800))
    project.write("clicks.csv", "session,user,item,time\n" + "".join(clicks))
    sessions = {"path": "clicks.csv", "session": "session", "user": "user", "item": "item", "time": "time"}
    project.configure(sessions=sessions, edges={"link": {"path": "edges.csv", "header": False}})
    for spec in (LogSpec(("node",), "node"), LogSpec((), "item")):
        whole, sharded = (read_log(project, workers, shards, spec) for shards in (1, 3))
        assert min(sharded.stored.lengths("users")) > 0
        np.testing.assert_allclose(sharded.popularity(0.1), whole.popularity(0.1), rtol=1e-5)
        np.testing.assert_allclose(*(transitions(each, 50).toarray() for each in (whole, sharded)), rtol=1e-4)


def random_events(count=400):
    random, ones = np.random.default_rng(0), np.ones(count, np.float32)
    users, items, votes = random.integers(30, size=count), random.integers(12, size=count), random.random(count)
    return Interactions(users, items, ones, random.permutation(count), ones == 0, votes.astype(np.float32), (30, 12))


def test_transitions_by_their_definition():
    events, counts = random_events(), np.zeros((12, 12))
    for user in range(30):
        own = np.flatnonzero(events.users == user)
        own = own[np.argsort(events.times[own])]
        for place, earlier in enumerate(own):
            for gap, later in enumerate(own[place + 1 : place + 6], 1):
                counts[events.items[earlier], events.items[later]] += events.votes[[earlier, later]].min() / gap
    np.fill_diagonal(counts, 0)
    counts += counts.T / 2
    expected = sparse.csr_array(counts / counts.sum(1, keepdims=True) ** 0.7 / counts.sum(0) ** 0.2, dtype=np.float32)
    np.testing.assert_allclose(
        transitions(log_from(events), 4).toarray(), keep_largest(expected, 4).toarray(), rtol=1e-4
    )


def test_a_very_popular_items_neighbours_come_from_a_sample_that_stands_for_all(monkeypatch):
    users = np.arange(4000).repeat(2)
    items = np.column_stack([np.zeros(4000, int), 1 + (np.arange(4000) % 4 == 0)]).ravel()
    ones = np.ones(len(users), np.float32)
    log = log_from(replace(random_events(len(users)), users=users, items=items, votes=ones, shape=(4000, 3)))
    monkeypatch.setattr(item_blocks, "MAX_USERS_PER_ITEM", 1000)
    found = log_neighbors(log, lambda shard: (shard.matrix(), shard.matrix()), 2).toarray()
    assert found[2, 0] == 1000 != found[0, 2]
    np.testing.assert_allclose(found[0], [0, 3000, 1000], rtol=0.2)


def lists_of(project):
    table = pq.read_table(project.live / "main/topk/for_user").to_pydict()
    return dict(zip(table["id"], table["neighbors"], strict=True))


@pytest.mark.parametrize("algorithm", ["blend", "item_knn", "ease", "graph_filter", "popular"])
def test_the_lists_are_the_same_for_any_number_of_shards(shop, algorithm):
    models, found = {"main": {"algorithm": algorithm, "topk": {"for_user": FOR_USER | {"fallback": "popular"}}}}, []
    for shards in (1, 3):
        shop.run(models=models, graph={"shards": shards})
        found.append(lists_of(shop))
    assert np.mean([len({*found[0][user]} & {*found[1][user]}) / 5 for user in found[0]]) > 0.97
    assert not list(shop.home.glob("stages/*/*/scratch"))


def test_scoring_reads_and_checks_only_the_histories_of_its_own_users(shop, monkeypatch):
    monkeypatch.setattr(weights, "_PIECE_BYTES", 4000)
    run = shop.run("train", graph={"shards": 3})
    stage = run.train("main")
    parts = stage.output.weights["0-history_ages"].parts
    assert len(parts) > 5
    (stage.folder / parts[-1].path).write(bytes(parts[-1].size))
    model = TrainedModel(run, "main")
    items = model.whole("item")[1]
    assert model.scorer.score(model.at("user", np.arange(100)), items).nnz
    with pytest.raises(DamagedError, match="does not match its checksum"):
        model.scorer.score(model.at("user", np.arange(USERS - 5, USERS)), items)


def test_with_many_users_a_blend_leaves_out_signals_at_little_loss_and_its_refit_does_too(shop, monkeypatch):
    def validation():
        return json.loads((shop.live / "main/metrics.json").read_text())["validation"]["user to item"]

    shop.run(evaluate={"holdout": "click"})
    everything = validation()
    assert "left_out" not in everything
    monkeypatch.setattr(pruning, "MIN_USERS_TO_PRUNE", USERS)
    monkeypatch.setattr(blending, "MIN_USERS_FOR_DETAILS", 100)
    run = shop.run(seed=1)
    fewer = validation()
    assert len(fewer["left_out"]) >= 2
    assert not fewer["members"].keys() & fewer["left_out"]
    assert fewer["ndcg"] > 0.9 * everything["ndcg"]
    unread = {each.array for each in SIGNALS if each.name in fewer["left_out"]} & {
        "two_steps",
        "transitions",
        "ease_trending",
    }
    assert unread
    for view in (run, run.final):
        assert not {f"0-{name}" for name in unread} & TrainedModel(view, "main").array_names


def test_a_member_with_vectors_proposes_through_an_index(shop, monkeypatch):
    def run(method):
        blend = {"algorithm": "blend", "members": "vectors", "topk": {"for_user": FOR_USER | {"method": method}}}
        return shop.run(models={"main": blend, "vectors": {"algorithm": "prone", "dim": 8}}).list_plan("main").output

    assert not run("exact").member_indexes
    exact = lists_of(shop)
    monkeypatch.setattr("graphmill.models.recommenders.blend_scorers.member_scores", None)  # which scores every item
    assert run("faiss").member_indexes["for_user"]["vectors"].recall > 0.9
    assert np.mean([len({*exact[user]} & {*each}) / 5 for user, each in lists_of(shop).items()]) > 0.97


@pytest.mark.parametrize(("input_bytes", "tasks"), [(0, 1), (2_000_000, 1), (200_000_000, 10), (10**14, 1024)])
def test_the_number_of_export_tasks_follows_the_input(shop, monkeypatch, input_bytes, tasks):
    run = shop.start()
    monkeypatch.setattr(type(run.plan), "input_bytes", input_bytes)
    assert run.export_shards == tasks
    assert shop.configure(export={"shards": 3}).start().export_shards == 3


def test_a_query_has_no_size_and_gets_four_export_tasks(project):
    assert project.configure(edges={"link": {"sql": "SELECT 1 AS src, 2 AS dst"}}).start().export_shards == 4


def test_faiss_is_refused_for_a_list_that_no_member_could_use_it_for(shop):
    blend = {"algorithm": "blend", "members": "other", "topk": {"for_user": FOR_USER | {"method": "faiss"}}}
    with pytest.raises(InputError, match="no member with vectors proposes"):
        shop.configure(models={"main": blend, "other": {"algorithm": "item_knn"}}).start()
