"""The executors' side of validation: reading splits into rows, and sorting judged rows into files."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.ingest.read import Split, read_split
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record

INPUT_ROWS = (
    "relation int, file int, line long, src string, dst string, weight string, time long, problem string, text string"
)
_READ = {
    "line": pa.int64(),
    "src": pa.string(),
    "dst": pa.string(),
    "weight": pa.string(),
    "time": pa.int64(),
    "problem": pa.string(),
    "text": pa.string(),
}
DROP_REASONS = ("zero_weight",)
_EXAMPLES = 5


@dataclass(frozen=True)
class Source:
    """A split, with the numbers that its rows carry through Spark in place of names."""

    relation: int
    file: int
    split: Split
    lines_before: int = 0


class Tally(Record):
    file: int
    reason: str | None
    rows: int


class Rejection(Record):
    relation: str
    file: str
    line: int
    reason: str
    value: str | None


class Sorted(Record):
    """What one task wrote and counted."""

    accepted: list[Part]
    rejected: list[Part]
    tallies: list[Tally]
    examples: list[Rejection]


def read_rows(source: Source) -> Iterator[pa.RecordBatch]:
    for batch in read_split(source.split, source.lines_before):
        count = batch.num_rows
        numbers = {"relation": source.relation, "file": source.file}
        columns = {name: pa.array(np.full(count, number, np.int32)) for name, number in numbers.items()}
        for name, kind in _READ.items():
            columns[name] = batch[name] if name in batch.schema.names else pa.nulls(count, kind)
        yield pa.record_batch(columns)


def sort_rows(
    batches: Batches, root: Location, attempt: str, relations: list[str], urls: list[str]
) -> Iterator[Sorted]:
    """Write accepted rows for the graph stage, and rejected ones to the quarantine."""
    accepted = TableWriter(root, f"{attempt}/accepted/part-{task_name()}")
    rejected = TableWriter(root, f"{attempt}/rejected/part-{task_name()}")
    counts: Counter[tuple[int, str | None]] = Counter()
    examples: dict[tuple[str, str], list[Rejection]] = {}
    for batch in batches:
        groups = pa.table(batch).group_by(["file", "reason"], use_threads=False).aggregate([([], "count_all")])
        counts.update({(row["file"], row["reason"]): row["count_all"] for row in groups.to_pylist()})
        fine = batch["reason"].is_null()
        accepted.add(batch.select(["relation", "src", "dst", "weight", "time"]).filter(fine))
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
        rejected=rejected.close(),
        tallies=[Tally(file=file, reason=reason, rows=rows) for (file, reason), rows in counts.items()],
        examples=[example for kept in examples.values() for example in kept],
    )
