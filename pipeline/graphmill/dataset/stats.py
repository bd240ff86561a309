"""`stats.json`: the graph's counts, and how many input rows were kept, merged, dropped or rejected."""

from collections import Counter
from typing import Any

from graphmill.runtime.arrays import Array
from graphmill.store.outputs import NodeType, RowCounts
from graphmill.store.run import Run

STATS_VERSION = 1


def make_stats(
    types: list[NodeType],
    largest: list[tuple[int, int | None]],
    edges: dict[str, int],
    statuses: Counter[str],
    counts: list[RowCounts],
) -> dict[str, Any]:
    """`largest` has IDs with their type's number, and None for one that is no whole number."""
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
            kind.name: {"count": kind.count, "max_id": _max_id(largest, number) if kind.count else None}
            for number, kind in enumerate(types)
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


def with_edge_types(stats: dict[str, Any], names: dict[str, list[str]], counts: dict[str, Array]) -> dict[str, Any]:
    """Both are by relation. A type with no edge left is not shown."""
    edges = dict(stats["edges"])
    for relation in names:
        pairs = zip(names[relation], counts[relation].tolist(), strict=True)
        found = {name: {"count": count} for name, count in pairs if count}
        edges[relation] = edges[relation] | {"num_edge_types": len(found), "edge_types": found}
    return stats | {"edges": edges}


def describe_days(run: Run) -> dict[str, Any]:
    return {
        "left_out_days": [day.model_dump(mode="json") for day in run.validate.output.left_out],
        "missing_days": {
            name: days
            for name, partitions in run.plan.inputs.items()
            if not run.config.inputs[name].sql and (days := [str(each.date) for each in partitions if not each.files])
        },
    }


def _max_id(largest: list[tuple[int, int | None]], kind: int) -> int | None:
    values = [value for its_kind, value in largest if its_kind == kind]
    return None if None in values else max(filter(None, values), default=0)
