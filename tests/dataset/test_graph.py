import random

import numpy as np
import pytest

from graphmill.errors import GraphmillError, InputError
from project import arcs_of, nodes_of, walk_rows

pytestmark = pytest.mark.slow

WEIGHTED = {"link": {"path": "edges.csv", "weight": 2, "header": False}}


def test_a_node_is_a_type_and_an_id(project):
    project.write("edges.csv", "1,1\n")
    run = project.run("graph", edges={"click": {"path": "edges.csv", "src_type": "user", "dst_type": "item"}})
    assert nodes_of(run) == [("item", "1"), ("user", "1")]
    assert arcs_of(run) == {("click", False, "1", "1"): 1, ("click", True, "1", "1"): 1}


def test_duplicates_add_up_and_only_directed_edges_keep_their_direction(project):
    project.write("edges.csv", "a,b,2\nb,a,11\na,b,2\nc,c,3\n")
    run = project.run("graph", edges={**WEIGHTED, "arrow": {**WEIGHTED["link"], "directed": True}})
    assert arcs_of(run) == {
        ("link", False, "a", "b"): 15,
        ("link", False, "b", "a"): 15,
        ("link", False, "c", "c"): 3,
        ("arrow", False, "a", "b"): 4,
        ("arrow", False, "b", "a"): 11,
        ("arrow", False, "c", "c"): 3,
        ("arrow", True, "b", "a"): 4,
        ("arrow", True, "a", "b"): 11,
        ("arrow", True, "c", "c"): 3,
    }
    assert run.graph.stats["edges"] == {"arrow": {"count": 3}, "link": {"count": 2}}


def test_a_sum_of_weights_that_overflows_is_caught(project):
    project.write("edges.csv", "a,b,1e308\na,b,1e308\n")
    with pytest.raises(InputError, match="the edge 'a', 'b' add up to inf"):
        project.run("graph", edges=WEIGHTED)


def test_rows_go_by_type_then_degree_then_id_and_max_id_needs_whole_numbers(project):
    project.write("edges.csv", "u2,9\nu1,18446744073709551615\nu3,9\nu3,10\n")
    edges = {"click": {"path": "edges.csv", "src_type": "user", "dst_type": "item", "header": False}}
    run = project.run("graph", edges=edges)
    assert [each for _, each in nodes_of(run)] == ["9", "10", "18446744073709551615", "u3", "u1", "u2"]
    assert run.graph.stats["nodes"] == {
        "item": {"count": 3, "max_id": 2**64 - 1},
        "user": {"count": 3, "max_id": None},
    }


def test_files_order_shards_and_partitions_change_nothing(project, spark, monkeypatch):
    chance = random.Random(0)
    rows = [
        f"n{chance.randrange(40)},n{chance.randrange(40)},{chance.random() * 10 ** chance.randrange(9)!r}\n"
        for _ in range(3000)
    ]
    project.write("one/all.csv", "".join(rows))
    chance.shuffle(rows)
    for number in range(7):
        project.write(f"seven/{number}.csv", "".join(rows[number::7]))
    models = {"main": {"algorithm": "node2vec", "p": 0.5, "q": 2}, "line": {"algorithm": "line", "epochs": 2}}

    def build(folder, shards):
        edges = {
            "link": {**WEIGHTED["link"], "path": folder},
            "plain": {"path": folder, "header": False, "directed": True},
        }
        return project.run("walks", edges=edges, models=models, graph={"shards": shards})

    first = build("one", 1)
    monkeypatch.setattr(
        spark, "settings", spark.settings.model_copy(update={"conf": {"spark.sql.shuffle.partitions": "5"}})
    )
    monkeypatch.setattr("graphmill.walks.generate.NODES_PER_PART", 1999)
    spark.session.conf.set("spark.sql.adaptive.coalescePartitions.enabled", False)
    try:
        second = build("seven", 8)
    finally:
        spark.session.conf.unset("spark.sql.adaptive.coalescePartitions.enabled")

    assert len(second.graph.types[0].parts) > 1
    assert len(second.graph.adjacencies[0].shards) == 8
    assert len(second.walks("main").output.walks.parts) > 1
    assert nodes_of(first) == nodes_of(second)
    assert arcs_of(first) == arcs_of(second)
    for model in models:
        np.testing.assert_array_equal(walk_rows(first, model), walk_rows(second, model))


def test_a_damaged_input_part_is_named_with_no_stack_trace(project):
    project.write("edges.csv", "src,dst\na,b\nb,c\n")
    run = project.run("validate")
    (part := run.validate.folder / run.validate.output.accepted[0].path).write(part.read()[:-1] + b"!")
    with pytest.raises(GraphmillError, match=r"^\S+ does not match its checksum"):
        project.run("graph")
