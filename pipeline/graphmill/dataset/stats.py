"""`stats.json`: the graph's counts, and how many input rows were kept, merged, dropped or rejected."""

from collections import Counter
from typing import Any

from graphmill.store.outputs import NodeType, RowCounts

STATS_VERSION = 1


def make_stats(
    types: list[NodeType],
    max_ids: list[int | None],
    edges: dict[str, int],
    statuses: Counter[str],
    counts: list[RowCounts],
) -> dict[str, Any]:
    rejected = sum((Counter(each.rejected) for each in counts), Counter[str]())
    dropped = sum((Counter(each.dropped) for each in counts), Counter[str]())
    # A dropped or held-out edge counts as one row, and its duplicates as merged.
    dropped += statuses - Counter(held_out=statuses["held_out"])
    num_edges = sum(edges.values())
    return {
        "format_version": STATS_VERSION,
        "num_nodes": sum(kind.count for kind in types),
        "num_edges": num_edges,
        "nodes": {
            kind.name: {"count": kind.count, "max_id": max_id} for kind, max_id in zip(types, max_ids, strict=True)
        },
        "edges": {relation: {"count": count} for relation, count in edges.items()},
        "rows": {
            "read": sum(each.read for each in counts),
            "rejected": rejected.total(),
            "dropped": dropped.total(),
            "held_out": statuses["held_out"],
            "merged": sum(each.accepted for each in counts) - num_edges - statuses.total(),
        },
        "rejected_by_reason": dict(rejected),
        "dropped_by_reason": dict(sorted(dropped.items())),
    }
