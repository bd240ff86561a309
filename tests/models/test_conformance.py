"""What every registered algorithm must do, through the real stages."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.config import registry
from graphmill.errors import InputError
from graphmill.store.records import read_file
from project import Project

pytestmark = pytest.mark.slow

# Beyond the defaults: what an algorithm requires, and what keeps it quick.
SETTINGS = {
    **{name: {"dim": 16} for name in ("deepwalk", "node2vec", "lightgcn", "srgnn", "complex", "distmult", "transe")},
    **{name: {"dim": 16, "epochs": 8} for name in ("graphsage", "gat", "gin", "gatne")},
    "metapath2vec": {"dim": 16, "metapaths": ["user -> item -> user", "item -> user -> item"]},
    "prone": {"dim": 8},
    "line": {"dim": 16, "order": 1, "epochs": 200},
}
NUM_USERS, NUM_ITEMS, NUM_COMMUNITIES, K = 160, 80, 4, 5


def planted_log():
    """Each user clicks ten items, nine in ten of them in their own community. An ID's remainder is its community."""
    random, lines = np.random.default_rng(0), ["user,item"]
    for user in range(NUM_USERS):
        communities = np.where(random.random(10) < 0.9, user, random.integers(NUM_COMMUNITIES, size=10))
        items = random.integers(NUM_ITEMS // NUM_COMMUNITIES, size=10) * NUM_COMMUNITIES + communities % NUM_COMMUNITIES
        lines += [f"u{user},i{item}" for item in items]
    return "\n".join(lines)


def make_project(folder, spark, log, **settings):
    """Edges and sessions are the same clicks, and one item has none. All algorithms share the graph."""
    project = Project(folder, spark)
    project.write("clicks.csv", log)
    project.write("items.csv", "id\nunclicked\n")
    return project.configure(
        edges={"click": {"path": "clicks.csv", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}},
        sessions={"path": "clicks.csv", "session": "user", "item": "item", "min_item_count": 1},
        nodes={"item": {"path": "items.csv", "id": "id"}},
        train={"deterministic": True},
        export={"shards": 1},
        **settings,
    )


def models_for(algorithm):
    settings = {"algorithm": algorithm, **SETTINGS.get(algorithm, {})}
    by_session = registry.parse(settings).inputs().data == "sessions"
    own = {"from": "session", "exclude": "sessions"} if by_session else {"from": "user", "exclude": "click"}
    lists = {"own": {**own, "to": "item", "k": K}, "similar": {"from": "item", "to": "item", "k": K}}
    return {"main": settings | {"topk": {name: each | {"fallback": False} for name, each in lists.items()}}}


def lists_in(folder, name):
    return {row["id"]: row for row in pq.read_table(folder / f"main/topk/{name}").to_pylist()}


def learnt(run):
    """The bytes of every table and array."""
    stage = run.train("main")
    arrays = {each.table: each.rows for each in stage.output.tables.partitions} | stage.output.weights
    return {name: [read_file(stage.folder, part) for part in each.parts] for name, each in arrays.items()}


@pytest.fixture(scope="module")
def planted(tmp_path_factory, spark):
    evaluate = {"holdout": "click", "accept": "low_coverage"}  # `popular` follows another algorithm
    return make_project(tmp_path_factory.mktemp("planted"), spark, planted_log(), evaluate=evaluate)


@pytest.fixture(scope="module", params=registry.names())
def published(request, planted):
    """The version's folder, and what each of two fits learnt."""
    first = planted.run("train", models=models_for(request.param))
    fits = [learnt(first)]
    first.train("main").discard()
    fits.append(learnt(planted.run()))
    assert "train main" in planted.worked
    return planted.live, fits


def test_the_lists_find_the_planted_communities(published):
    lists = lists_in(published[0], "own")
    same = [int(item[1:]) % 4 == int(user[1:]) % 4 for user, row in lists.items() for item in row["neighbors"]]
    assert len(same) == NUM_USERS * K
    is_personal = registry.load(graphmill.load(published[0])._stored.published.algorithm).is_personal
    assert (np.mean(same) > 0.6) == is_personal  # by chance, less than a quarter
    assert all(row["scores"] == sorted(row["scores"], reverse=True) for row in lists.values())


def test_the_lists_leave_out_what_was_clicked_and_what_is_cold(published):
    clicked = {tuple(line.split(",")) for line in planted_log().splitlines()}
    listed = {(user, item) for user, row in lists_in(published[0], "own").items() for item in row["neighbors"]}
    assert not listed & clicked
    similar = lists_in(published[0], "similar")
    assert len(similar) == NUM_ITEMS
    assert all({item, "unclicked"}.isdisjoint(row["neighbors"]) for item, row in similar.items())


def test_a_second_fit_with_the_same_seed_learns_the_same(published):
    first, second = published[1]
    assert first
    assert first == second


def test_the_published_model_is_read_back_and_scores_as_its_lists_did(published):
    model = graphmill.load(published[0], "main")
    assert sorted(model.ids("item")) == sorted([*(f"i{item}" for item in range(NUM_ITEMS)), "unclicked"])
    assert model.similar("unclicked", "item") == []
    assert len(model.similar("i0", "item", K)) == K
    expected, stored = lists_in(published[0], "similar")["i0"], model._stored
    query, targets = (stored.look_up("item", pa.array(ids)) for ids in (["i0"], expected["neighbors"]))
    scores = stored.scorer.score(query, targets)
    assert (scores.toarray() if hasattr(scores, "toarray") else scores)[0] == pytest.approx(expected["scores"], 1e-4)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, spark):
    """One edge, and the one session of two clicks that a session model needs."""
    return make_project(tmp_path_factory.mktemp("tiny"), spark, "user,item\nu0,i0\nu0,i0\n")


@pytest.mark.parametrize("algorithm", registry.names())
def test_one_edge_is_enough(tiny, algorithm):
    tiny.run(models=models_for(algorithm))
    assert [row["neighbors"] for name in ("own", "similar") for row in lists_in(tiny.live, name).values()] == [[], []]


@pytest.mark.parametrize("algorithm", registry.names())
def test_empty_input_is_refused_and_nothing_is_published(tmp_path, spark, algorithm):
    project = make_project(tmp_path, spark, "user,item\n")
    with pytest.raises(InputError, match=r"no rows|empty"):
        project.run(models=models_for(algorithm))
    assert project.live is None
