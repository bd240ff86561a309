"""The whole page: of runs made up from records, and of a real one whose IDs are hostile."""

import datetime as dt
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.errors import InputError
from graphmill.ingest.volume import DAY
from graphmill.report.findings import Findings
from graphmill.report.trends import Day, model_trends
from graphmill.runner.reporting import render_report
from graphmill.store.outputs import (
    Check,
    Evaluated,
    Labelled,
    NodeType,
    RowCounts,
    Status,
    StoredArray,
    StoredDataset,
    StoredGraph,
    Tables,
    Trained,
    Validated,
)
from graphmill.store.parts import TableWriter
from graphmill.store.run import Run
from graphmill.store.splits import views_of
from graphmill.store.tables import write_partition
from project import DATE, Project

HOSTILE = ["<script>alert(1)</script>", "=1+1", "</title></svg><img src=x>", "{{7*7}}&amp;"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self._words = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self._words.append(data)


@pytest.fixture
def run(project):
    project.write("edges.csv", "a,b\n")
    return project.configure(models={"main": {"algorithm": "deepwalk", "dim": 2}}).start()


def complete_two_nodes(run, vectors, status, stats=(), record=(), scores=None):
    writer = TableWriter(run.dataset.folder, "nodes")
    writer.add(pa.record_batch({"id": ["a", "b"], "degree": [1, 1]}))
    kind = NodeType(name=run.config.node_types[0], first_row=0, count=2, integer=False, parts=writer.close())
    dropped = {"max_degree": 3} if run.config.edges else {}
    stats = {"num_nodes": 2, "num_edges": 1, "rejected_by_reason": {}, "dropped_by_reason": dropped, **dict(stats)}
    stats["rows"] = {"read": 4, "rejected": 0, "dropped": 3, "held_out": 0, "merged": 0}
    graph = StoredGraph(stats=stats, types=[kind], num_shards=1, adjacencies=[], held_out=[], pruned=[])
    run.dataset.commit(StoredDataset(views=dict.fromkeys(views_of(run.config), graph), events=[]), 0, 0)
    arrays = {"vectors": np.array(vectors, np.float32), "status": np.full(2, status, np.uint8)}
    stage = run.train("main")
    partitions = [write_partition(stage.folder, "t", name, 0, 1, rows, lambda: None) for name, rows in arrays.items()]
    tables = Tables(num_partitions=1, partitions=partitions)
    record = {"losses": [], "drift": None, **dict(record)}
    stage.commit(Trained(tables=tables, vectors=["vectors"], metrics=record), 75, 1 << 30)
    metrics = scores or {"links": {"relation": "link", "k": 20, "cases": 0}, "labels": {"cases": 0, "accuracy": None}}
    run.evaluate("main").commit(Evaluated(metrics=metrics, checks=[]), 0, 0)


def test_a_run_that_stopped_before_any_stage(run):
    page = Page(render_report(run, error="<b>bad</b> file \udcff"))
    assert "Stopped: nothing was published No version was live." in page.text
    assert "<b>bad</b> file ?" in page.text
    assert "validate no result" in page.text


@pytest.mark.parametrize(
    ("vectors", "status", "expected"),
    [
        ([[1, 0], [1, 1]], Status.trained, "Nearest by cosine, node to node a b 0.707 b a 0.707"),
        ([[0, 0], [0, 0]], Status.cold, "The sample of type node has no usable vector"),
        ([[np.inf, 0], [np.nan, 1]], Status.trained, "The sample of type node has no usable vector"),
    ],
)
def test_two_nodes_with_no_loss_and_no_scores(run, caplog, vectors, status, expected):
    complete_two_nodes(run, vectors, status)
    text = Page(render_report(run, f"{DATE}.1")).text
    for words in (expected, f"{status.name} 2 100%", "No loss was recorded", "train (main) 1 min 15 s 1.1 GB"):
        assert words in text
    assert not caplog.records


def test_the_degree_cap_is_pointed_out(run):
    complete_two_nodes(run, [[1, 0], [0, 1]], Status.trained)
    text = Page(render_report(run, f"{DATE}.1")).text
    assert "Worth a look The degree cap, graph.max_degree, took 3 " in text
    assert "dropped 3 75% max_degree (the degree cap) 3 rejected 0 0% rows read 4 " in text


def test_an_overridden_volume_gate_is_no_failure(run):
    validated = Validated(
        **{name: [] for name in ("accepted", "rejected", "listed", "deleted", "integer_types")},
        counts={"link": RowCounts(read=1, newest=1, rejected={}, dropped={})},
        checks=[Check(subject="link", measure=DAY, observed=1, rule="About 9 rows", passed=False)],
        volume_accepted="the <shop> was closed",
        data_docs="index.html",
    )
    run.validate.commit(validated, 0, 0)
    text = Page(render_report(run, f"{DATE}.1")).text
    for words in ("0 of 1 passed, 1 overridden", "given: the <shop> was closed", "overridden About 9 rows 1"):
        assert words in text


def test_damaged_tables_leave_a_gap_that_the_page_names(run):
    complete_two_nodes(run, [[1, 0], [0, 1]], Status.trained)
    (run.train("main").folder / "t/vectors").delete()
    text = Page(render_report(run, f"{DATE}.1")).text
    assert "leaves out the vectors of main" in text
    assert "trained 2 100%" in text


def test_the_outcome_is_told_even_if_nothing_else_can_be(run, caplog):
    graph = StoredGraph(stats={}, types=[], num_shards=1, adjacencies=[], held_out=[], pruned=[])
    run.dataset.commit(StoredDataset(views=dict.fromkeys(views_of(run.config), graph), events=[]), 0, 0)
    assert f"Published as {DATE}.1 The details could not" in Page(render_report(run, f"{DATE}.1")).text
    assert "holds only the outcome" in caplog.text


def test_earlier_days_are_good_versions_of_earlier_dates(run):
    def publish(version, stats):
        (run.versions.folder(version) / "stats.json").write(stats.encode())
        run.versions.publish(version)

    publish("2026-02-27.1", '{"num_nodes": 1}')
    publish("2026-02-28.1", '{"num_nod')
    publish("2026-03-01.1", '{"num_nodes": ["many"]}')
    for nodes, version in enumerate(["2026-03-02.1", "2026-03-02.2", "2026-03-03.1"], 2):
        publish(version, json.dumps({"num_nodes": nodes}))
    run.versions.roll_back("2026-03-02.2")
    run.versions.expire("2026-02-27.1")
    publish(f"{DATE}.1", '{"num_nodes": 5}')
    publish("2026-03-06.1", '{"num_nodes": 6}')
    assert [(day.date.day, day.stat("num_nodes")) for day in Findings(run, None, list).days[:-1]] == [
        (28, None),
        (1, None),
        (2, 3),
    ]
    complete_two_nodes(run, [[1, 0], [0, 1]], Status.trained)
    text = Page(render_report(run, f"{DATE}.2")).text
    assert "Version 2026-03-06.1 was newer, and stayed live." in text
    assert "Nodes 2 \N{MINUS SIGN}33.3% since 03-02" in text


def test_recall_at_another_k_is_not_on_the_same_line():
    def day(number, k):
        links = {"relation": "click", "k": k, "model": {"recall": k / 100, "matched_auc": 0.9}}
        return Day(dt.date(2026, 3, number), None, {"main": {"evaluation": {"metrics": {"links": links}}}})

    charts = model_trends([day(1, 50), day(2, 20), day(3, 20)], "main", [])
    assert {each.title: len(each.lines[0].marks) for each in charts} == {"Recall@20 by day": 2, "Matched AUC by day": 3}


@pytest.fixture
def session_run(project):
    project.write("clicks.txt", "a b\n")
    sessions = {"path": "clicks.txt", "format": "lines", "test_fraction": 0.2}
    run = project.configure(edges={}, sessions=sessions, models={"main": {"algorithm": "srgnn", "dim": 2}}).start()
    validated = Validated(
        **{name: [] for name in ("accepted", "rejected", "listed", "deleted", "integer_types", "checks")},
        counts={"sessions": RowCounts(read=1000, newest=None, rejected={"bad_time": 10}, dropped={})},
        volume_accepted=None,
        data_docs="index.html",
    )
    run.validate.commit(validated, 0, 0)
    return run


def test_a_click_log_that_got_no_further_than_validation(session_run):
    text = Page(render_report(session_run, error="stopped")).text
    assert "The click log had 10 of 1,000 rows rejected (1%)." in text
    assert "each click accepted 990 99% dropped 0 0% rejected 10 1% bad_time 10 clicks read 1,000" in text


def test_a_session_model_has_clicks_and_no_edges(session_run, caplog):
    sessions = {"count": 90, "num_items": 2, "num_examples": 510, "max_length": 17}
    sessions |= {"num_test_sessions": 40, "num_test_examples": 260}
    sessions |= {"rejected_by_reason": {"bad_time": 10}, "dropped_by_reason": {"min_length": 90}}
    sessions["clicks"] = {"read": 1000, "rejected": 10, "dropped": 90, "held_out": 300, "kept": 600}
    links = {"relation": "sessions", "k": 20, "cases": 260}
    for table, recall in (("model", 0.5), ("item_knn", 0.6), ("popularity", 0.1)):
        links[table] = {"recall": recall, "mrr": recall / 2, "auc": 0.9, "matched_auc": 0.8}
    found = {"stats": {"sessions": sessions, "num_edges": 0}, "record": {"examples": 2040}, "scores": {"links": links}}
    complete_two_nodes(session_run, [[1, 0], [0, 1]], Status.trained, **found)
    text = Page(render_report(session_run, f"{DATE}.1")).text
    for words in (
        "in training sessions 600 60% 600 in test sessions 300 30% 300 dropped 90 9% 90 min_length 90 90 rejected 10",
        "training 90 510 test 40 260",
        "Clicks read 1,000 Sessions 90 Items 2 Recall@20 0.500 item-kNN 0.600 MRR@20 0.250 item-kNN 0.300",
        "item-kNN 0.600 0.300 0.900 0.800 popularity 0.100",
        "lower recall than item-kNN: 0.500 against 0.600",
        "Test examples: 260.",
        "Examples: 2,040.",
    ):
        assert words in text
    assert not re.search(r"\b(edges?|pairs|relation)\b", text.partition("Published as")[2], re.IGNORECASE)
    assert not caplog.records


def test_a_session_models_trends_have_item_knn():
    scores = {"recall": 0.5, "mrr": 0.2}
    links = {"relation": "sessions", "k": 20, "model": scores, "popularity": scores, "item_knn": scores}
    days = [Day(dt.date(2026, 3, day), None, {"main": {"evaluation": {"metrics": {"links": links}}}}) for day in (1, 2)]
    lines = {chart.title: [line.name for line in chart.lines] for chart in model_trends(days, "main", [])}
    assert lines == {title: ["model", "popularity", "item-kNN"] for title in ("Recall@20 by day", "MRR@20 by day")}


def test_a_supervised_model_shows_its_validation_accuracy(project):
    project.write("edges.csv", "a,b\n")
    run = project.configure(labels={"path": "edges.csv"}, models={"main": {"algorithm": "graphsage", "dim": 2}}).start()
    run.labels.commit(Labelled(classes=[], labels=StoredArray(dtype="", row_shape=(), parts=[]), several=False), 0, 0)
    labels = {"cases": 50, "accuracy": 0.8, "majority_accuracy": 0.3, "validation_accuracy": 0.75}
    complete_two_nodes(run, [[1, 0], [0, 1]], Status.trained, scores={"labels": labels})
    text = Page(render_report(run, f"{DATE}.1")).text
    for words in ("graphsage, supervised,", "is 0.800 on 50 nodes", "validation split is 0.750", "the model's own"):
        assert words in text
    assert "evaluate.holdout" not in text


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    shop = Project(tmp_path_factory.mktemp("report"), spark)
    rows = [f"u{user},i{user % 4}-{item}" for user in range(40) for item in range(6) if (user + item) % 5]
    rows += [f"u{user},{item}" for user in range(40) for item in HOSTILE]
    shop.write(f"logs/{DATE}.csv", "\n".join(["user,item", *rows, rows[0], "forget-me,"]) + "\n")
    shop.write("labels.csv", "id,label\n" + "".join(f"u{user},{user % 4}\n" for user in range(40)))
    lists = {"for_user": {"from": "user", "to": "item", "k": 3}}
    shop.published = shop.run(
        window_days=2,
        edges={"click": {"path": "logs/{date}.csv", "src_type": "user", "dst_type": "item", "header": True}},
        labels={"path": "labels.csv", "type": "user", "header": True},
        validation={"max_rejected_fraction": 0.01},
        evaluate={"holdout": "click"},
        models={"main": {"algorithm": "deepwalk", "dim": 8, "topk": lists}},
        export={"shards": 1},
    )
    return shop


@pytest.mark.slow
def test_a_published_page_has_the_versions_values(shop):
    text = Page((shop.live / "report.html").read_text()).text
    stats, metrics = (json.loads((shop.live / name).read_text()) for name in ("stats.json", "main/metrics.json"))
    links, labels = (metrics["evaluation"]["metrics"][name] for name in ("links", "labels"))
    first = pq.read_table(shop.live / "main/topk/for_user").to_pylist()[0]
    held_out = shop.published.graph.stats["rows"]["held_out"]
    assert held_out >= links["cases"] > stats["rows"]["held_out"] == 0

    def scores(table):
        return " ".join(f"{links[table][name]:.3f}" for name in ("recall", "mrr", "auc", "matched_auc"))

    for words in (
        f"Published as {DATE}.1 It went live when it was published. Cold start",
        "lacks 1 of the window's 2 days: 2026-03-04.",
        f"For the gate For the refit edges in the graph {stats['num_edges'] - held_out} ",
        f"% {stats['num_edges']} merged",
        "merged with the same pair 1 ",
        f"held out {held_out} ",
        f"dst_missing 1 1 rows read {stats['rows']['read']} ",
        "inconclusive matched_auc is at least 0.55",
        f"this model {scores('model')} popularity {scores('popularity')}",
        "The model was measured before it learnt from the held-out edges.",
        f"Label accuracy is {labels['accuracy']:.3f} on 20 nodes.",
        f"user to item {first['id']} {first['neighbors'][0]} {first['scores'][0]:.3f}",
        f"trained {stats['num_nodes']} 100%",
        "for_user 3 exact, cosine",
        *HOSTILE,
    ):
        assert words in text
    for words in ("forget-me", "leaves out", "no result", str(shop.home)):
        assert words not in text


@pytest.mark.slow
def test_the_page_loads_and_runs_nothing(shop):
    html = (shop.live / "report.html").read_text()
    page = Page(html)
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not re.search(r"://|url\(|@import", html)
    (docs,) = (link for link in page.links if not link.startswith("#"))
    assert (shop.live / docs).is_file()
    assert all(f'id="{link[1:]}"' in html for link in page.links if link != docs)


def stopped_report(shop, **change):
    other = Project(shop.folder, shop.spark).configure(**(shop.settings | change))
    with pytest.raises(InputError) as caught:
        other.run()
    file = Path(str(caught.value).rpartition("Report: ")[2])
    page = Page(file.read_text())
    assert f"Stopped: nothing was published Version {DATE}.1 stayed live." in page.text
    assert [(file.parent / link).is_file() for link in page.links if not link.startswith("#")] == [True]
    return page.text


@pytest.mark.slow
def test_a_failed_gate_is_shown_with_the_model(shop):
    text = stopped_report(shop, evaluate={"holdout": "click", "min_cases": 1, "min_mrr": 1})
    for words in ("did not pass its gate", "fail mrr is at least 1", "Map of the embeddings", "export no result"):
        assert words in text


@pytest.mark.slow
def test_a_stopped_validation_shows_its_findings(shop):
    text = stopped_report(shop, validation={})
    for words in (
        "Validation: 5 of 7 passed, 2 failed",
        "fail At most 0% of the rows have an empty ID",
        "dst_missing 1",
    ):
        assert words in text


@pytest.mark.slow
def test_a_run_whose_stages_were_cleared(shop, tmp_path, caplog):
    home = shutil.copytree(shop.home, tmp_path / "job", ignore=shutil.ignore_patterns("validate-*", "train-*"))
    text = Page(render_report(Run.open(str(home / shop.published.path)), f"{DATE}.1")).text
    for words in ("train (main) no result", "What became of each row", "this model"):
        assert words in text
    assert not caplog.records
