"""The graph does not depend on where, or in how many blocks, it is built."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from graphmill.config.schema import Spark
from graphmill.dataset.blocks import make_blocks
from graphmill.runtime.hashing import hash_nodes
from graphmill.spark.session import LazySpark
from graphmill.store.csr import read_arcs
from graphmill.store.location import Location
from project import Project, arcs_of, nodes_of, walk_rows

EDGES = {"link": {"path": "edges.csv", "header": False, "weight": 2, "time": 3}}


@pytest.fixture
def threads(tmp_path, monkeypatch):
    """A project with no `spark` section, in which starting Java is a failure."""
    spark = LazySpark(Spark(), Location(str(tmp_path / "spark.log")))
    monkeypatch.setattr(spark, "_start", lambda: pytest.fail("Java was started"))
    yield Project(tmp_path / "threads", spark)
    spark.close()


def random_edges(prefix=""):
    rows = np.random.default_rng(0).random((4000, 4)) ** [1, 3, 1, 1] * [300, 300, 3, 50] + [0, 0, 1, 1.7e9]
    return "".join(f"{prefix}{a},{prefix}{b},{weight},{time}\n" for a, b, weight, time in rows.astype(int))


def left_out(run, kind):
    graph = run.graph
    shards = [csr for each in getattr(graph, kind) for csr in each.shards]
    return {arc for csr in shards for arc in zip(*read_arcs(run.dataset.folder, csr, graph.num_shards), strict=True)}


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "a_node_called_"])
def test_threads_and_spark_filter_number_and_walk_alike(project, threads, monkeypatch, prefix):
    monkeypatch.setattr(project.spark, "count_tasks", lambda rows: 3)
    settings = {
        "edges": EDGES,
        "graph": {"min_degree": 12, "max_degree": 30},
        "evaluate": {"holdout": "link", "refit": False},
        "delete": {"node": {"path": "deleted.txt", "header": False}},
    }
    for each in (project, threads):
        each.write("edges.csv", random_edges(prefix))
        each.write("deleted.txt", f"{prefix}1\n{prefix}2\n")
    ours, theirs = threads.run("walks", **settings), project.run("walks", **settings)
    assert ours.graph.stats == theirs.graph.stats
    assert (nodes_of(ours), arcs_of(ours)) == (nodes_of(theirs), arcs_of(theirs))
    assert all(set() != left_out(ours, kind) == left_out(theirs, kind) for kind in ("held_out", "pruned"))
    np.testing.assert_array_equal(walk_rows(ours), walk_rows(theirs))
    degrees = Counter(source for *_, source, _ in arcs_of(ours))
    assert 25 < max(degrees.values()) <= 30
    assert not {f"{prefix}1", f"{prefix}2"} & set(degrees)
    assert not [path for path in threads.home.rglob("*") if "scratch" in path.parts and path.is_file()]


def test_a_hubs_edges_are_spread_over_the_blocks_and_all_survive(threads, monkeypatch):
    blocks = []
    monkeypatch.setattr(threads.spark, "count_tasks", lambda rows: 8)
    monkeypatch.setattr(
        "graphmill.dataset.build.make_blocks",
        lambda *given, **more: blocks.extend(make_blocks(*given, **more)) or blocks,
    )
    threads.write("edges.csv", "".join(f"0,{leaf}\n" for leaf in range(1, 8001)))
    run = threads.run("graph")
    assert max(block.statuses["gated"].counts[0][0] for block in blocks) < 1200
    assert (nodes_of(run)[0], len(arcs_of(run))) == (("node", "0"), 16_000)


def test_a_texts_hash_depends_on_all_of_it_and_on_nothing_beside_it():
    texts, one_type = ["", "a", "a\0", "abcdefgh", "abcdefghi", "abcdefghj", "é" * 20], np.zeros(1, int)
    together = hash_nodes(one_type, pa.array(texts, pa.large_string())).tolist()
    alone = [hash_nodes(one_type, pa.array(["x", text, "y"], pa.large_string())[1:2]).item() for text in texts]
    assert together == alone
    assert len(set(together)) == len(texts)
