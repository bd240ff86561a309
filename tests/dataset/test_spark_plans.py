"""Faults in Spark's plans, which a small graph's results cannot show."""

from contextlib import ExitStack

import pyarrow as pa
import pytest

from graphmill.config.schema import Spark
from graphmill.spark.jobs import persist_to_disk, query, scan
from graphmill.spark.partitioning import _key_with_hash, repartition_by_id
from graphmill.spark.session import spark_conf

pytestmark = pytest.mark.slow

LINKS = {"max_neighbors": 1}


def views(session, on_read=lambda: None):
    def nodes(_):
        on_read()
        yield pa.record_batch({"type": [0, 0], "id": ["a", "b"], "row": [0, 1]})

    frames = {"nodes": scan(session, [0], nodes, "type long, id string, row long")}
    constants = {
        "parent_nodes": "0 AS part, 0 AS place, 0 AS type, 'a' AS id, true AS can_be_carried",
        "arcs": "1 AS src, 0 AS dst",
        "deleted": "0 AS type, 'z' AS id",
    }
    for name, columns in constants.items():
        constant = session.sql(f"SELECT {columns}")
        frames[name] = constant.mapInArrow(lambda batches: batches, constant.schema)
    return frames


def test_a_kept_frame_is_computed_once_though_its_readers_have_with_clauses_too(spark):
    reads = spark.session.sparkContext.accumulator(0)
    links = query(spark.session, "link_to_parent", views(spark.session, lambda: reads.add(1)), **LINKS)
    with ExitStack() as cleanup:
        assert len(persist_to_disk(links, cleanup).collect()) == 2
        before = reads.value
        links.createTempView("kept_links")
        assert spark.session.sql("WITH every AS (SELECT * FROM kept_links) SELECT * FROM every").count() == 2
    assert reads.value == before > 0


def test_no_table_is_broadcast_before_its_size_is_known(spark):
    links = query(spark.session, "link_to_parent", views(spark.session), **LINKS)
    plan = links._jdf.queryExecution().executedPlan().toString()
    assert "Join" in plan
    assert "Broadcast" not in plan


@pytest.mark.parametrize(("master", "hashed"), [("local[1]", True), ("local[64]", False), ("spark://host:7077", False)])
def test_hash_joins_are_allowed_only_where_each_core_is_known_to_have_room(master, hashed):
    conf = spark_conf(Spark(master=master), 0)
    assert ("spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold" in conf) == hashed


@pytest.mark.parametrize("count", [1, 7, 12])
def test_each_row_goes_to_the_partition_that_it_names(spark, count):
    rows = spark.session.range(2**40, 2**40 + 30, 1, 1)
    placed = repartition_by_id(rows, count, rows["id"]).selectExpr("id", "spark_partition_id()").collect()
    assert dict(placed) == {number: number % count for number in range(2**40, 2**40 + 30)}


def test_the_keys_of_far_partitions_hash_to_them_too(spark):
    numbers = [*range(0, 2**20, 4099), 2**31 - 1]
    keys = ", ".join(str(_key_with_hash(number)) for number in numbers)
    assert spark.session.sql(f"SELECT transform(array({keys}), key -> hash(key))").first()[0] == numbers
