"""Row counts by reject reason, with examples. Each task keeps an audit, and the driver merges them. Needs no Spark."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.config.edges import Relation
from graphmill.config.sessions import USER
from graphmill.config.validation import Validation
from graphmill.errors import printable
from graphmill.ingest.findings import Finding
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.joins import Joins
from graphmill.ingest.read import Split
from graphmill.ingest.read.diagnostics import largest_ids
from graphmill.ingest.read.id_profile import IdProfile
from graphmill.ingest.read.ids import read_listed
from graphmill.ingest.read.rules import ZERO_WEIGHT, IdRule, classify_rows
from graphmill.ingest.sources import Origin, RunInput, first_few
from graphmill.store.outputs import RowCounts
from graphmill.store.records import Record

_EXAMPLES = 3
_ACCEPTED = ""  # in place of a reason


class BadRow(Record):
    origin: int
    line: int | None  # a query's rows have none
    value: str | None


class IdColumn(BaseModel):
    type: str | None  # None for session IDs
    profile: IdProfile = IdProfile()


def drop_reasons(settings: Validation) -> list[str]:
    return [ZERO_WEIGHT, *settings.drop]


class Audit(BaseModel):
    rows: dict[int, Counter[str]] = {}  # by origin and reason
    examples: dict[str, dict[str, list[BadRow]]] = {}  # by relation and reason
    columns: dict[str, IdColumn] = {}  # those with text IDs, by config key
    largest: dict[int, list[int]] = {}  # by origin whose first row may be a size line
    joins: Joins = Joins()

    def apply_rules(self, origin: Origin, batch: pa.RecordBatch, rules: Mapping[str, TypeRule]) -> pa.RecordBatch:
        """Return the batch with each row's `reason` and `value`."""
        columns = _id_columns(origin, rules)
        ends = {role: rule.ids if (rule := columns[role][1]) else IdRule() for role in ("src", "dst")}
        batch = accepted = classify_rows(batch, ends)
        counts = self.rows.setdefault(origin.number, Counter())
        if batch["reason"].null_count < len(batch):
            accepted = batch.filter(batch["reason"].is_null())
            for entry in batch["reason"].drop_null().value_counts().to_pylist():
                reason = entry["values"]
                counts[reason] += entry["counts"]
                first = batch.select(["line", "value"]).filter(pc.equal(batch["reason"], reason))[:_EXAMPLES]
                self._keep(origin.relation, reason, [BadRow(origin=origin.number, **row) for row in first.to_pylist()])
        counts[_ACCEPTED] += len(accepted)
        for role, (key, rule) in columns.items():
            self._profile_ids(key, rule, accepted[role], origin.url, accepted["line"])
        if origin.first_row:
            self._update_largest(origin.number, largest_ids(accepted, origin.first_row))
        return batch

    def read_list(self, key: str, rule: TypeRule, split: Split) -> Iterator[pa.RecordBatch]:
        """Yield the batches of a file that lists nodes by `id`. Its first bad line is an error."""
        for batch in read_listed(split, *rule.ids):
            self._profile_ids(key, rule, batch["id"], split.file.url, batch["line"])
            yield batch

    def merge(self, others: Iterable["Audit"]) -> None:
        for other in others:
            self.joins.merge(other.joins)
            for origin, counts in other.rows.items():
                self.rows.setdefault(origin, Counter()).update(counts)
            for relation, by_reason in other.examples.items():
                for reason, examples in by_reason.items():
                    self._keep(relation, reason, examples)
            for key, column in other.columns.items():
                self.columns.setdefault(key, IdColumn(type=column.type)).profile.merge(column.profile)
            for origin, largest in other.largest.items():
                self._update_largest(origin, largest)

    def counts(self, inputs: RunInput) -> dict[str, RowCounts]:
        reasons: dict[str, Counter[str]] = {relation: Counter() for relation in inputs.config.inputs}
        newest: dict[str, int] = {}
        for origin in inputs.origins:
            rows = self.rows.get(origin.number, Counter())
            reasons[origin.relation] += rows
            if origin.date == inputs.date:
                newest[origin.relation] = newest.get(origin.relation, 0) + rows.total()
        dropped = drop_reasons(inputs.config.validation)
        return {
            relation: RowCounts(
                read=rows.total(),
                newest=newest.get(relation),
                rejected={reason: rows[reason] for reason in sorted(rows) if reason not in (_ACCEPTED, *dropped)},
                dropped={reason: rows[reason] for reason in sorted(rows) if reason in dropped},
            )
            for relation, rows in reasons.items()
        }

    def findings(self, inputs: RunInput) -> list[Finding]:
        return list(self.joins.findings(inputs))

    def warnings(self, inputs: RunInput) -> list[str]:
        """Signs that input which passes the rules was misread."""
        size_lines, emptied = [], []
        for origin in inputs.origins:
            rows = self.rows.get(origin.number, Counter())
            largest = self.largest.get(origin.number, [-1, -1])
            if origin.first_row and (warning := origin.first_row.warning(rows.total() - 1, largest)):
                size_lines.append(f"{origin.url} {printable(warning)}")
            reasons = [reason for reason in inputs.config.validation.drop if rows[reason]]
            if reasons and not rows[_ACCEPTED]:
                emptied.append(
                    f"{origin.url}: none of its {rows.total():,} rows is left after validation.drop "
                    f"({', '.join(reasons)}). Check the job that wrote it."
                )
        about_ids = [
            warning
            for key, column in self.columns.items()
            for warning in column.profile.warnings(key, f"id_type: {{{column.type}: int}}" if column.type else "")
        ]
        return [*inputs.warnings, *first_few(size_lines), *first_few(emptied), *about_ids]

    def _profile_ids(self, key: str, rule: TypeRule | None, ids: pa.Array, url: str, lines: pa.Array) -> None:
        if rule:
            ids, lines = self.joins.add(key, rule, ids, url, lines)
        if rule and rule.ids.integer:
            return
        self.columns.setdefault(key, IdColumn(type=rule and rule.type)).profile.add(ids, url, lines)

    def _keep(self, relation: str, reason: str, examples: list[BadRow]) -> None:
        kept = self.examples.setdefault(relation, {}).setdefault(reason, [])
        kept += examples[: _EXAMPLES - len(kept)]

    def _update_largest(self, origin: int, largest: list[int]) -> None:
        self.largest[origin] = list(map(max, largest, self.largest.get(origin, largest)))


def _id_columns(origin: Origin, rules: Mapping[str, TypeRule]) -> dict[str, tuple[str, TypeRule | None]]:
    """For each column of IDs in a batch: its config key, and its type's rule."""
    if isinstance(settings := origin.settings, Relation):
        kinds = {"src": settings.src_type, "dst": settings.dst_type}
        return {role: (f"edges.{origin.relation}.{role}", rules[kind]) for role, kind in kinds.items()}
    columns = {"src": ("sessions.session", None), "dst": ("sessions.item", rules[settings.item_type])}
    if settings.cut_by_gap:  # the user stands in for the session
        return columns | {"src": ("sessions.user", rules[USER])}
    return columns | ({"user": ("sessions.user", rules[USER])} if USER in settings.owners else {})
