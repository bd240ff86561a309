"""A GPU gives the CPU's lists. Small whole numbers make every sum exact, and many scores equal."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from scipy import sparse

from brute_force import plain_rules
from graphmill.cli.selftest import suite, synthetic
from graphmill.config.topk import TopK
from graphmill.config.train import Train
from graphmill.evaluate.ranking import count_wins
from graphmill.models.recommenders.scorers import LinearScorer
from graphmill.models.spectral.methods import fast_random_projection, prone
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.topk import Queries, search_exactly
from graphmill.runtime.gpu import choice, device
from in_memory import stored_model

USERS, ITEMS = 70, 200


def whole_numbers(random, *shape):
    return random.integers(-2, 3, shape).astype(np.float32)


def nodes(random, kind, count):
    return Nodes(kind, np.arange(count), Nodes.plain(kind, np.arange(count)).statuses, whole_numbers(random, count, 4))


def linear_scorer(random, names):
    def thin(*shape):
        return sparse.csr_array(whole_numbers(random, *shape) * (random.random(shape) < 0.02))

    made = {
        "dense": whole_numbers(random, ITEMS, 3 if "dense_out" in names else ITEMS),
        "dense_out": whole_numbers(random, ITEMS, 3),
        "similar": thin(ITEMS, ITEMS),
        "history": thin(USERS, ITEMS),
        "support": random.choice(np.float32([0.25, 0.5, 1]), ITEMS),
    }
    arrays = {f"0-{name}": made[name] for name in [*names, "history"]}
    arrays |= {"task-user-item": np.array([0, 1]), "task-item-item": np.array([0, 0])}
    return LinearScorer(stored_model(arrays))


@pytest.mark.parametrize("k", [1, 7, 500])
def test_a_lower_index_wins_a_tie_on_both_devices(gpu, k):
    random = np.random.default_rng(k)
    users, items = nodes(random, "user", USERS), nodes(random, "item", ITEMS)
    search = VectorScorer("dot"), Queries(users, np.empty(0, np.int64)), [items[:90], items[90:]], k
    expected = np.argsort(-users.vectors @ items.vectors.T, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(search_exactly(*search).indices[:, :ITEMS], expected)
    with gpu.allowed():
        np.testing.assert_array_equal(search_exactly(*search).indices[:, :ITEMS], expected)


@pytest.mark.parametrize("owners", ["user", "item"])
@pytest.mark.parametrize(
    "arrays", [None, ["dense"], ["dense", "dense_out", "similar", "support"], ["similar"]], ids=str
)
def test_lists_under_rules_are_the_cpus(gpu, monkeypatch, arrays, owners):
    monkeypatch.setattr("graphmill.ranking.lists.search.SMALL_GROUP", 0)  # whose few pairs stay on the CPU
    random = np.random.default_rng(0)
    users, items = nodes(random, owners, USERS), nodes(random, "item", ITEMS)
    rules = plain_rules(
        allowed=random.random(ITEMS) < 0.9,
        caps=[(random.geometric(0.7, ITEMS), 1)],
        groups=(random.integers(2, size=USERS), random.integers(2, size=ITEMS)),
    )
    scorer = linear_scorer(random, arrays) if arrays else VectorScorer("dot")
    maker = ListMaker(TopK(k=3), rules, Source(scorer, lambda: [items[:90], items[90:]]), random.random(ITEMS))
    rows, columns = np.nonzero(random.random((USERS, ITEMS)) < 0.2)
    expected, own = maker.rank(queries := Queries(users, rows << 32 | columns))
    with gpu.allowed(expect_use=arrays != ["similar"]):
        found, its_own = maker.rank(queries)
    assert own.any()
    np.testing.assert_equal((found.indices, found.scores, its_own), (expected.indices, expected.scores, own))


def test_a_scorer_that_changes_the_scores_keeps_them(gpu):
    class Reversed(VectorScorer):
        def score(self, queries, targets):
            return -super().score(queries, targets)

    items = nodes(np.random.default_rng(0), "item", ITEMS)
    with gpu.allowed(expect_use=False):
        found = search_exactly(Reversed("dot"), Queries(items, np.empty(0, np.int64)), [items], 1)
    assert found.scores[:, 0].tolist() == (-items.vectors @ items.vectors.T).max(1).tolist()


def test_a_full_card_leaves_the_work_to_the_cpu(gpu, monkeypatch):
    monkeypatch.setattr(device.Gpu, "has_room", lambda *_: False)
    random = np.random.default_rng(0)
    items = nodes(random, "item", ITEMS)
    with gpu.allowed(expect_use=False):
        for scorer in (VectorScorer("dot"), linear_scorer(random, ["dense"])):
            assert search_exactly(scorer, Queries(items, np.empty(0, np.int64)), [items], 1).filled.all()


@pytest.mark.parametrize("settings", [{"device": "cpu"}, {"deterministic": True}])
def test_the_config_can_keep_the_gpu_out(gpu, settings):
    assert choice.gpu_for(10**12) is None
    with choice.allowing_gpu(Train(**settings)):
        assert choice.gpu_for(10**12) is None
    with choice.allowing_gpu(Train()):
        assert choice.gpu_for(10**12)


@pytest.mark.parametrize(("method", "setting"), [(prone, 3), (fast_random_projection, [0, 1, 2])])
def test_spectral_vectors_have_the_cpus_cosines(gpu, method, setting):
    graph = synthetic.make_graph(600, mixing=0.1)
    matrix = sparse.csr_array((np.ones(len(graph.neighbors), np.float32), graph.neighbors, graph.offsets))
    matrix.resize(603, 603)  # and some nodes have no edge
    expected = method(matrix, keys := np.arange(603, dtype=np.uint64), 32, setting)
    with gpu.allowed():
        found = method(matrix, keys, 32, setting)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=2e-3)


@pytest.mark.parametrize("test", [suite._search, suite._spectral])
def test_selftest_passes_a_sound_card_and_fails_one_that_miscounts(gpu, monkeypatch, test):
    monkeypatch.setattr(device, "BLOCK_SCORES", 1 << 22)
    monkeypatch.setattr(suite, "MIN_VALUES", 250_000)
    assert suite._beside_training("name", test, "cuda:0", {}).passed
    put = device.Gpu.put
    monkeypatch.setattr(device.Gpu, "put", lambda self, array: put(self, array[::-1] if array.ndim > 1 else array))
    assert "train.device: cpu" in suite._beside_training("name", test, "cuda:0", {}).problem


def test_a_step_that_the_card_fails_is_done_again_on_the_cpu(gpu, caplog):
    devices = []

    def work():
        choice.gpu_for(1)
        devices.append(choice.device_used())
        if devices[-1] == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")

    choice.with_gpu_if_able(Train(), work)
    assert devices == ["cuda", "cpu"]
    assert "CUDA out of memory" in caplog.text
    with pytest.raises(RuntimeError, match="its own"):
        choice.with_gpu_if_able(Train(), Mock(side_effect=[RuntimeError("its own"), None]))


def test_a_tie_survives_the_cards_rounding(gpu):
    own = np.float32([[0.7], [np.finfo(np.float32).min]])
    scores = np.float32(
        [[np.nextafter(own[0, 0], 1), np.nextafter(own[0, 0], 1), 0.71, 0.69], [own[1, 0], -np.inf, 0, 0]]
    )
    with choice.allowing_gpu(Train()):
        card = choice.gpu_for(1)
        assert count_wins(card.put(scores), own, card).tolist() == [2, 2.5]


def test_an_exclusive_card_is_left_to_the_training(monkeypatch):
    def answer(pointer, value):
        pointer.contents.value = value
        return 0

    driver = SimpleNamespace(
        cuInit=lambda _: 0,
        cuDeviceGetCount=lambda count: answer(count, 3),
        cuDeviceGetAttribute=lambda mode, _, card: answer(mode, 3 * (card == 1)),
    )
    monkeypatch.setattr(choice.ctypes, "CDLL", lambda _: driver)
    assert choice.shared_cards() == [0, 2]
