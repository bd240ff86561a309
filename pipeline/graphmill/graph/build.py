"""The graph stage: merge and filter the edges, number the nodes, and write the CSR shards."""

import logging
import math
from contextlib import ExitStack

from graphmill.config.edges import directions
from graphmill.graph.edges import ID_LIST, count_edges, end_types, make_edges
from graphmill.graph.nodes import FEATURE_ROWS, read_nodes, write_features, write_nodes
from graphmill.graph.sessions import make_clicks, write_sessions
from graphmill.graph.shards import ARCS_PER_SHARD, write_shards
from graphmill.graph.stats import make_stats
from graphmill.spark.jobs import query, scan_parts
from graphmill.spark.session import LazySpark
from graphmill.store.outputs import StoredGraph
from graphmill.store.run import Run

log = logging.getLogger(__name__)


def build_graph(run: Run, spark: LazySpark, attempt: str) -> StoredGraph:
    config, root, validated, session = run.config, run.graph.folder, run.validate.output, spark.session
    ends, symmetric = end_types(config), [config.edges[name].symmetric for name in config.relations]
    spark.size_shuffles(sum(counts.accepted for counts in validated.counts.values()))
    with ExitStack() as cleanup:
        edges = make_edges(session, run, cleanup)
        kept, statuses, excluded_max_ids = count_edges(session, edges, config)
        listed, deleted = (
            scan_parts(session, run.validate.folder, parts, ID_LIST) for parts in (validated.listed, validated.deleted)
        )
        clicks = make_clicks(session, run, deleted, cleanup)
        features = scan_parts(session, run.validate.folder, validated.features, FEATURE_ROWS)
        views = {
            "edges": edges,
            "clicks": clicks,
            "listed": listed.union(features.select("type", "id")),
            "deleted": deleted,
        }
        item_type = config.node_types.index(config.sessions.item_type) if config.sessions else -1
        ordered = query(session, "order_nodes", views, item_type=item_type, **ends)
        types, max_ids = write_nodes(ordered, root, attempt, config.node_types, validated.integer_types)
        nodes = read_nodes(session, root, types)
        arcs = query(session, "number_arcs", {"edges": edges, "nodes": nodes}, symmetric=symmetric, **ends)
        by_key = {
            (number, direction.backward): (direction, types[config.node_types.index(direction.src_type)])
            for number, name in enumerate(config.relations)
            for direction in directions(name, config.edges[name])
        }
        num_shards = config.graph.shards or math.ceil(2 * (sum(kept.values()) + statuses.total()) / ARCS_PER_SHARD)
        trained, held_out, pruned = write_shards(arcs, root, attempt, by_key, num_shards) if by_key else ([], [], [])
        feature_parts = write_features(session, features, nodes, root, attempt) if validated.features else []
        session_parts, session_stats, clicked_max_ids = write_sessions(session, run, clicks, nodes, types, attempt)
    if statuses["max_degree"]:
        log.warning("graph.max_degree took %d edges from the busiest nodes", statuses["max_degree"])
    for kind, largest in excluded_max_ids + clicked_max_ids:
        number = config.node_types.index(kind)
        current = max_ids[number]
        max_ids[number] = None if largest is None or current is None else max(largest, current)
    counts = [validated.counts[name] for name in config.relations]
    stats = make_stats(types, max_ids, kept, statuses, counts) | session_stats
    stats["missing_days"] = {
        name: days
        for name, partitions in run.plan.inputs.items()
        if not config.inputs[name].sql and (days := [str(each.date) for each in partitions if not each.files])
    }
    return StoredGraph(
        stats=stats,
        types=types,
        num_shards=max(1, num_shards),
        adjacencies=trained,
        held_out=held_out,
        pruned=pruned,
        sessions=session_parts,
        features=feature_parts,
    )
