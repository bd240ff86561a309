"""The executors' side of validation: sorting judged rows into files."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.spark.jobs import Batches, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record

DROP_REASONS = ("zero_weight",)
_EXAMPLES = 5


class Tally(Record):
    file: int
    reason: str | None
    rows: int


class Rejection(Record):
    relation: str
    file: str
    line: int | None  # a query's rows have none
    reason: str
    value: str | None


class Sorted(Record):
    """What one task wrote and counted."""

    accepted: list[Part]
    clicks: list[Part]
    rejected: list[Part]
    tallies: list[Tally]
    examples: list[Rejection]


def sort_rows(
    batches: Batches,
    root: Location,
    attempt: str,
    relations: list[str],
    urls: list[str],
    num_relations: int,
    test_files: list[int],
) -> Iterator[Sorted]:
    """Write accepted rows for the graph stage, and rejected ones to the quarantine. Clicks follow the relations."""
    clicks = TableWriter(root, f"{attempt}/accepted/clicks/part-{task_name()}")
    accepted = TableWriter(root, f"{attempt}/accepted/part-{task_name()}")
    rejected = TableWriter(root, f"{attempt}/rejected/part-{task_name()}")
    counts: Counter[tuple[int, str | None]] = Counter()
    examples: dict[tuple[str, str], list[Rejection]] = {}
    for batch in batches:
        groups = pa.table(batch).group_by(["file", "reason"], use_threads=False).aggregate([([], "count_all")])
        counts.update({(row["file"], row["reason"]): row["count_all"] for row in groups.to_pylist()})
        fine = batch["reason"].is_null()
        is_edge = pc.less(batch["relation"], num_relations)
        accepted.add(batch.select(["relation", "src", "dst", "weight", "time"]).filter(pc.and_(fine, is_edge)))
        clicked = batch.select(["src", "user", "dst", "time", "place", "file", "line"]).filter(
            pc.and_not(fine, is_edge)
        )
        clicked = clicked.append_column("in_test_file", pc.is_in(clicked["file"], pa.array(test_files, pa.int32())))
        clicks.add(clicked.rename_columns({"src": "session", "dst": "item"}))
        bad = batch.filter(pc.invert(pc.or_(fine, pc.is_in(batch["reason"], pa.array(DROP_REASONS)))))
        if not bad.num_rows:
            continue
        named = {
            "relation": pa.array(relations).take(bad["relation"]),
            "file": pa.array(urls).take(bad["file"]),
        }
        quarantined = pa.record_batch(named | {name: bad[name] for name in ("line", "reason", "value")})
        rejected.add(quarantined)
        for reason in quarantined["reason"].unique():
            for row in quarantined.filter(pc.equal(quarantined["reason"], reason))[:_EXAMPLES].to_pylist():
                kept = examples.setdefault((row["relation"], row["reason"]), [])
                if len(kept) < _EXAMPLES:
                    kept.append(Rejection(**row))
    yield Sorted(
        accepted=accepted.close(),
        clicks=clicks.close(),
        rejected=rejected.close(),
        tallies=[Tally(file=file, reason=reason, rows=rows) for (file, reason), rows in counts.items()],
        examples=[example for kept in examples.values() for example in kept],
    )
