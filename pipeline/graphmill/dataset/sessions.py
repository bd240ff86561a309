"""From accepted clicks to stored sessions: cut, filtered, split by time, and counted."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from graphmill.config.sessions import SESSION, SESSIONS, USER, Sessions
from graphmill.dataset.nodes import ID_LIST, read_nodes
from graphmill.dataset.workspace import NodeList, Workspace
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.spark.jobs import Batches, collect, consume, persist_to_disk, query, scan_parts, task_name
from graphmill.spark.partitioning import repartition_by_id
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, Part, SessionPart, SessionSplit
from graphmill.store.parts import TableWriter, parquet_bytes
from graphmill.store.records import Record, write_file
from graphmill.store.run import Run

_ACCEPTED = (
    "session string, user string, item string, time long, place double, file int, line long, in_test_file boolean"
)
_CLICKS_PER_TASK = 2_000_000
_CLICKS_PER_PART = 1 << 16
_CUTOFF_SAMPLE = 200_000
_DAY = 86_400_000_000


class _WrittenSessions(Record):
    part: SessionPart
    # For training, and for the test.
    sessions: tuple[int, int]
    clicks: tuple[int, int]
    examples: tuple[int, int]
    longest: int


def make_clicks(session: SparkSession, run: Run, cleanup: ExitStack) -> DataFrame:
    """Each click with its session, and a status that is null if it is trained on."""
    config, validated = run.config, run.validate.output
    settings = config.sessions
    assert settings
    views = {
        "accepted_clicks": scan_parts(session, run.validate.folder, validated.clicks, _ACCEPTED),
        "deleted": scan_parts(session, run.validate.folder, validated.deleted, ID_LIST),
    }
    types = {"item_type": settings.item_type, "user_type": USER}
    numbers = {key: config.id_types.index(kind) if kind in config.id_types else -1 for key, kind in types.items()}
    clicks = query(session, "cut_sessions", views, gap=settings.gap_microseconds or -1, **numbers)
    if settings.min_length > 1 or settings.min_item_count > 1:
        limits = settings.model_dump(include={"min_length", "min_item_count"})
        clicks = query(session, "filter_sessions", {"clicks": persist_to_disk(clicks, cleanup)}, **limits)
    clicks = persist_to_disk(clicks, cleanup)
    if settings.has_test:
        cutoff = _test_cutoff(session, clicks, settings, validated.counts[SESSIONS].accepted)
        clicks = persist_to_disk(query(session, "split_sessions", {"clicks": clicks}, **cutoff), cleanup)
    return clicks


def list_items(run: Run, clicks: DataFrame, space: Workspace) -> list[NodeList]:
    """The items that are trained on. Their clicks count as edges."""
    assert run.config.sessions
    kind = run.config.node_types.index(run.config.sessions.item_type)

    def write(batches: Batches) -> list[Part]:
        writer = TableWriter(space.root, f"{space.scratch}/items-{task_name()}")
        for batch in batches:
            writer.add(
                pa.record_batch({"type": np.full(len(batch), kind), "id": batch["item"], "degree": batch["count"]})
            )
        return writer.close()

    parts = consume(clicks.where("status IS NULL").groupBy("item").count(), write, Part)
    return [NodeList(space.root, part, has_degrees=True) for part in parts]


def _test_cutoff(session: SparkSession, clicks: DataFrame, settings: Sessions, count: int) -> dict[str, int]:
    found = {"time": 2**63 - 1, "file": 0, "line": 0}
    newest = collect(clicks.where("status IS NULL").agg({"time": "max"}))[0][0] if settings.test_days else None
    if settings.test_days and newest is not None:
        # A session that ends exactly on the cut-off is trained on.
        found["time"] = newest - round(settings.test_days * _DAY) + 1
    elif fraction := settings.test_fraction:
        cutoffs = query(
            session, "session_cutoff", {"clicks": clicks}, fraction=fraction, sample_every=1 + count // _CUTOFF_SAMPLE
        )
        for cutoff in collect(cutoffs):  # none, if the fraction comes to less than one session
            found = cutoff.asDict()
    return found


def write_sessions(
    session: SparkSession, run: Run, clicks: DataFrame, types: list[NodeType], attempt: str
) -> tuple[list[SessionPart], dict[str, Any], list[tuple[int, int | None]]]:
    """Return the parts, what they add to the stats, and the largest item of each status, with its type."""
    settings, nodes = run.config.sessions, read_nodes(session, run.graph.folder, types)
    assert settings
    counts, item_type = run.validate.output.counts[SESSIONS], run.config.node_types.index(settings.item_type)
    by_status = collect(query(session, "count_clicks", {"clicks": clicks}))
    statuses = Counter({row.status: row.num_clicks for row in by_status if row.status not in (None, "held_out")})
    statuses.update(counts.dropped)
    views, num_tasks = {"clicks": clicks, "nodes": nodes}, math.ceil(counts.accepted / _CLICKS_PER_TASK)
    gathered = query(session, "gather_sessions", views, item_type=item_type, first_row=types[item_type].first_row)
    if settings.owners != [SESSION, USER]:
        gathered = gathered.drop("owner")  # which only tells apart the sessions that share an ID
    partitioned = repartition_by_id(gathered, num_tasks, gathered["hash"])
    write = partial(_write, root=run.graph.folder, attempt=attempt, every_prefix=settings.every_prefix)
    written = consume(partitioned.sortWithinPartitions("hash", "id", "use").drop("hash"), write, _WrittenSessions)

    totals = np.zeros((3, 2), np.int64) + sum(np.array([each.sessions, each.clicks, each.examples]) for each in written)
    sessions, kept, examples = totals.tolist()
    longest = max((each.longest for each in written), default=0)
    if longest < 2:
        why = "".join(f", {count:,} {status}" for status, count in sorted(statuses.items()))
        raise InputError(
            f"The click log has no session of two clicks to train on. Of {counts.read:,} clicks, {kept[1]:,} are "
            f"held out{why}.\nCheck the columns under sessions, or loosen its filters and its test split."
        )
    stats = {
        "count": sessions[0],
        "num_items": next(row.num_items for row in by_status if row.status is None),
        "num_examples": examples[0],
        "max_length": longest,
        "num_test_sessions": sessions[1],
        "num_test_examples": examples[1],
        "clicks": {
            "read": counts.read,
            "rejected": sum(counts.rejected.values()),
            "dropped": statuses.total(),
            "held_out": kept[1],
            "kept": kept[0],
        },
        "rejected_by_reason": counts.rejected,
        "dropped_by_reason": dict(sorted(statuses.items())),
    }
    largest = [None if row.max_item is None else int(row.max_item) for row in by_status if row.status != "deleted"]
    return [each.part for each in written], {"sessions": stats}, [(item_type, each) for each in largest]


def _write(batches: Batches, root: Location, attempt: str, every_prefix: bool) -> Iterator[_WrittenSessions]:
    if not (collected := list(batches)):
        return
    table = pa.Table.from_batches(collected)
    lengths, tested = pc.list_value_length(table["items"]).to_numpy(), table["use"].to_numpy() != SessionSplit.train
    _, starts = np.unique(lengths.cumsum() // _CLICKS_PER_PART, return_index=True)
    for number, (start, stop) in enumerate(zip(starts, [*starts[1:], len(table)], strict=True)):
        chunk, sizes, is_test = table[start:stop], lengths[start:stop], tested[start:stop]
        file = write_file(root, f"{attempt}/sessions/part-{task_name()}-{number:05d}.parquet", parquet_bytes(chunk))
        yield _WrittenSessions(
            part=SessionPart(**dict(file), rows=len(chunk), num_users=len(chunk) - chunk["user"].null_count),
            sessions=_train_and_test(np.ones_like(sizes), is_test),
            clicks=_train_and_test(sizes, is_test),
            examples=_train_and_test(sizes - 1 if every_prefix else sizes > 1, is_test),
            longest=int(sizes[~is_test].max(initial=0)),
        )


def _train_and_test(counts: Array, is_test: Array) -> tuple[int, int]:
    return int(counts[~is_test].sum()), int(counts[is_test].sum())
