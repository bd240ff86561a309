import json

import numpy as np
import pytest
from scipy import sparse

import graphmill
from graphmill.cli.selftest import synthetic
from graphmill.errors import InputError
from graphmill.models.spectral.linalg import ON_HOST, multiply, principal_axes, random_signs
from graphmill.store.parts import normalize

ALGORITHMS = pytest.mark.parametrize("algorithm", ["prone", "fastrp"])


@pytest.mark.parametrize("keep", [0, -2.5])
def test_the_product_is_scipys(keep):
    random = np.random.default_rng(0)
    matrix = sparse.random_array((70, 50), density=0.1, format="csr", dtype=np.float32, rng=random)
    right, out = random.random((50, 9), np.float32), random.random((70, 9), np.float32)
    expected = matrix @ right + keep * out
    np.testing.assert_allclose(multiply(matrix, right, out, keep), expected, atol=1e-5)


def test_the_principal_axes_are_the_svds():
    matrix = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32) * np.arange(1, 7, dtype=np.float32)
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(np.abs(principal_axes(ON_HOST, matrix, 0.5)), np.abs(left) * values**0.5, atol=1e-3)


def test_a_nodes_random_vector_follows_its_key():
    signs = random_signs(np.array([5, 9, 5], np.uint64), 200)
    assert (signs[2] == signs[0]).all()
    assert abs(signs[0] @ signs[1]) < 50


def planted(seed=0, kept=1.0):
    """The edges of a graph with communities, each once."""
    graph = synthetic.make_graph(1200, mixing=0.1)
    edges = np.stack([np.arange(1200).repeat(np.diff(graph.offsets)), graph.neighbors], 1)
    edges = edges[edges[:, 0] < edges[:, 1]]
    return graph, edges[np.random.default_rng(seed).random(len(edges)) < kept]


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def published(project):
    model = graphmill.load(project.home)
    return dict(zip(map(int, model.ids()), model.vectors(), strict=True))


@pytest.mark.slow
@ALGORITHMS
def test_arrows_count_both_ways_and_weights_outvote_noise(project, algorithm):
    graph, edges = planted()
    noise = np.random.default_rng(0).integers(1200, size=(8 * len(edges), 2))
    project.write("edges.csv", lines([*((*edge, 1e30) for edge in edges), *((*edge, 1e27) for edge in noise)]))
    link, qualities = {"path": "edges.csv", "weight": 2, "directed": True}, []
    for weighted in (True, False):
        project.run(edges={"link": link}, models={"main": {"algorithm": algorithm, "dim": 64, "weighted": weighted}})
        vectors = published(project)
        qualities.append(synthetic.quality(np.stack([vectors[node] for node in range(1200)]), graph))
    assert qualities[0] > 0.8 > 0.6 > qualities[1]


@pytest.mark.slow
@ALGORITHMS
@pytest.mark.parametrize("evaluate", [{}, {"holdout": "link"}], ids=["plain", "refit"])
def test_the_vectors_stay_in_one_space_and_a_node_that_has_left_is_carried(project, algorithm, evaluate):
    days = []
    for day, extra in ((1, [(5000, 0)]), (2, [(6000, 1)])):
        project.write(f"2026-03-0{day}.csv", lines([*planted(day, 0.95)[1], *extra]))
        models = {"main": {"algorithm": algorithm, "dim": 16}}
        project.run(date=f"2026-03-0{day}", edges={"link": {"path": "{date}.csv"}}, models=models, evaluate=evaluate)
        days.append(published(project))
    both = [node for node in range(1200) if all(node in each for each in days)]
    cosines = np.vecdot(*(normalize(np.stack([each[node] for node in both])) for each in days))
    drift = json.loads((project.live / "main/metrics.json").read_text())["drift"]["node"]["median_cosine"]
    assert 0.85 < np.median(cosines) == pytest.approx(drift, abs=0.02)
    assert (days[1][5000] == days[0][5000]).all()
    assert days[1][6000].any()


@pytest.mark.slow
def test_a_node_with_features_alone_lands_among_its_like(project):
    project.write("edges.csv", lines((a, b) for a in range(20) for b in range(a) if a % 2 == b % 2))
    project.write("features.csv", "id,colour\n" + lines((node, ["red", "blue"][node % 2]) for node in range(22)))
    features = {"node": {"path": "features.csv", "id": "id", "slots": ["colour"]}}
    project.run(models={"main": {"algorithm": "fastrp", "dim": 16}}, features=features)
    vectors = published(project)
    assert vectors[21] @ vectors[1] > 0.7 > vectors[21] @ vectors[0]


@pytest.mark.slow
def test_a_network_can_start_from_one(project):
    project.write("edges.csv", lines(planted()[1]))
    frozen = {"algorithm": "lightgcn", "dim": 16, "epochs": 1, "learning_rate": 1e-9, "init_from": "quick"}
    project.run(models={"main": frozen, "quick": {"algorithm": "prone", "dim": 16}})
    ours, start = (graphmill.load(project.home, name).vectors() for name in ("main", "quick"))
    assert np.median(np.vecdot(normalize(ours), start)) > 0.8


def test_steps_without_any_weight_are_refused(project):
    with pytest.raises(InputError, match="no step has a weight above 0"):
        project.configure(models={"main": {"algorithm": "fastrp", "step_weights": [0, 0]}}).start()
