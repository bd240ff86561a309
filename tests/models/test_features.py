"""What `blend` makes of the features of items and users."""

from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import graphmill
from graphmill.config.resources import Devices, FeatureSize, InputSize
from graphmill.config.schema import Config
from graphmill.dataset.features import Column
from graphmill.dataset.interactions import Interactions
from graphmill.export.cleaning.histories import emptied_histories
from graphmill.models.recommenders.base import Problem
from graphmill.models.recommenders.blend import Blend
from graphmill.models.recommenders.blend_scorers import BlendScorer
from graphmill.models.recommenders.content import nearest
from graphmill.models.recommenders.content.items import Content
from graphmill.models.recommenders.content.peers import Peers
from graphmill.models.recommenders.content.vectors import Vectors
from graphmill.ranking.scorers import Nodes
from graphmill.store.location import Location
from graphmill.store.weights import Weights
from graphmill.train.algorithm import OtherFits
from in_memory import log_from, stored_model

TASTES, USERS, SOLD, ITEMS = 4, 300, 200, 240
WORDS = ["帐篷", "口红", "咖啡", "玩具"]


def clicks():
    """Users, items and times. A node's taste is its number modulo `TASTES`, and the last items are never taken."""
    random = np.random.default_rng(0)
    users = random.integers(USERS, size=2000)
    return users, users % TASTES + TASTES * random.integers(SOLD // TASTES, size=len(users)), np.arange(len(users))


def log_of(users, items, times):
    ones = np.ones(len(users), np.float32)
    return Interactions(users, items, ones, times, times >= 0.9 * times.max(), ones, (USERS, ITEMS))


def categories(values):
    return Column(sparse.csr_array((np.ones(len(values)), (np.arange(len(values)), values))), None)


def numbers(values):
    return Column(sparse.csr_array(values.reshape(len(values), -1).astype(np.float32)), None, is_dense=True)


def columns_for(count):
    """Three that tell the taste, and then four that tell nothing."""
    random, tastes = np.random.default_rng(1), np.arange(count) % TASTES
    wide = random.normal(size=(TASTES, 100))[tastes] + random.normal(size=(count, 100))
    telling = [categories(tastes), numbers(tastes + random.random(count) / 2), numbers(wide)]
    noise = [categories(random.integers(5, size=count)), numbers(random.normal(size=(count, 3)))]
    return telling, [*noise, categories(np.arange(count)), categories(np.zeros(count, int))]


def test_only_columns_that_tell_something_are_used():
    log, (of_items, item_noise), (of_users, user_noise) = log_of(*clicks()), columns_for(ITEMS), columns_for(USERS)
    for item_column, user_column in zip(of_items, of_users, strict=True):
        assert np.flatnonzero(Content.of([item_column, *item_noise], log, 0).weights).tolist() == [0]
        assert np.flatnonzero(Peers.of([user_column, *user_noise], log_from(log), 0).settings[1:]).tolist() == [0]


def test_features_that_tell_nothing_change_no_list():
    def lists(columns):
        dataset = SimpleNamespace(seed=0, report=lambda *_: None, feature_columns=lambda kind: columns.get(kind, []))
        problem = Problem(0, ("user",), "item", by_history=True, by_item=True, repeats=False)
        arrays, found = Blend(algorithm="blend").fit_log(log_from(log_of(*clicks())), problem, dataset, OtherFits())
        assert not {"content", "peers"} & found["members"].keys()
        stored = {f"0-{name}": each for name, each in arrays.items()} | {"task-user-item": np.array([0, 1])}
        scorer = BlendScorer(stored_model(stored), [], 10)
        scores = scorer.score(Nodes.plain("user", np.arange(USERS)), Nodes.plain("item", np.arange(ITEMS))).toarray()
        return np.argsort(-scores)[:, :10], arrays["related"][:SOLD].toarray()

    (_, plain_related), (best, related) = (
        lists({}),
        lists({"item": columns_for(ITEMS)[1], "user": columns_for(USERS)[1]}),
    )
    np.testing.assert_array_equal(related, plain_related)
    assert best.max() < SOLD
    assert np.mean(best % TASTES == np.arange(USERS)[:, None] % TASTES) > 0.99


def mixed_vectors(count):
    """A token that half of the items have, one of a hundred that each has, and some numbers."""
    random = np.random.default_rng(0)
    columns = [categories(random.integers(size, size=count)) for size in (2, 100)] + [
        numbers(random.normal(size=(count, 4)))
    ]
    return Vectors.joined([Vectors.of(each) for each in columns], np.array([0.2, 0.6, 0.2]))


@pytest.mark.parametrize("is_exact", [True, False])
def test_the_nearest_are_found_without_comparing_all_pairs(monkeypatch, is_exact):
    vectors, items, compared = mixed_vectors(2000), np.arange(2000), []
    products = (vectors.tokens @ vectors.tokens.T).toarray() + vectors.numbers @ vectors.numbers.T
    np.fill_diagonal(products, 0)
    with_all = Vectors.with_all
    monkeypatch.setattr(Vectors, "with_all", lambda *both: compared.append(with_all(*both)) or compared[-1])
    if not is_exact:
        monkeypatch.setattr(nearest, "_MAX_EXACT_PAIRS", 0)
        monkeypatch.setattr(nearest, "_BLOCK", 32)
    found = nearest.nearest(vectors, items, items[::2], 5, 0)
    assert found.nnz == np.count_nonzero(found.toarray()[:, ::2]) == 5 * len(items)
    np.testing.assert_allclose(found.data, products[items.repeat(5), found.indices], 1e-4)
    assert found.sum() / np.sort(products[:, ::2])[:, -5:].sum() > (0.9999 if is_exact else 0.97)
    assert is_exact or sum(each.size for each in compared) < 0.7 * len(items) * len(items[::2])


def test_a_pair_has_its_items_product_with_the_direction_of_each_span():
    random, vectors = np.random.default_rng(0), mixed_vectors(300)
    spans = [sparse.random_array((40, 300), density=each, format="csr", rng=random) for each in (0.02, 0.003)]
    users, items = np.sort(random.integers(40, size=500)), random.integers(300, size=500)
    rows = np.hstack([vectors.tokens.toarray(), vectors.numbers])
    for span, found in zip(spans, vectors.with_histories(spans, users, items), strict=True):
        sums = (span @ rows)[users]
        np.testing.assert_allclose(
            found, np.vecdot(sums, rows[items]) / np.linalg.norm(sums, axis=1).clip(1e-9), atol=1e-5
        )


def test_the_estimate_counts_the_nearest_of_each_item():
    def memory(**features):
        edges = {"click": {"path": "-", "src_type": "user", "dst_type": "item"}}
        config = Config(name="job", edges=edges, features=features, models={"main": {"algorithm": "blend"}})
        size = InputSize({"user": 10, "item": 10**6}, {"click": 10}, features=FeatureSize(values=10**6))
        return config.models["main"].estimate(config, size, Devices(1, None, False, "")).memory

    assert 2.1e9 < memory(item={"path": "-", "text": "title"}) - memory() < 8e9


def write_catalogue(project):
    rows = [f"i{item},新款{WORDS[item % TASTES]}{'大中小'[item % 3]}号\n" for item in range(ITEMS)]
    project.write("catalog.csv", "sku,title\n" + "".join(rows))
    return {"item": {"path": "catalog.csv", "id": "sku", "text": "title"}}


def suiting(lists):
    """The share of the entries that have their owner's taste."""
    return np.mean([int(each[1:]) % TASTES == int(owner[1:]) % TASTES for owner in lists for each in lists[owner]])


def test_items_and_users_with_no_events_are_placed_by_their_features(project):
    rows = "".join(f"u{user},i{item},{1_770_000_000 + 60 * time}\n" for user, item, time in zip(*clicks(), strict=True))
    project.write("log.csv", "user,item,time\n" + rows)
    project.write("users.csv", "id,country\n" + "".join(f"u{user},c{user % TASTES}\n" for user in range(USERS + 20)))
    for_user = {"from": "user", "to": "item", "k": 10, "exclude": ["click"], "new_items": 0.2, "explain": True}
    project.run(
        edges={"click": {"path": "log.csv", "src_type": "user", "dst_type": "item", "time": "time"}},
        features=write_catalogue(project) | {"user": {"path": "users.csv", "slots": "country"}},
        evaluate={"holdout": "click", "refit": True},
        models={
            "main": {
                "algorithm": "blend",
                "topk": {"for_user": for_user, "similar": {"from": "item", "to": "item", "k": 10}},
            }
        },
    )
    for_users, similar = (
        {row["id"]: row["neighbors"] for row in pq.read_table(project.live / "main/topk" / name).to_pylist()}
        for name in ("for_user", "similar")
    )
    assert suiting({f"i{item}": similar[f"i{item}"] for item in range(SOLD, ITEMS)}) == 1
    assert suiting({f"u{user}": for_users[f"u{user}"][:4] for user in range(USERS, USERS + 20)}) == 1
    unsold = {f"u{user}": [each for each in for_users[f"u{user}"] if int(each[1:]) >= SOLD] for user in range(USERS)}
    assert suiting(unsold) > 0.95
    assert len({each for items in unsold.values() for each in items}) == ITEMS - SOLD
    rows = [row for row in pq.read_table(project.live / "main/topk/for_user").to_pylist() if row["id"] in unsold]
    reasons = {item: [why] for row in rows for item, why in zip(row["neighbors"], row["because"], strict=True) if why}
    assert suiting({f"i{item}": reasons[f"i{item}"] for item in range(SOLD, ITEMS)}) > 0.9

    folder = Location(str(project.live))
    cleaned = dict(emptied_histories(folder, Weights.of(folder, "main"), {"user": np.array([7])}))
    assert np.flatnonzero(
        cleaned["0-user_tokens"][np.arange(cleaned["0-user_tokens"].shape[0])].sum(1) == 0
    ).tolist() == [7]


def test_a_session_may_start_on_an_item_that_only_the_catalogue_has(project):
    users, items, _ = clicks()
    project.write(
        "sessions.txt",
        "".join(" ".join(f"i{item}" for item in items[users == user]) + "\n" for user in np.unique(users)),
    )
    sessions = {"path": "sessions.txt", "format": "lines"}
    project.run(edges={}, sessions=sessions, features=write_catalogue(project), models={"main": {"algorithm": "blend"}})
    model, unsold = graphmill.load(project.home, "main"), [f"i{item}" for item in range(SOLD, ITEMS)]
    lists = model.recommend([[item] for item in unsold], k=5, exclude_seen=True)
    assert suiting({item: [each for each, _ in found] for item, found in zip(unsold, lists, strict=True)}) > 0.9
    assert suiting({item: [each for each, _ in model.similar(item)] for item in unsold[:4]}) == 1
