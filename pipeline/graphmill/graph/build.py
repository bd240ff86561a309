"""The graph stage: merge duplicate edges, number the nodes, and write the CSR shards."""

import math

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from graphmill.config.edges import directions
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.graph.nodes import read_nodes, write_nodes
from graphmill.graph.shards import ARCS_PER_SHARD, write_shards
from graphmill.graph.stats import make_stats
from graphmill.spark.jobs import Batches, query, scan
from graphmill.spark.session import Spark
from graphmill.store.outputs import Graph, Part
from graphmill.store.parts import read_table
from graphmill.store.run import Run

# Leaves room to add up the weights of a whole graph in a 64-bit float.
MAX_WEIGHT = 1e290


def build_graph(run: Run, spark: Spark, attempt: str) -> Graph:
    config, root, validated, session = run.config, run.graph.folder, run.validate.output, spark.session
    relations = [config.edges[name] for name in config.relations]
    ends = {
        "src_type": [config.node_types.index(relation.src_type) for relation in relations],
        "dst_type": [config.node_types.index(relation.dst_type) for relation in relations],
    }
    symmetric = [relation.symmetric for relation in relations]
    weighted = [relation.weight is not None for relation in relations]
    spark.size_shuffles(sum(counts.accepted for counts in validated.counts.values()))

    edges = query(
        session,
        "merge_edges",
        {"accepted_rows": _accepted_rows(session, run)},
        symmetric=symmetric,
        weighted=weighted,
        any_weighted=any(weighted),
        any_unweighted=not all(weighted),
    ).persist(StorageLevel.DISK_ONLY)
    try:
        edge_counts = _count_edges(session, edges, config)
        ordered = query(session, "order_nodes", {"edges": edges}, **ends)
        types, max_ids = write_nodes(ordered, root, attempt, config.node_types, validated.integer_types)
        views = {"edges": edges, "nodes": read_nodes(session, root, types)}
        arcs = query(session, "number_arcs", views, symmetric=symmetric, **ends)
        ways = {
            (number, direction.backward): (direction, types[config.node_types.index(direction.src_type)])
            for number, name in enumerate(config.relations)
            for direction in directions(name, config.edges[name])
        }
        num_shards = config.graph.shards or math.ceil(2 * sum(edge_counts.values()) / ARCS_PER_SHARD)
        adjacencies = write_shards(arcs, root, attempt, ways, num_shards)
    finally:
        edges.unpersist()
    stats = make_stats(types, max_ids, edge_counts, list(validated.counts.values()))
    return Graph(stats=stats, types=types, num_shards=num_shards, adjacencies=adjacencies)


def _accepted_rows(session: SparkSession, run: Run) -> DataFrame:
    root = run.validate.folder

    def read(part: Part) -> Batches:
        batches: Batches = read_table(root, part, ["relation", "src", "dst", "weight"]).to_batches(65536)
        return batches

    schema = "relation int, src string, dst string, weight double"
    return scan(session, run.validate.output.accepted, read, schema, 8 * session.sparkContext.defaultParallelism)


def _count_edges(session: SparkSession, edges: DataFrame, config: Config) -> dict[str, int]:
    counts = dict.fromkeys(config.relations, 0)
    for row in query(session, "count_edges", {"edges": edges}).collect():
        relation = config.relations[row.relation]
        if row.max_weight > MAX_WEIGHT:
            heaviest = edges.where((edges["relation"] == row.relation) & (edges["weight"] > MAX_WEIGHT)).head(1)[0]
            raise InputError(
                f'relation "{relation}": the weights of the edge {heaviest.src!r}, {heaviest.dst!r} add up to '
                f"{heaviest.weight:g}, and past {MAX_WEIGHT:g} sums overflow.\n"
                f"Scale the column in edges.{relation}.weight down."
            )
        counts[relation] = row.edges
    return counts
