"""Relations with a column of edge types, and the models that learn a vector for each."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill.backtest.subjects import candidates
from graphmill.cli.selftest import synthetic
from graphmill.config.edges import MAX_EDGE_TYPES
from graphmill.config.loader import load_config
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.evaluate.facts import as_facts
from graphmill.evaluate.holdout import held_out_edges
from graphmill.store.location import Location
from graphmill.store.parts import read_array
from graphmill.train.run_job import make_job
from graphmill.train.settings.placement import GraphSize
from neural.jobs import vectors_of
from project import Project
from shortcuts import train_here
from simulated_card.host import simulated_cards

PEOPLE, CITIES = 160, 4
UNSAID = range(0, PEOPLE, 9)  # whose birthplace is missing
FACT = {"path": "facts.csv", "src": "head", "dst": "tail", "edge_type": "kind", "directed": True}
BORN = {"edge_type": "born_in", "k": 3, "exclude": "fact"}
SMALL = {"dim": 16, "epochs": 60, "negatives": 64}


def facts():
    """People know those who were born where they were, and work for its firm. They also like their birthplace."""
    random, found = np.random.default_rng(0), set()
    for person in range(PEOPLE):
        home = f"c{person % CITIES}"
        found |= {(f"p{person}", "works_in", f"f{person % CITIES}"), (f"p{person}", "likes", home)}
        found |= set() if person in UNSAID else {(f"p{person}", "born_in", home)}
        others = (person + CITIES * random.integers(1, PEOPLE // CITIES, 4)) % PEOPLE
        found |= {(f"p{person}", "knows", f"p{other}") for other in others}
    return sorted(found)


def as_csv(rows):
    return "head,kind,tail\n" + "".join(f"{','.join(row)}\n" for row in rows)


def with_facts(project, model=None, rows=None, **settings):
    project.write("facts.csv", as_csv(rows or facts()))
    return project.configure(
        edges={"fact": FACT}, models={"main": model or {"algorithm": "complex", **SMALL}}, **settings
    )


def edge_types_in(version):
    return {row["name"]: row for row in pq.read_table(version / "main/edge_types.parquet").to_pylist()}


@pytest.fixture(scope="module", params=["complex", "distmult", "transe"])
def published(request, tmp_path_factory, spark):
    lists = {"born": BORN, "indexed": BORN | {"method": "faiss"}, "work": {"edge_type": "works_in", "k": 1}}
    model = {"algorithm": request.param, **SMALL, "topk": lists}
    project = Project(tmp_path_factory.mktemp(request.param), spark)
    run = with_facts(project, model, evaluate={"holdout": "fact", "fraction": 0.1}, graph={"shards": 3}).run()
    return project, run


def test_each_type_has_its_own_answer_though_another_type_joins_the_pair_already(published):
    model = graphmill.load(published[0].home)
    for name in ("born", "indexed"):
        assert [model.get_list(f"p{each}", name)[0][0] for each in UNSAID] == [f"c{each % CITIES}" for each in UNSAID]
    at_work = [model.get_list(f"p{each}", "work")[0][0] == f"f{each % CITIES}" for each in range(PEOPLE)]
    assert np.mean(at_work) > 0.95


def test_a_list_leaves_out_the_known_edges_of_its_type(published):
    model = graphmill.load(published[0].home)
    for head, _, tail in (each for each in facts() if each[1] == "born_in"):
        assert tail not in dict(model.get_list(head, "born"))


def test_the_published_vectors_give_the_lists_scores_by_the_documented_formula(published):
    project, run = published
    model, forward = graphmill.load(project.home), np.array(edge_types_in(project.live)["born_in"]["forward"])
    [(city, score), *_] = model.get_list("p0", "born")
    head, tail = model.vectors(ids=["p0", city])
    h, r, t = (each[:8] + 1j * each[8:] for each in (head, forward, tail))
    scores = {
        "complex": (h * r * t.conj()).sum().real,
        "distmult": head * forward @ tail,
        "transe": (head + forward) @ tail,
    }
    assert score == pytest.approx(scores[run.config.models["main"].algorithm], abs=1e-4)


def test_the_reader_answers_as_the_list_does_and_keeps_similar_for_likeness(published):
    model = graphmill.load(published[0].home)
    [answer] = model.recommend([[]], users=["p1"], name="born")
    assert dict(answer) == pytest.approx(dict(model.get_list("p1", "born")), abs=1e-4)
    assert model.recommend([[]], users=["p1"], name="born", rules=False)[0][0][0] == "c1"
    assert all(other[0] == "p" and int(other[1:]) % CITIES == 1 for other, _ in model.similar("p1", k=5))
    with pytest.raises(InputError, match="Name one of"):
        model.recommend([[]], users=["p1"], rules=False)
    with pytest.raises(InputError, match="cannot score a history"):
        model.recommend([["c1"]], name="born")


def test_the_gate_has_the_filtered_ranks_of_a_plain_count(published):
    run, true = published[1], set(facts())
    stage, dataset, settings = run.train("main"), Dataset.of(run), run.config.models["main"]
    ids = dataset.ids("node", np.arange(dataset.counts["node"])).to_pylist()
    vectors, edges = (
        vectors_of(make_job(run, "main"), stage.output),
        read_array(stage.folder, stage.output.weights["edge_types"]),
    )
    cases, _ = as_facts(run, held_out_edges(run, run.config.holdout.way_of_links(settings), None, with_hubs=True))
    ranks = []
    for head, kind, tail in zip(cases.src_ids.to_pylist(), cases.edge_types, cases.dst_ids.to_pylist(), strict=True):
        assert (head, kind, tail) in true
        for way, (asking, answer) in enumerate([(head, tail), (tail, head)]):
            edge = edges[[2 * stage.output.edge_types.names.index(kind) + way]]
            scores = dict(
                zip(ids, vectors @ settings.query(vectors[[ids.index(asking)]], edge, np.hstack)[0], strict=True)
            )
            rivals = (each for each in ids if each != asking and (asking, kind, each)[:: 1 - 2 * way] not in true)
            ranks.append(1 + sum(scores[each] > scores[answer] for each in rivals))
    found = run.evaluate("main").output.metrics["links"]
    assert found["cases"] == len(ranks) / 2 > 80
    assert found["model"]["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), abs=2e-3)
    assert found["model"]["hits_at_10"] == pytest.approx(np.mean(np.array(ranks) <= 10), abs=6e-3)
    assert found["model"]["mrr"] > 1.5 * found["popularity"]["mrr"]
    assert "Hits@10" in (published[0].live / "report.html").read_text()


def test_each_type_is_counted_and_other_models_see_one_relation(project):
    rows = [("a", "x", "b"), ("a", "x", "b"), ("a", "y", "b"), ("b", "y", "c"), ("c", "z", "gone")]
    project.write("count.txt.j2", "{{ edges.fact.num_edge_types }} {{ edges.fact.edge_types.y.count }}")
    project.write("gone.csv", "id\ngone\n")
    model = {"algorithm": "item_knn", "topk": {"near": {"exclude": "fact"}}}
    with_facts(
        project,
        model,
        rows,
        propagate=[{"template": "count.txt.j2"}],
        delete={"node": {"path": "gone.csv", "id": "id"}},
    ).run()
    stats = json.loads((project.live / "stats.json").read_text())["edges"]["fact"]
    assert stats == {"count": 2, "num_edge_types": 2, "edge_types": {"x": {"count": 1}, "y": {"count": 2}}}
    assert (project.live / "configs/count.txt").read_text() == "2 2"


@pytest.mark.slow
def test_spark_counts_the_types_of_a_query_beside_a_relation_with_events(project, on_spark):
    project.write("clicks.csv", "a,b,did\n1,2,view\n2,3,buy\n")
    edges = {
        "fact": {"sql": "SELECT id a, id + 1 b, id % 3 kind FROM range(9)", "edge_type": "kind", "directed": True},
        "click": {"path": "clicks.csv", "event": "did", "event_weights": {"view": 1, "buy": 2}},
    }
    run = project.run(edges=edges, models={"main": {"algorithm": "distmult", "dim": 4, "max_steps": 2}})
    assert run.graph.stats["edges"]["fact"]["edge_types"] == {name: {"count": 3} for name in "012"}
    assert list(edge_types_in(project.live)) == ["0", "1", "2", "click"]


def test_a_list_between_two_node_types_may_go_against_the_arrow(project):
    project.write("facts.csv", as_csv(each for each in facts() if each[1] != "knows"))
    natives = {"from": "city", "to": "person", "edge_type": "born_in", "exclude": "fact", "k": 4}
    model = {"algorithm": "complex", **SMALL, "epochs": 200, "topk": {"natives": natives}}
    project.run(edges={"fact": FACT | {"src_type": "person", "dst_type": "city"}}, models={"main": model})
    listed = {int(each[1:]) for each, _ in graphmill.load(project.home).get_list("c1", "natives")}
    assert listed <= {each for each in UNSAID if each % CITIES == 1}
    assert len(listed) == 4


def test_the_gate_asks_both_ways_though_the_only_list_goes_against_the_arrow(project):
    project.write(
        "buys.csv", "".join(f"u{user},i{(user + 4 * turn) % 40}\n" for user in range(80) for turn in range(4))
    )
    model = {"algorithm": "distmult", "dim": 8, "epochs": 5, "topk": {"buyers": {"from": "item", "to": "user"}}}
    edges = {"buy": {"path": "buys.csv", "src_type": "user", "dst_type": "item"}}
    run = project.run("evaluate", edges=edges, models={"main": model}, evaluate={"holdout": True})
    assert run.evaluate("main").output.metrics["links"]["cases"] == 16


def test_only_a_list_for_a_whole_relation_is_scored_on_a_log(project):
    lists = {"born": BORN, "friends": {"edge_type": "friend"}}
    edges = {"fact": FACT, "friend": {"path": "friends.csv"}}
    project.configure(edges=edges, models={"main": {"algorithm": "complex", "topk": lists}})
    found, reasons = candidates(load_config(project.config_file), None)
    assert ([(each.name, each.relation) for each in found], list(reasons)) == ([("friends", "friend")], ["main.born"])


def test_a_warm_start_finds_each_type_by_its_name(project):
    model = {"algorithm": "complex", **SMALL, "epochs": 30, "warm_start": True}
    project.write("2026-03-04.csv", as_csv(facts()))
    project.write("2026-03-05.csv", as_csv([*facts(), ("p1", "admires", "p5"), ("new", "knows", "p1")]))
    project.configure(edges={"fact": FACT | {"path": "{date}.csv"}}, models={"main": model}).run(date="2026-03-04")
    before = edge_types_in(project.live)
    with simulated_cards():
        run = project.run(train={"device": "cuda"}, evaluate={"holdout": False})
    after, metrics = edge_types_in(project.live), run.final.train("main").output.metrics
    assert set(after) == {"admires", *before}
    assert (
        min(
            np.corrcoef(before[name][way], after[name][way])[0, 1] for name in before for way in ("forward", "backward")
        )
        > 0.9
    )
    assert (metrics["device"], metrics["parent"]) == ("cuda", "2026-03-04.1")
    assert metrics["drift"]["node"]["median_cosine"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "partitions"), [("complex", 2), ("transe", 1)])
def test_two_cards_learn_what_one_cpu_does(project, tmp_path, tamper, no_forks, algorithm, partitions):
    alone = make_job(with_facts(project, {"algorithm": algorithm, **SMALL, "epochs": 3}).run("dataset"), "main")
    expected = vectors_of(alone, train_here(alone, tmp_path))
    tamper(SIMULATED_CARDS="1")
    memory_gb = 0.6 * alone.model.table_bytes(GraphSize(alone.num_nodes)) / 1e9 if partitions > 1 else None
    job = synthetic.retarget(
        alone, tmp_path / "two", {"device": "cuda", "processes": 2, "memory_gb": memory_gb, "max_restarts": 0}
    )
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "ranks", "partitions")] == ["cuda", 2, partitions]
    np.testing.assert_allclose(vectors_of(job, trained), expected, atol=2e-3)


def test_a_resumed_training_ends_where_an_unbroken_one_does(project, tmp_path):
    model = {"algorithm": "complex", **SMALL, "epochs": 2}
    job = make_job(with_facts(project, model, train={"checkpoint_seconds": 0}).run("dataset"), "main")
    results = []
    for resumes in range(2):
        trained = train_here(job, tmp_path)
        assert trained.metrics["resumes"] == resumes
        results.append((vectors_of(job, trained), read_array(Location(job.stage_url), trained.weights["edge_types"])))
    for first, second in zip(*results, strict=True):
        np.testing.assert_array_equal(first, second)


def test_features_place_a_node_that_has_no_edge(project):
    project.write("accents.csv", "".join(f"p{each},a{each % CITIES}\n" for each in range(PEOPLE + 2)))
    model = {"algorithm": "complex", **SMALL, "topk": {"born": BORN}}
    with_facts(project, model, features={"node": {"path": "accents.csv", "slots": 1}}).run()
    assert graphmill.load(project.home).get_list(f"p{PEOPLE + 1}", "born")[0][0] == "c1"


def test_embed_learns_the_types_as_arrows(tmp_path):
    graphmill.embed(
        pd.DataFrame(facts(), columns=["subject", "kind", "object"]), edge_type="kind", out=tmp_path, **SMALL
    )
    [version] = tmp_path.glob("embeddings/versions/2*")
    assert list(edge_types_in(version)) == ["born_in", "knows", "likes", "works_in"]
    assert json.loads((version / "stats.json").read_text())["num_edges"] == len({each[::2] for each in facts()})


@pytest.mark.parametrize(
    ("rows", "topk", "message"),
    [
        ([("a", "x", "b"), ("b", "", "c")], {}, r"(?s)an empty edge type.*line 3.*edges.fact.edge_type"),
        ([("a", f"t{each}", "b") for each in range(MAX_EDGE_TYPES + 1)], {}, "more than the limit of 20,000 values"),
        (None, {"born": {"edge_type": "born_on"}}, 'has the type "born_on".*born_in'),
    ],
    ids=["empty", "too many", "misspelt"],
)
def test_bad_types_stop_the_run_before_training(project, rows, topk, message):
    with pytest.raises(InputError, match=message):
        with_facts(project, {"algorithm": "complex", "epochs": 10**6, "topk": topk}, rows).run()
    assert project.live is None


@pytest.mark.parametrize(
    ("relation", "model", "message"),
    [
        ({"directed": None}, {}, "Set edges.fact.directed: true"),
        ({"event": "did", "event_weights": {"a": 1}}, {}, "Remove one of the two"),
        ({}, {"topk": {"born": BORN | {"fallback": "popular"}}}, "Remove fallback"),
        ({}, {"dim": 7}, "multiple of 2"),
        ({}, {"algorithm": "deepwalk", "topk": {"born": BORN}}, "deepwalk ignores edge types"),
        ({"dst_type": "city"}, {"topk": {"a": {"to": "city"}}}, "Name one in edge_type"),
        ({"edge_type": None}, {"topk": {"born": BORN}}, "which is no such relation"),
    ],
)
def test_a_config_that_cannot_work_says_what_to_change(project, relation, model, message):
    edges = {"fact": {key: value for key, value in (FACT | relation).items() if value is not None}}
    with pytest.raises(InputError, match=message):
        project.configure(edges=edges, models={"main": {"algorithm": "complex", **model}}).start()
