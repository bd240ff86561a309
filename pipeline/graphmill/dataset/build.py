"""The dataset stage: merge and split the events, number the nodes once, and write the shards of every view."""

import logging
import math
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from graphmill.config.schema import Config
from graphmill.dataset.blocks import Block, count_edge_types, count_edges, make_blocks, require_edges
from graphmill.dataset.cut_sessions import list_items, make_clicks
from graphmill.dataset.filters import add_inner_view, filter_edges
from graphmill.dataset.numbering import Numbering, number_nodes
from graphmill.dataset.periods import find_periods
from graphmill.dataset.shards import EVENTS_PER_SHARD, write_shards
from graphmill.dataset.stats import describe_days, make_stats, with_edge_types
from graphmill.dataset.workspace import NodeList, Workspace
from graphmill.dataset.write_features import write_features
from graphmill.dataset.write_sessions import WrittenSessions, write_sessions
from graphmill.runtime import progress
from graphmill.spark.session import LazySpark
from graphmill.store.outputs import EventShard, NodeType, StoredArray, StoredDataset, StoredGraph
from graphmill.store.records import fingerprint
from graphmill.store.run import Run
from graphmill.store.splits import View, views_of

log = logging.getLogger(__name__)

_BYTES_PER_ROW = 12  # as accepted. A row with longer IDs counts as several


def build_dataset(run: Run, spark: LazySpark, attempt: str) -> StoredDataset:
    config, source, validated = run.config, run.validate.folder, run.validate.output
    if config.sessions:
        spark.size_shuffles(sum(counts.accepted for counts in validated.counts.values()))
    parts = validated.accepted + validated.listed + validated.features + validated.clicks
    size = sum(max(part.rows, part.size // _BYTES_PER_ROW) for part in parts)
    exchange, space = spark.exchange(size), _workspace(run, spark.count_tasks(size), attempt)
    num_rows = [validated.counts[name].accepted for name in config.relations]
    num_shards = config.graph.shards or math.ceil(sum(part.rows for part in validated.accepted) / EVENTS_PER_SHARD) or 1
    with ExitStack() as cleanup:
        cleanup.callback((space.root / space.scratch).delete)
        deleted = [NodeList(source, part, deletes=True) for part in validated.deleted]
        with progress.part(0, 0.3, passes=2):
            blocks = make_blocks(exchange, space, source, validated.accepted)
        with progress.part(0.3, 0.35, passes=4):
            blocks = filter_edges(exchange, space, config, blocks, deleted)
            require_edges(space, blocks)
            periods = find_periods(exchange, space, blocks, num_rows)
            if "inner" in space.views:
                blocks = add_inner_view(exchange, space, blocks, periods)
            by_type = {view: count_edge_types(exchange, space, blocks, view) for view in space.views}
        lists = deleted + [NodeList(source, part) for part in validated.listed + validated.features]
        with progress.part(0.35, 0.4, passes=8):
            clicks = make_clicks(spark.session, run, cleanup) if config.sessions else None
            items = list_items(run, clicks, space) if clicks else []
        with progress.part(0.4, 0.65, passes=4):
            numbering = number_nodes(exchange, space, blocks, lists + items)
        types = numbering.types(validated.integer_types)
        with progress.part(0.65, 0.95, passes=4):
            shards = write_shards(exchange, blocks, periods, numbering, types, num_shards)
        with progress.part(0.95, 1, passes=8):
            features = write_features(exchange, space, source, validated.features, types)
            sessions = write_sessions(run, clicks, items, types, attempt) if clicks else None
    views = {
        view: StoredGraph(
            stats=with_edge_types(
                _stats(run, view, numbering, types, blocks, sessions), space.edge_types, by_type[view]
            ),
            types=[kind.model_copy(update={"degree_column": space.degree_columns[view]}) for kind in types],
            num_shards=num_shards,
            adjacencies=shards.adjacencies(space, view, "learnt"),
            held_out=shards.adjacencies(space, view, "held_out"),
            pruned=shards.adjacencies(space, view, "pruned"),
            seen=shards.adjacencies(space, "gated", "seen"),
            disliked=shards.adjacencies(space, "gated", "disliked"),
            sessions=sessions.parts if sessions else [],
            features=[part for each in features for part in each.parts],
            edge_types=space.edge_types,
        )
        for view in space.views
    }
    if capped := views["gated"].stats["dropped_by_reason"].get("max_degree"):
        log.info("graph.max_degree took %d edges from the busiest nodes", capped)
    digests = [sum(each.digest for each in written) % 2**64 for written in (numbering.ranges, features)]
    content = _content(config, views["gated"], shards.events, digests)
    return StoredDataset(views=views, events=shards.events, content=content)


def _content(config: Config, graph: StoredGraph, events: list[EventShard], digests: list[int]) -> str:
    """The views' CSRs follow from the events. The events' and the sessions' files do not depend on the tasks."""
    shards = sorted(events, key=lambda shard: (shard.direction, shard.first_row))
    columns = [(name, column) for shard in shards for name, column in shard if isinstance(column, StoredArray)]
    checksums = [(name, [part.sha256 for part in column.parts]) for name, column in columns]
    return fingerprint(
        {name: (each.src_type, each.dst_type, each.directed, each.learn) for name, each in config.edges.items()},
        config.sessions and (config.sessions.item_type, config.sessions.every_prefix),
        [(kind.name, kind.count, kind.integer) for kind in graph.types],
        [(shard.direction, shard.first_row) for shard in shards],
        checksums,
        sorted(part.sha256 for part in graph.sessions),
        digests,
        graph.edge_types,
    )


def _workspace(run: Run, num_tasks: int, attempt: str) -> Workspace:
    config, validated = run.config, run.validate.output
    return Workspace(
        root=run.dataset.folder,
        attempt=attempt,
        node_types=config.node_types,
        relations={name: config.edges[name] for name in config.relations},
        id_type=pa.int64() if set(config.node_types) <= set(validated.integer_types) else pa.large_string(),
        num_tasks=num_tasks,
        views=views_of(config),
        unlearnt_owners=config.unlearnt_owners,
        edge_types=validated.edge_types,
    )


def _stats(
    run: Run,
    view: View,
    numbering: Numbering,
    types: list[NodeType],
    blocks: list[Block],
    sessions: WrittenSessions | None,
) -> dict[str, Any]:
    # An ID that is pruned still counts towards max_id.
    largest = [pair for each in numbering.ranges for pair in each.max_ids]
    largest += [pair for block in blocks for pair in block.statuses[view].max_ids]
    largest += sessions.max_ids if sessions else []
    counts = [run.validate.output.counts[name] for name in run.config.relations]
    stats = make_stats(types, largest, *count_edges(numbering.space, blocks, view), counts)
    return stats | ({"sessions": sessions.stats(view)} if sessions else {}) | describe_days(run)
