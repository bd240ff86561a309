"""The graph stage: merge and filter the edges, number the nodes, and write the CSR shards."""

import logging
import math
from collections.abc import Iterable
from contextlib import ExitStack

import pyarrow as pa

from graphmill.dataset.edges import count_edges, merge_edges
from graphmill.dataset.filters import filter_edges
from graphmill.dataset.nodes import write_features
from graphmill.dataset.numbering import number_nodes
from graphmill.dataset.sessions import list_items, make_clicks, write_sessions
from graphmill.dataset.shards import ARCS_PER_SHARD, write_shards
from graphmill.dataset.stats import make_stats
from graphmill.dataset.workspace import NodeList, Workspace
from graphmill.runtime import progress
from graphmill.spark.session import LazySpark
from graphmill.store.outputs import StoredGraph
from graphmill.store.run import Run

log = logging.getLogger(__name__)

_BYTES_PER_ROW = 12  # as accepted. A row with longer IDs counts as several


def build_graph(run: Run, spark: LazySpark, attempt: str) -> StoredGraph:
    config, source, validated = run.config, run.validate.folder, run.validate.output
    if config.sessions or validated.features:
        spark.size_shuffles(sum(counts.accepted for counts in validated.counts.values()))
    exchange, space = spark.exchange, _workspace(run, spark, attempt)
    with ExitStack() as cleanup:
        cleanup.callback((space.root / space.scratch).delete)
        deleted = [NodeList(source, part, deletes=True) for part in validated.deleted]
        with progress.part(0, 0.3, passes=2):
            blocks = merge_edges(exchange, space, source, validated.accepted, timed=bool(config.evaluate.holdout))
        with progress.part(0.3, 0.35, passes=4):
            blocks = filter_edges(exchange, space, config, blocks, deleted)
        kept, statuses = count_edges(space, blocks)
        lists = deleted + [NodeList(source, part) for part in validated.listed + validated.features]
        with progress.part(0.35, 0.4, passes=8):
            clicks = make_clicks(spark.session, run, cleanup) if config.sessions else None
            lists += list_items(run, clicks, space) if clicks else []
        with progress.part(0.4, 0.65, passes=4):
            numbering = number_nodes(exchange, space, blocks, lists)
        types = numbering.types(validated.integer_types)
        num_shards = config.graph.shards or math.ceil(2 * (sum(kept.values()) + statuses.total()) / ARCS_PER_SHARD) or 1
        with progress.part(0.65, 0.95, passes=4):
            trained, held_out, pruned = write_shards(exchange, blocks, numbering, types, num_shards)
        with progress.part(0.95, 1, passes=8):
            features = write_features(spark.session, run, types, attempt) if validated.features else []
            sessions, session_stats, clicked = (
                write_sessions(spark.session, run, clicks, types, attempt) if clicks else ([], {}, [])
            )
    if statuses["max_degree"]:
        log.info("graph.max_degree took %d edges from the busiest nodes", statuses["max_degree"])
    # An ID that is held out or pruned still counts towards max_id.
    largest = [pair for each in numbering.ranges for pair in each.max_ids] + clicked
    largest += [pair for each in blocks for pair in each.max_ids]
    max_ids = [
        _max_id(each for kind, each in largest if kind == n) if types[n].count else None for n in range(len(types))
    ]
    stats = make_stats(types, max_ids, kept, statuses, [validated.counts[name] for name in config.relations])
    stats |= session_stats
    stats["left_out_days"] = [day.model_dump(mode="json") for day in validated.left_out]
    stats["missing_days"] = {
        name: days
        for name, partitions in run.plan.inputs.items()
        if not config.inputs[name].sql and (days := [str(each.date) for each in partitions if not each.files])
    }
    return StoredGraph(
        stats=stats,
        types=types,
        num_shards=num_shards,
        adjacencies=trained,
        held_out=held_out,
        pruned=pruned,
        sessions=sessions,
        features=features,
    )


def _workspace(run: Run, spark: LazySpark, attempt: str) -> Workspace:
    config, validated = run.config, run.validate.output
    parts = validated.accepted + validated.listed + validated.features + validated.clicks
    return Workspace(
        root=run.graph.folder,
        attempt=attempt,
        node_types=config.node_types,
        relations={name: config.edges[name] for name in config.relations},
        id_type=pa.int64() if set(config.node_types) <= set(validated.integer_types) else pa.large_string(),
        num_tasks=spark.count_tasks(sum(max(part.rows, part.size // _BYTES_PER_ROW) for part in parts)),
    )


def _max_id(largest: Iterable[int | None]) -> int | None:
    values = list(largest)
    return None if None in values else max(filter(None, values), default=0)
