"""The executors' side of validation: applying the rules to rows, and writing the accepted and the rejected apart."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Relation
from graphmill.ingest.audit import Audit
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.read.rules import DISLIKED, UNLEARNT
from graphmill.ingest.sources import InputSplit, Origin
from graphmill.spark.jobs import Batches, task_name
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import TableWriter
from graphmill.store.records import Record


class WrittenRows(Record):
    """What one task wrote and found."""

    accepted: list[Part]
    clicks: list[Part]
    rejected: list[Part]
    audit: Audit


@dataclass(frozen=True)
class RowWriter:
    """Writes accepted rows for the dataset stage, and rejected ones to the quarantine."""

    root: Location
    attempt: str
    rules: Mapping[str, TypeRule]
    dropped: list[str]

    def write_files(self, numbered: tuple[int, list[InputSplit]]) -> WrittenRows:
        number, sources = numbered
        integer_types = {kind for kind, rule in self.rules.items() if rule.ids.integer}
        batches = ((source.origin, batch) for source in sources for batch in source.read(integer_types))
        return self._write(batches, f"{number:05d}-{task_name()}")

    def write_query(self, origin: Origin, batches: Batches) -> list[WrittenRows]:
        return [self._write(((origin, origin.conform(batch)) for batch in batches), f"query-{task_name()}")]

    def _write(self, batches: Iterable[tuple[Origin, pa.RecordBatch]], name: str) -> WrittenRows:
        def writer(folder: str) -> TableWriter:
            return TableWriter(self.root, f"{self.attempt}/{folder}/part-{name}")

        accepted: dict[int, TableWriter] = {}  # by relation, since some may have integer IDs and others text
        clicks, rejected, audit = writer("accepted/clicks"), writer("rejected"), Audit()
        for origin, raw in batches:
            batch = audit.apply_rules(origin, raw, self.rules)
            is_accepted = batch["reason"].is_null()
            if isinstance(origin.settings, Relation):
                own = accepted.setdefault(origin.relation_number, writer(f"accepted/{origin.relation_number}"))
                own.add(self._events(batch))
            else:
                clicked = batch.select(["src", "user", "dst", "time", "place", "file", "line"]).filter(is_accepted)
                clicked = clicked.set_column(0, "src", clicked["src"].cast(pa.string()))
                clicked = clicked.set_column(2, "dst", clicked["dst"].cast(pa.string()))
                clicked = clicked.append_column("in_test_file", pa.repeat(origin.in_test_file, len(clicked)))
                clicks.add(clicked.rename_columns({"src": "session", "dst": "item"}))
            is_not_rejected = pc.or_(is_accepted, pc.is_in(batch["reason"], pa.array(self.dropped)))
            if len(bad := batch.select(["line", "reason", "value"]).filter(pc.invert(is_not_rejected))):
                named = {"relation": pa.repeat(origin.relation, len(bad)), "file": pa.repeat(origin.url, len(bad))}
                rejected.add(pa.record_batch(named | dict(zip(bad.schema.names, bad.columns, strict=True))))
        parts = [part for each in accepted.values() for part in each.close()]
        return WrittenRows(accepted=parts, clicks=clicks.close(), rejected=rejected.close(), audit=audit)

    def _events(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The accepted rows, those that were only seen with a weight of 0, and the dislikes with -1."""
        kind = "edge_type" if "edge_type" in batch.schema.names else "kind"
        events, reasons = batch.select(["relation", "src", "dst", "weight", "time", kind]), batch["reason"]
        if reasons.null_count == len(batch):
            return events
        is_unlearnt = pc.is_in(reasons, pa.array([each for each in UNLEARNT if each in self.dropped]))
        weights = pc.if_else(is_unlearnt, pc.if_else(pc.equal(reasons, DISLIKED), -1.0, 0.0), events["weight"])
        return events.set_column(3, "weight", weights).filter(pc.or_(reasons.is_null(), is_unlearnt))
