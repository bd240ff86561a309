"""Row counts by reason, and what the IDs look like. Each task keeps an audit, and the driver merges them."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from graphmill.config.edges import MAX_EDGE_TYPES, Relation
from graphmill.config.sessions import USER
from graphmill.config.validation import Validation
from graphmill.errors import InputError
from graphmill.ingest.findings import Finding, last_few
from graphmill.ingest.id_rules import TypeRule
from graphmill.ingest.joins import Joins
from graphmill.ingest.read import Split
from graphmill.ingest.read.diagnostics import Extent
from graphmill.ingest.read.id_profile import IdExample, IdProfile, odd_listed_rows, odd_rows
from graphmill.ingest.read.ids import read_listed
from graphmill.ingest.read.rules import DISLIKED, NEGATIVE_WEIGHT, UNLEARNT, ZERO_WEIGHT, IdRule, classify_rows
from graphmill.ingest.sentinels import Sentinels
from graphmill.ingest.sources import FUTURE_TIME, Origin, RunInput
from graphmill.store.outputs import RowCounts
from graphmill.store.records import Record

_EXAMPLES = 3
_ACCEPTED = ""  # in place of a reason
# Fewer rows than these may all be guests', or all come from one wrong clock.
_MIN_DROPPED_ROWS = 50
_MIN_FUTURE_ROWS = 10
_MAX_FUTURE_SHARE = 0.25  # of a file's rows
_MIN_FUTURE_DAY_SHARE = 0.05  # a smaller file may be that of one till with a wrong clock
_MIN_DAY_ROWS = 100  # to judge a day's IDs without the rest of the window


class BadRow(Record):
    origin: int
    line: int | None  # a query's rows have none
    value: str | None


class DayIds(BaseModel):
    profile: IdProfile = IdProfile()  # which stays empty if the IDs are integers
    sentinels: Sentinels = Sentinels()

    def merge(self, other: "DayIds") -> None:
        self.profile.merge(other.profile)
        self.sentinels.merge(other.sentinels)


class IdColumn(BaseModel):
    """Kept by day, because a long window hides one bad day's share of the rows."""

    type: str | None  # None for session IDs
    days: dict[str, DayIds] = {}  # the undated files count as one day

    def on(self, date: dt.date | None) -> DayIds:
        day = str(date or "")
        return self.days.get(day) or self.days.setdefault(day, DayIds())

    def whole(self) -> DayIds:
        whole = DayIds()
        for day in self.days.values():
            whole.merge(day)
        return whole

    def findings(self, key: str) -> list[Finding]:
        """Those of the whole column, or else those of its days."""

        def among(ids: DayIds, title: str) -> list[Finding]:
            return [*ids.profile.findings(title), *ids.sentinels.findings(title, self.type)]

        large = (date for date, day in self.days.items() if day.sentinels.rows >= _MIN_DAY_ROWS)
        by_day = (among(self.days[date], f"{key} on {date}" if date else key) for date in large)
        return among(self.whole(), key) or [finding for found in by_day for finding in found]


def drop_reasons(settings: Validation) -> list[str]:
    return [ZERO_WEIGHT, DISLIKED, FUTURE_TIME, *settings.drop]


class Audit(BaseModel):
    rows: dict[int, Counter[str]] = {}  # by origin and reason
    examples: dict[str, dict[str, list[BadRow]]] = {}  # by relation and reason
    columns: dict[str, IdColumn] = {}  # by config key
    extents: dict[int, Extent] = {}  # by origin whose first row may be no edge
    future: dict[int, BadRow] = {}  # by origin: its first row that is dated in the future
    joins: Joins = Joins()
    edge_types: dict[str, set[str]] = {}  # by relation

    def apply_rules(self, origin: Origin, batch: pa.RecordBatch, rules: Mapping[str, TypeRule]) -> pa.RecordBatch:
        """Return the batch with each row's `reason` and `value`."""
        columns = {role: (key, rules[kind] if kind else None) for role, (key, kind) in _id_columns(origin).items()}
        ends = {role: rule.ids if (rule := columns[role][1]) else IdRule() for role in ("src", "dst")}
        batch = judged = classify_rows(batch, ends)
        counts = self.rows.setdefault(origin.number, Counter())
        if batch["reason"].null_count < len(batch):
            # A dislike with a damaged ID would ban nothing, so its IDs are judged with those of the accepted rows.
            judged = batch.filter(pc.equal(batch["reason"], DISLIKED).fill_null(True))
            seen = batch.filter(pc.is_in(batch["reason"], pa.array([ZERO_WEIGHT, NEGATIVE_WEIGHT])))
            for role, (_, rule) in columns.items():
                if rule:
                    self.joins.find_near_misses(rule, seen[role], origin.url, seen["line"])
            for entry in batch["reason"].drop_null().value_counts().to_pylist():
                reason = entry["values"]
                counts[reason] += entry["counts"]
                first = batch.select(["line", "value"]).filter(pc.equal(batch["reason"], reason))[:_EXAMPLES]
                examples = [BadRow(origin=origin.number, **row) for row in first.to_pylist()]
                self._keep(origin.relation, reason, examples)
                if reason == FUTURE_TIME:
                    self.future.setdefault(origin.number, examples[0])
        if "edge_type" in batch.schema.names:
            stored = batch.filter(pc.is_in(batch["reason"], pa.array([None, *UNLEARNT])))
            self._add_edge_types(origin.relation, stored["edge_type"].unique().to_pylist(), origin.url)
        counts[_ACCEPTED] += batch["reason"].null_count
        for role, (key, rule) in columns.items():
            self._profile_ids(key, rule, judged[role], origin.url, judged["line"], origin.date)
        if origin.first_row and not origin.first_row.is_settled(self.extents.get(origin.number, Extent())):
            self._extend(origin.number, origin.first_row.extent_below(judged))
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
                days = self.columns.setdefault(key, IdColumn(type=column.type)).days
                for date, day in column.days.items():
                    days.setdefault(date, DayIds()).merge(day)
            for origin, extent in other.extents.items():
                self._extend(origin, extent)
            self.future = other.future | self.future
            for relation, names in other.edge_types.items():
                self._add_edge_types(relation, names, "its input")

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
        """Signs that input which passes the rules would give a wrong result."""
        found = [*inputs.findings, *self._about_rows(inputs), *self._about_tables(inputs), *self._about_spellings()]
        for key, column in self.columns.items():
            found += column.findings(key)
            if key.startswith(("nodes.", "features.")):
                found += odd_listed_rows(column.whole().profile)
        said = {finding.name for finding in found}  # the joins see two spellings too, and know no line
        return [*last_few(found), *(finding for finding in self.joins.findings(inputs) if finding.name not in said)]

    def _about_rows(self, inputs: RunInput) -> Iterator[Finding]:
        """Files and days that are not what they should be, though each of their rows is allowed."""
        units: dict[object, list[Origin]] = {}  # a day's files are judged together, since one may hold just the guests
        day_rows = Counter[tuple[str, dt.date | None]]()
        for origin in inputs.origins:
            day_rows[origin.relation, origin.date] += self.rows.get(origin.number, Counter()).total()
        for origin in inputs.origins:
            units.setdefault((origin.relation, origin.date or origin.url), []).append(origin)
            rows = self.rows.get(origin.number, Counter())
            if origin.first_row and origin.number in self.extents:
                yield from origin.first_row.findings(origin.url, rows.total() - 1, self.extents[origin.number])
            fewest = max(_MIN_FUTURE_ROWS, _MIN_FUTURE_DAY_SHARE * day_rows[origin.relation, origin.date])
            is_misread = rows[FUTURE_TIME] >= max(fewest, _MAX_FUTURE_SHARE * rows.total())
            if is_misread and FUTURE_TIME not in inputs.config.validation.drop:
                first = self.future[origin.number]
                yield Finding(
                    "future_times",
                    f"{origin.url}: {rows[FUTURE_TIME]:,} of {rows.total():,} rows are dated after {origin.last_day}, "
                    f"such as {first.value}{f' on line {first.line}' if first.line else ''}. Check the column of times"
                    f"{'' if origin.settings.sql else ' and time_format'}, or leave such rows out with "
                    f"validation.drop: [{FUTURE_TIME}].",
                )
        for origins in units.values():
            rows = sum((self.rows.get(origin.number, Counter()) for origin in origins), Counter[str]())
            reasons = [reason for reason in inputs.config.validation.drop if rows[reason] and reason != FUTURE_TIME]
            used = rows[_ACCEPTED] + rows[DISLIKED]
            if reasons and not used and rows.total() >= _MIN_DROPPED_ROWS:
                others = f" and {len(origins) - 1:,} more files of {origins[0].date}" * (len(origins) > 1)
                yield Finding(
                    "all_dropped",
                    f"{origins[0].url}{others}: none of the {rows.total():,} rows is left after validation.drop "
                    f"({', '.join(reasons)}). Check the job that wrote them.",
                )

    def _about_tables(self, inputs: RunInput) -> Iterator[Finding]:
        """Rows and columns that are not the edges they were taken for."""
        for origins in ([each for each in inputs.origins if each.relation == name] for name in inputs.config.inputs):
            keys = {role: key for origin in origins[:1] for role, (key, _) in _id_columns(origin).items()}
            columns = {role: self.columns[key] for role, key in keys.items() if key in self.columns}
            profiles = {role: column.whole().profile for role, column in columns.items()}
            yield from odd_rows(*(profiles.get(role, IdProfile()) for role in ("src", "dst", "user")))
            for origin in origins:
                own = {role: column.on(origin.date).profile for role, column in columns.items()}
                judged = profiles | {role: ids for role, ids in own.items() if ids.rows() >= _MIN_DAY_ROWS}
                if origin.spare and (found := list(origin.spare.findings(origin.url, judged))):
                    yield from found
                    break

    def _about_spellings(self) -> Iterator[Finding]:
        """Within a column, and between the log's columns of one type, of which pandas may have changed just one."""
        in_log: dict[str, IdProfile] = {}
        damaged = set()
        for key, column in self.columns.items():
            profile = column.whole().profile
            if pair := profile.two_spellings("float", "padded") or profile.floats_beside_integers():
                damaged.add(column.type)
                yield _spelling_finding(key, pair, column.type, profile)
            if column.type and key.startswith(("edges.", "sessions.")):
                in_log.setdefault(column.type, IdProfile()).merge(profile)
        for kind, profile in in_log.items():
            if kind not in damaged and (pair := profile.two_spellings("float")):
                yield _spelling_finding(f'The IDs of the type "{kind}"', pair, kind, profile)

    def _profile_ids(
        self, key: str, rule: TypeRule | None, ids: pa.Array, url: str, lines: pa.Array, date: dt.date | None = None
    ) -> None:
        if rule:
            ids, lines = self.joins.add(key, rule, ids, url, lines)
        if key not in self.columns:
            self.columns[key] = IdColumn(type=rule and rule.type)
        day = self.columns[key].on(date)
        day.sentinels.add(ids, url, lines)
        if not (rule and rule.ids.integer):
            day.profile.add(ids, url, lines)

    def _add_edge_types(self, relation: str, names: Iterable[str], place: str) -> None:
        found = self.edge_types.setdefault(relation, set())
        found.update(names)
        if len(found) > MAX_EDGE_TYPES:
            raise InputError(
                f"edges.{relation}.edge_type has more than the limit of {MAX_EDGE_TYPES:,} values in {place}, such as "
                f"{min(found)[:80]!r}.\nCheck that it is not a column of IDs, or merge the rare types."
            )

    def _keep(self, relation: str, reason: str, examples: list[BadRow]) -> None:
        kept = self.examples.setdefault(relation, {}).setdefault(reason, [])
        kept += examples[: _EXAMPLES - len(kept)]

    def _extend(self, origin: int, extent: Extent) -> None:
        self.extents[origin] = extent.merged(self.extents.get(origin, Extent()))


def _spelling_finding(title: str, pair: tuple[IdExample, IdExample], kind: str | None, ids: IdProfile) -> Finding:
    as_integers = f", or set id_type: {{{kind}: int}} to join them" if kind and ids.only_numbers else ""
    return Finding(
        "two_spellings",
        f"{title}: numbers are spelt in two ways, as in {pair[0]} and {pair[1]}. As text, a number's two spellings are "
        f"two IDs. Export them all in one way{as_integers}.",
    )


def _id_columns(origin: Origin) -> dict[str, tuple[str, str | None]]:
    """For each column of IDs in a batch: its config key, and its type."""
    if isinstance(settings := origin.settings, Relation):
        kinds = {"src": settings.src_type, "dst": settings.dst_type}
        return {role: (f"edges.{origin.relation}.{role}", kind) for role, kind in kinds.items()}
    columns = {"src": ("sessions.session", None), "dst": ("sessions.item", settings.item_type)}
    if settings.cut_by_gap:  # the user stands in for the session
        return columns | {"src": ("sessions.user", USER)}
    return columns | ({"user": ("sessions.user", USER)} if USER in settings.owners else {})
