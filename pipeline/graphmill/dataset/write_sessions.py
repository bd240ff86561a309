"""The sessions as they are stored, with their items by index, and their counts in each view."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.sessions import SESSION, SESSIONS, USER
from graphmill.dataset.cut_sessions import Ending, SplitClicks
from graphmill.dataset.nodes import read_nodes
from graphmill.dataset.workspace import NodeList
from graphmill.errors import InputError
from graphmill.runtime.arrays import Array
from graphmill.spark.jobs import Batches, collect, consume, query, task_name
from graphmill.spark.partitioning import repartition_by_id
from graphmill.store.location import Location
from graphmill.store.outputs import NodeType, RowCounts, SessionPart
from graphmill.store.parts import parquet_bytes
from graphmill.store.records import Record, write_file
from graphmill.store.run import Run
from graphmill.store.splits import SPLITS_OF, Split, View

_CLICKS_PER_TASK = 2_000_000
_CLICKS_PER_PART = 1 << 16


class _WrittenPart(Record):
    """The lists go by `Split`."""

    part: SessionPart
    sessions: list[int]
    clicks: list[int]
    examples: list[int]
    longest: list[int]


@dataclass(frozen=True)
class WrittenSessions:
    written: list[_WrittenPart]
    counts: RowCounts
    dropped: Counter[str]
    num_items: dict[View, int]
    max_ids: list[tuple[int, int | None]]  # the items' type, and the largest ID of each status

    @property
    def parts(self) -> list[SessionPart]:
        return [each.part for each in self.written]

    def stats(self, view: View) -> dict[str, Any]:
        learnt = SPLITS_OF[view]
        tested = [split for split in Split if split not in learnt]

        def total(what: str, splits: Sequence[Split]) -> int:
            return sum(getattr(each, what)[split] for each in self.written for split in splits)

        return {
            "count": total("sessions", learnt),
            "num_items": self.num_items[view],
            "num_examples": total("examples", learnt),
            "max_length": max((each.longest[split] for each in self.written for split in learnt), default=0),
            "num_test_sessions": total("sessions", tested),
            "num_test_examples": total("examples", tested),
            "clicks": {
                "read": self.counts.read,
                "rejected": sum(self.counts.rejected.values()),
                "dropped": self.dropped.total(),
                "held_out": total("clicks", tested),
                "kept": total("clicks", learnt),
            },
            "rejected_by_reason": self.counts.rejected,
            "dropped_by_reason": dict(sorted(self.dropped.items())),
        }


def write_sessions(
    run: Run, clicks: SplitClicks, items: list[NodeList], types: list[NodeType], attempt: str
) -> WrittenSessions:
    settings, session = run.config.sessions, clicks.frame.sparkSession
    assert settings
    counts, item_type = run.validate.output.counts[SESSIONS], run.config.node_types.index(settings.item_type)
    views = {"clicks": clicks.frame, "nodes": read_nodes(session, run.dataset.folder, types)}
    gathered = query(session, "gather_sessions", views, item_type=item_type, first_row=types[item_type].first_row)
    if settings.owners != [SESSION, USER]:
        gathered = gathered.drop("owner")  # which only tells apart the sessions that share an ID
    partitioned = repartition_by_id(gathered, math.ceil(counts.accepted / _CLICKS_PER_TASK), gathered["hash"])
    write = partial(_write, run.dataset.folder, attempt, clicks.starts, settings.every_prefix)
    written = consume(partitioned.sortWithinPartitions("hash", "id", "split").drop("hash"), write, _WrittenPart)

    by_status = collect(query(session, "count_clicks", {"clicks": clicks.frame}))
    dropped = Counter({row.status: row.num_clicks for row in by_status if row.status not in (None, "held_out")})
    dropped.update(counts.dropped)
    num_gated = sum(row.num_items for row in by_status if row.status is None)
    num_items: dict[View, int] = {
        "inner": num_gated,
        "gated": num_gated,
        "final": sum(each.part.rows for each in items),
    }
    largest = [None if row.max_item is None else int(row.max_item) for row in by_status if row.status != "deleted"]
    sessions = WrittenSessions(written, counts, dropped, num_items, [(item_type, each) for each in largest])
    if (stats := sessions.stats("gated"))["max_length"] < 2:
        why = "".join(f", {count:,} {status}" for status, count in sorted(dropped.items()))
        raise InputError(
            f"The click log has no session of two clicks to train on. Of {counts.read:,} clicks, "
            f"{stats['clicks']['held_out']:,} are held out{why}.\n"
            "Check the columns under sessions, or loosen its filters and its test split."
        )
    return sessions


def _write(
    root: Location, attempt: str, starts: dict[Split, Ending], every_prefix: bool, batches: Batches
) -> Iterator[_WrittenPart]:
    if not (collected := list(batches)):
        return
    table = pa.Table.from_batches(collected).combine_chunks()
    splits, lengths = _with_periods(table, starts), pc.list_value_length(table["items"]).to_numpy()
    table = table.set_column(table.column_names.index("split"), "split", pa.array(splits))
    _, firsts = np.unique(lengths.cumsum() // _CLICKS_PER_PART, return_index=True)
    for number, (start, stop) in enumerate(zip(firsts, [*firsts[1:], len(table)], strict=True)):
        chunk = table[start:stop]
        file = write_file(root, f"{attempt}/sessions/part-{task_name()}-{number:05d}.parquet", parquet_bytes(chunk))
        sizes = [lengths[start:stop][splits[start:stop] == split] for split in sorted(Split)]
        yield _WrittenPart(
            part=SessionPart(**dict(file), rows=len(chunk), num_users=len(chunk) - chunk["user"].null_count),
            sessions=[len(each) for each in sizes],
            clicks=[int(each.sum()) for each in sizes],
            examples=[int(np.sum(each - 1 if every_prefix else each > 1)) for each in sizes],
            longest=[int(each.max(initial=0)) for each in sizes],
        )


def _with_periods(sessions: pa.Table, starts: dict[Split, Ending]) -> Array:
    """Each session's `Split`. So far it tells only which are held out."""
    splits: Array = sessions["split"].to_numpy().astype(np.int8)
    is_learnt = splits == Split.earlier
    times, files, lines = (each.to_numpy() for each in sessions["ending"].flatten())
    for split, (time, file, line) in starts.items():
        is_later_line = (files > file) | (files == file) & (lines >= line)
        splits[is_learnt & ((times > time) | (times == time) & is_later_line)] = split
    return splits
