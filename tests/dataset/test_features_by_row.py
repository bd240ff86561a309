import pytest

from graphmill.config.schema import Spark
from graphmill.spark.session import LazySpark
from graphmill.spark.threads import ThreadExchange
from graphmill.store.parts import read_table
from project import nodes_of

ROWS = {"1": "red|wöol,2.5", "2": "blue,1", "3": "wöol,4"}


def build(project, rows):
    """Users and items share their IDs, and only the items have features."""
    project.write("edges.csv", "user,item\n1,1\n1,2\n2,2\n")
    project.write("items.csv", "id,tags,price\n" + "".join(f"{id},{cells}\n" for id, cells in rows.items()))
    edges = {"link": {"path": "edges.csv", "src": "user", "dst": "item", "src_type": "user", "dst_type": "item"}}
    features = {"item": {"path": "items.csv", "id": "id", "bags": ["tags"], "dense": ["price"]}}
    return project.run("graph", edges=edges, features=features)


@pytest.mark.slow
def test_tokens_have_the_hashes_that_spark_gives_them(project, real_spark):
    """Stored versions know their tokens by those."""
    on_threads = build(project, ROWS).dataset
    content = on_threads.output.content
    on_threads.folder.delete()
    project.spark = real_spark
    run = build(project, ROWS)
    assert run.dataset.output.content == content
    nodes, stored = nodes_of(run), [read_table(run.dataset.folder, part) for part in run.graph.features]
    found = {
        nodes[row["row"]]: (row["name"], row["tokens"])
        for each in stored
        for row in each.to_pylist()
        if not row["dense"]
    }
    hashes = ", ".join(f"xxhash64('item.bags.tags'{token})" for token in ("", ", 'red'", ", 'wöol'", ", 'blue'"))
    name, red, wool, blue = real_spark.session.sql(f"SELECT {hashes}").first()
    assert found == {("item", "1"): (name, [red, wool]), ("item", "2"): (name, [blue]), ("item", "3"): (name, [wool])}


def test_the_content_follows_every_cell_and_not_the_order_of_the_rows(project):
    changes = {"1": "red|wöol,2.6"}, {"1": "red,2.5"}, {"2": ROWS["3"], "3": ROWS["2"]}
    first, reordered, *changed = (
        build(project, rows).dataset.output.content
        for rows in (ROWS, dict(reversed(ROWS.items())), *(ROWS | each for each in changes))
    )
    assert reordered == first
    assert len({first, *changed}) == 4


@pytest.mark.parametrize(
    ("settings", "input_bytes", "rows", "on_threads"),
    [
        (Spark(), 10**8, 10**7, True),
        (Spark(), 10**9, 1, False),
        (Spark(), 10**8, 10**8, False),
        (Spark(master="local[1]"), 1, 1, False),
    ],
)
def test_only_small_work_goes_without_java(monkeypatch, settings, input_bytes, rows, on_threads):
    monkeypatch.setattr(LazySpark, "executors", "executors")
    spark = LazySpark(settings, None, input_bytes)
    assert isinstance(spark.exchange(rows), ThreadExchange) == on_threads
    spark.close()
