"""Walks from the real Spark stages, against transition probabilities worked out here from the edge lists."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from scipy.stats import chi2

from graphmill.errors import InputError
from project import Project, walk_rows, walks_of

pytestmark = pytest.mark.slow

FRIENDS = [
    ("a", "b", 1),
    ("a", "c", 5),
    ("b", "c", 2),
    ("c", "d", 0.5),
    ("d", "e", 3),
    ("b", "e", 1),
    ("e", "e", 2),
    ("d", "f", 1),
]
FOLLOWS = [("a", "b", 2), ("a", "e", 1), ("d", "a", 4)]
LIKES = [("a", "X", 1), ("a", "Y", 3), ("b", "X", 2), ("f", "Y", 1)]
MANY = {"walks_per_node": 3000, "walk_length": 12}
BIASES = [(0.25, 4), (4, 0.25), (0.01, 1), (1000, 1000)]
MODELS = {
    "weighted": {"algorithm": "deepwalk", **MANY},
    "uniform": {"algorithm": "deepwalk", "weighted": False, **MANY},
    "wider": {"algorithm": "deepwalk", "dim": 256, "window": 2, **MANY},
    "metapath": {
        "algorithm": "metapath2vec",
        "metapaths": ["node -> item -> node", "node <-follows- node -friends-> node"],
        **MANY,
    },
    "line": {"algorithm": "line", "epochs": 2000},
    "line_uniform": {"algorithm": "line", "weighted": False},
    **{
        f"biased{number}": {"algorithm": "node2vec", "p": p, "q": q, "weighted": number != 2, **MANY}
        for number, (p, q) in enumerate(BIASES)
    },
}


def adjacency(*edge_lists, weighted=True):
    weights = defaultdict(Counter)
    for src, dst, weight in (edge for edges in edge_lists for edge in edges):
        weights[src][dst] = weights[src][dst] + weight if weighted else 1
    return weights


def reverse(edges):
    return [(dst, src, weight) for src, dst, weight in edges if src != dst]


EVERYTHING = (FRIENDS, reverse(FRIENDS), FOLLOWS, LIKES, reverse(LIKES))


def assert_frequencies(observed, weights_of):
    """`observed` counts (state, outcome). One chi-squared test over all states."""
    by_state = defaultdict(Counter)
    for (state, outcome), count in observed.items():
        by_state[state][outcome] = count
    statistic = freedom = 0
    for state, counts in by_state.items():
        weights = weights_of(state)
        assert counts.keys() <= weights.keys(), f"an impossible step from {state}"
        scale = counts.total() / sum(weights.values())
        statistic += sum((counts[each] - weight * scale) ** 2 / (weight * scale) for each, weight in weights.items())
        freedom += len(weights) - 1
    assert freedom > 2
    assert chi2.sf(statistic, freedom) > 1e-4


@pytest.fixture(scope="module")
def run(tmp_path_factory, real_spark):
    project = Project(tmp_path_factory.mktemp("walks"), real_spark)
    edges = {}
    for name, rows, settings in (
        ("friends", FRIENDS, {}),
        ("follows", FOLLOWS, {"directed": True}),
        ("likes", LIKES, {"dst_type": "item"}),
    ):
        project.write(name, "".join(f"{src},{dst},{weight}\n" for src, dst, weight in rows))
        edges[name] = {"path": name, "weight": 2, "header": False, **settings}
    return project.run("walks", edges=edges, models=MODELS)


@pytest.mark.parametrize("model", ["weighted", "uniform"])
def test_first_order_steps(run, model):
    walks = walks_of(run, model)
    assert Counter(walk[0] for walk in walks) == dict.fromkeys("abcdefXY", 3000)
    assert len({walk[0] for walk in walks[:100]}) == 8, "the stored order is not shuffled"
    steps = Counter(step for walk in walks for step in pairwise(walk))
    assert_frequencies(steps, adjacency(*EVERYTHING, weighted=model == "weighted").get)


@pytest.mark.parametrize("number", range(len(BIASES)))
def test_node2vec_steps(run, number):
    (p, q), weights = BIASES[number], adjacency(*EVERYTHING, weighted=number != 2)

    def exact(state):
        previous, here = state
        return {
            node: weight / (p if node == previous else 1 if node in weights[previous] else q)
            for node, weight in weights[here].items()
        }

    walks = walks_of(run, f"biased{number}")
    assert_frequencies(Counter(walk[:2] for walk in walks), weights.get)
    assert_frequencies(Counter((walk[at - 2 : at], walk[at]) for walk in walks for at in range(2, len(walk))), exact)


def test_metapath_steps_and_dead_ends(run):
    walks = walks_of(run, "metapath")
    assert Counter(walk[0] for walk in walks) == dict.fromkeys("abcdef", 6000)
    paths = {
        True: [adjacency(LIKES), adjacency(reverse(LIKES))],
        False: [adjacency(reverse(FOLLOWS)), adjacency(FRIENDS, reverse(FRIENDS))],
    }
    steps = Counter(
        ((walk[1].isupper(), at % 2, src), dst) for walk in walks for at, (src, dst) in enumerate(pairwise(walk))
    )
    assert_frequencies(steps, lambda state: paths[state[0]][state[1]][state[2]])
    # The first, a middle and the last row of the type each lack one of the relations.
    assert Counter(walk[0] for walk in walks if len(walk) == 1) == {"c": 6000, "d": 6000, "e": 3000, "f": 3000}
    for walk in (walk for walk in walks if 1 < len(walk) < 12):
        assert not paths[walk[1].isupper()][(len(walk) - 1) % 2][walk[-1]]
    assert run.walks("metapath").output.short == sum(len(walk) < 12 for walk in walks)


def test_line_samples_edges_by_weight_or_each_once(run):
    weights = {(src, dst): weight for src, others in adjacency(*EVERYTHING).items() for dst, weight in others.items()}
    assert_frequencies(Counter((None, edge) for edge in walks_of(run, "line")), lambda _: weights)
    assert run.walks("line").output.per_epoch == len(weights)
    assert sorted(walks_of(run, "line_uniform")) == sorted(weights)


def test_models_with_equal_walk_settings_share_their_walks(run):
    assert run.walks("wider").folder == run.walks("weighted").folder != run.walks("uniform").folder


def test_a_dead_end_ends_the_walk(project, caplog):
    caplog.set_level("INFO", "graphmill")
    project.write("edges.csv", "src,dst\na,b\nx,y\ny,x\n")
    models = {"main": {"algorithm": "deepwalk", "walks_per_node": 1, "walk_length": 4}}
    run = project.run("walks", edges={"link": {"path": "edges.csv", "directed": True}}, models=models)
    assert sorted(map("".join, walks_of(run))) == ["ab", "b", "xyxy", "yxyx"]
    assert '50.0% of the walks of model "main" met a dead end' in caplog.text


def test_a_star_needs_no_table_for_each_edge(project):
    leaves = 100_000
    project.write("edges.csv", "".join(f"0,{leaf}\n" for leaf in range(1, leaves + 1)))
    model = {"algorithm": "node2vec", "p": 0.25, "q": 4, "walks_per_node": 1, "walk_length": 12}
    walks = walk_rows(project.run("walks", models={"main": model}))
    from_leaves = walks[walks[:, 0] != 0]
    assert (from_leaves[:, 1::2] == 0).all()
    returns = (from_leaves[:, 2::2] == from_leaves[:, :-2:2]).sum()
    expected = 5 * leaves * 4 / (4 + (leaves - 1) / 4)
    assert abs(returns - expected) < 4 * expected**0.5


def test_a_metapath_without_pairs_is_an_error():
    from graphmill.store.outputs import StoredArray
    from graphmill.walks.generate import _require_pairs, _Written
    from graphmill.walks.routes import Route

    written = _Written(walks=StoredArray(dtype="<i4", row_shape=(2,), parts=[]), moved=[3, 0], short=0)
    with pytest.raises(InputError, match='no walk along metapath "b" takes a step'):
        _require_pairs("main", [Route(f'metapath "{name}"', 0, 1, ()) for name in "ab"], [written])
