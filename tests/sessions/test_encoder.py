"""The session encoder against the paper's equations, and the rules of a next-item list."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks
from graphmill.models.neural import session_encoder as encoding
from graphmill.models.neural.networks.srgnn import TorchEncoder
from graphmill.models.neural.session_encoder import Encoder, weight_shapes
from graphmill.models.neural.session_graphs import SessionGraphs, session_graphs
from graphmill.ranking.requests.node_table import NodeTable
from graphmill.ranking.requests.server import ListServer
from graphmill.ranking.scorers import Nodes
from graphmill.store.outputs import Status

DIM, WIDTH = 5, 6
SESSIONS = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=WIDTH), min_size=1, max_size=4)
ITEMS = np.random.default_rng(1).normal(size=(5, DIM)).astype(np.float32)


def weights_of(num_positions):
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, 0.5, shape).astype(np.float32)
        for name, shape in weight_shapes(DIM, num_positions).items()
    }


def by_the_paper(session, weights):
    """One session, with its adjacency as a matrix."""

    def linear(name, rows):
        return rows @ weights[name].T + weights[f"{name}_bias"]

    def sigmoid(values):
        return 1 / (1 + np.exp(-values))

    nodes = sorted(set(session))
    places, adjacency, states = [nodes.index(item) for item in session], np.zeros((len(nodes),) * 2), ITEMS[nodes]
    adjacency[places[:-1], places[1:]] = 1
    incoming, outgoing = (each / each.sum(1, keepdims=True).clip(1) for each in (adjacency.T, adjacency))
    messages = np.hstack([incoming @ linear("incoming", states), outgoing @ linear("outgoing", states)])
    new = linear("gate_input", messages + weights["message_bias"]).reshape(-1, 3, DIM)
    old = linear("gate_state", states).reshape(-1, 3, DIM)
    reset, update = sigmoid(new[:, 0] + old[:, 0]), sigmoid(new[:, 1] + old[:, 1])
    clicks = (update * states + (1 - update) * np.tanh(new[:, 2] + reset * old[:, 2]))[places]
    if "position" in weights:
        clicks += weights["position"][: len(session)][::-1]
    attention = sigmoid(linear("query", clicks[-1]) + linear("key", clicks)) @ weights["attention"]
    result = linear("output", np.concatenate([(attention * clicks).sum(0), clicks[-1]]))
    return result / np.linalg.norm(result) if "position" in weights else result


@settings(max_examples=40)
@given(SESSIONS, st.sampled_from([0, WIDTH]))
def test_numpy_and_torch_both_compute_the_papers_model(sessions, num_positions):
    weights = weights_of(num_positions)
    graphs = session_graphs(np.array([[-1] * (WIDTH - len(session)) + session for session in sessions]))
    expected = [by_the_paper(session, weights) for session in sessions]
    np.testing.assert_allclose(Encoder(weights).encode(ITEMS[graphs.items], graphs), expected, atol=1e-4)
    encoder = TorchEncoder({name: torch.from_numpy(each) for name, each in weights.items()})
    result = encoder.encode(torch.from_numpy(ITEMS[graphs.items]), SessionGraphs(*map(torch.from_numpy, graphs)))
    np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("every_prefix", "expected"),
    [(True, [[-1, 1, 2], [1, 2, 3], [2, 3, 4], [-1, 6, 6]]), (False, [[2, 3, 4], [-1, 6, 6]])],
)
def test_a_session_of_n_clicks_has_n_minus_one_examples(every_prefix, expected):
    clicks = Clicks.of(pa.chunked_array([[[0]], [[1, 2, 3, 4], [5], [6, 6]]])[1:])
    assert clicks.examples(2, every_prefix).tolist() == expected


@pytest.fixture
def recommend(monkeypatch):
    monkeypatch.setattr(encoding, "_CLICKS_AT_ONCE", 2)
    statuses = np.array([Status.trained, Status.trained, Status.inferred, Status.carried, Status.cold])
    weights, ids, items = weights_of(0), pa.array(list("abcde")), Nodes("item", np.arange(5), statuses, ITEMS)
    stored = SimpleNamespace(metric="dot", array_names=weights, array=weights.get, item_type="item")
    stored.parts, stored.all_nodes = lambda _: [(ids, items)], lambda _: items
    stored.published = SimpleNamespace(dim=ITEMS.shape[1], statuses={})
    table, settings = NodeTable(stored, "item"), TopK.model_validate({"from": "session", "to": "item"})
    server = ListServer(stored, encoding.EncodingScorer(stored, 3), settings, {}, lambda _: table)

    def lists(*sessions, k=10, exclude_seen=False):
        clicks = Clicks(table.find(list("".join(sessions))), np.cumsum([0, *map(len, sessions)]))
        found = server.lists(np.full(len(sessions), -1), clicks, k, exclude_seen)
        return found.as_table(pa.nulls(len(sessions)), ids.take(found.indices[found.filled])).drop("id").to_pylist()

    return lists


def test_a_list_ranks_the_trained_and_inferred_items_by_the_models_scores(recommend):
    scores = dict(zip("abc", ITEMS @ by_the_paper([3, 0, 1], weights_of(0)), strict=False))
    [found], [best] = recommend("cdab"), recommend("cdab", k=1)  # the model sees the last three clicks
    assert found["neighbors"] == sorted(scores, key=scores.get, reverse=True)
    assert found["scores"] == pytest.approx(sorted(scores.values(), reverse=True), abs=1e-4)
    assert best["neighbors"] == found["neighbors"][:1]


def test_unknown_and_cold_items_are_skipped_and_a_session_of_only_those_gets_nothing(recommend):
    mixed, nothing, empty, plain = recommend("a?eb?", "?e", "", "ab")
    assert mixed["neighbors"] == plain["neighbors"]
    assert mixed["scores"] == pytest.approx(plain["scores"], abs=1e-5)
    assert nothing == empty == {"neighbors": [], "scores": []}


def test_seen_items_are_left_out_on_request_however_long_ago(recommend):
    assert [each["neighbors"] for each in recommend("abbbb", "abc", exclude_seen=True)] == [["c"], []]
