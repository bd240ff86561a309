"""Which days of its window a run uses, and whether it may go on. `run` and `check` differ only in how they read.

An earlier day that has never passed is judged as its own run would have judged it, and is left out if it fails.
A day is blamed for a fault only if the rest passes without it. So a mistake in the config or a bad catalogue,
which fails with any days, is blamed on none.
"""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from graphmill.errors import InputError
from graphmill.ingest.audit import Audit
from graphmill.ingest.findings import explain_findings
from graphmill.ingest.limits import Size, day_limits
from graphmill.ingest.measures import measure_rows
from graphmill.ingest.past import Past
from graphmill.ingest.sources import RunInput
from graphmill.ingest.volume import DAY, Gate, Sizes, apply_gates, explain_gates
from graphmill.store.days import Cause, Days, Passed, Stop, fingerprint_causes
from graphmill.store.outputs import LeftOut, RowCounts
from graphmill.store.records import fingerprint
from graphmill.store.run import Partition, Plan

Output = TypeVar("Output")


@dataclass(frozen=True)
class Reading(Generic[Output]):
    """One pass over some days of the input, and all of its tables."""

    inputs: RunInput
    audit: Audit
    output: Output
    uncounted: frozenset[str] = frozenset()  # the keys of the inputs that were not read in full


class _Day(NamedTuple):
    date: dt.date
    name: str  # of the relation


class _Fault(NamedTuple):
    cause: Cause | None  # None if it may pass with no change to the files, as when they were closed to us
    reason: str
    rows: int | None = None


class Screening(Generic[Output]):
    """Reads the input, once unless some day is at fault. Only `record` writes anything."""

    def __init__(self, plan: Plan, read: Callable[[dict[str, list[Partition]]], Reading[Output]]) -> None:
        self._plan, self._read, self._past = plan, read, Past(plan.config, plan.date)
        self._partitions = {
            _Day(each.date, name): each
            for name, partitions in plan.inputs.items()
            for each in partitions
            if each.date and (each.files or plan.config.inputs[name].sql)
        }
        self._readings: dict[frozenset[_Day], Reading[Output] | InputError] = {}
        self._faults: dict[_Day, _Fault] = {}
        days = frozenset(self._partitions)
        self._today = frozenset(day for day in days if day.date == plan.date)
        if self._fault_of(days):
            self._blame(days)
        if not self._past.is_first_date:  # whose user should hear of every fault
            days -= self._faults.keys() - self._today
        if not self._fault_of(days):
            self._faults |= self._unusual_days(self._sizes_of(days))
            days -= self._faults.keys() - self._today
        self.reading, self._sizes, self._used = self._reading_of(days), self._sizes_of(days), days
        self.gates = apply_gates(plan, self._past, self._sizes)
        self.nothing_to_compare = plan.config.validation.max_volume_change is not False and not self._past.baseline
        for gate in self.stopping_gates:
            if gate.measure.name == DAY:
                self._faults[_Day(plan.date, gate.subject)] = _size_fault(self._sizes.days[gate.subject][plan.date])

    @property
    def failed_gates(self) -> list[Gate]:
        return [gate for gate in self.gates if not gate.measure.holds]

    @property
    def stopping_gates(self) -> list[Gate]:
        return [] if self._plan.accept_volume else self.failed_gates

    def explain(self) -> list[str]:
        """Why the sizes or the findings stop the run, and what then becomes of the day."""
        settings, reading = self._plan.config.validation, self.reading
        lines = explain_gates(self.stopping_gates, settings.max_volume_change)
        lines += explain_findings(reading.audit.findings(reading.inputs), settings)
        if blamed := sorted({str(day.date) for day in self._used & self._faults.keys()}):
            later = f"Runs of later dates leave out {', '.join(blamed)}, until the fault is mended or accepted."
            lines += [later] * (self._plan.config.window_days > 1)
        return lines

    def counts(self) -> dict[str, RowCounts]:
        reasons = {day: fault.reason for day, fault in self._faults.items() if day not in self._used}
        for name, partitions in self._plan.inputs.items():
            reasons |= {_Day(each.date, name): each.left_out for each in partitions if each.date and each.left_out}
        left_out = [LeftOut(input=day.name, date=day.date, reason=reasons[day]) for day in sorted(reasons)]
        return {
            name: counts.model_copy(
                update={
                    "by_day": dict(self._sizes.days.get(name, {})),
                    "left_out": [each for each in left_out if each.input == name],
                }
            )
            for name, counts in self.reading.audit.counts(self.reading.inputs).items()
        }

    def record(self, has_passed: bool) -> None:
        """For later runs: the days at fault and, if this run goes on, the sizes of what it uses."""
        plan, config, records = self._plan, self._plan.config, Days(self._plan.config)
        for day, (cause, reason, rows) in self._faults.items():
            if cause and not self._past.stop_of(day.name, self._partitions[day], plan.lists):
                causes = fingerprint_causes(cause, config, day.name, self._partitions[day].files, plan.lists)
                stop = Stop(cause=cause, reason=reason, fingerprint=causes, found_on=plan.date, rows=rows)
                records.record_stop(config.key_of(day.name), day.date, stop)
        if not has_passed:
            return
        accepted = {(gate.key, gate.measure.name == DAY) for gate in self.failed_gates}
        for day in self._used:
            key, known = config.key_of(day.name), self._past.day(day.name, day.date)
            rows, files = self._sizes.days[day.name][day.date], fingerprint(self._partitions[day].files)
            is_accepted = day.date == plan.date and (key, True) in accepted
            was_accepted = any(each == (day.date, rows, True) for each in self._past.passed_days(day.name))
            usable = self._sizes.usable[day.name][day.date]
            passed = Passed(rows=rows, usable=usable, files=files, accepted=is_accepted or was_accepted)
            if known.stop or known.passed != passed:
                is_pending = (
                    known.stop and known.stop.cause == "quality" and day.date == plan.date
                )  # until it publishes
                records.record_pass(key, day.date, passed, known.stop if is_pending else None)
        for key, rows in self._sizes.tables.items():
            was_accepted = Size(plan.date, rows, True) in self._past.passed_sizes(key)
            records.record_pass(key, plan.date, Passed(rows=rows, accepted=(key, False) in accepted or was_accepted))

    def _blame(self, days: frozenset[_Day]) -> None:
        """Find some days that pass together, and then add the others by halves."""
        earlier = days - self._today
        proven = frozenset(day for day in earlier if self._has_passed(day))
        starts = (proven | self._today, proven) if proven else (earlier, self._today)
        if good := next((start for start in starts if start and not self._fault_of(start)), None):
            self._add(good, sorted(days - good))

    def _add(self, good: frozenset[_Day], doubtful: list[_Day]) -> frozenset[_Day]:
        if not (fault := self._fault_of(good.union(doubtful))):
            return good.union(doubtful)
        if len(doubtful) == 1:
            self._faults[doubtful[0]] = fault
            return good
        half = len(doubtful) // 2
        return self._add(self._add(good, doubtful[:half]), doubtful[half:])

    def _has_passed(self, day: _Day) -> bool:
        known = self._past.day(day.name, day.date)
        return bool(known.passed and not known.stop and known.passed.files == fingerprint(self._partitions[day].files))

    def _unusual_days(self, sizes: Sizes) -> dict[_Day, _Fault]:
        """The earlier days that have not passed with their present size, and that a run of their own would stop."""
        plan, found = self._plan, {}
        judges = plan.config.validation.max_volume_change is not False and self._past.baseline
        for name, by_day in sizes.days.items():
            history = self._past.passed_days(name)
            for date, rows in sorted(by_day.items()):
                day = _Day(date, name)
                if day in self._today:
                    continue
                stop = self._past.stop_of(name, self._partitions[day], plan.lists)  # only a query's is still here
                before = [each for each in history if each.date <= date]
                if stop and stop.rows == rows:
                    found[day] = _Fault(stop.cause, stop.reason, rows)
                elif judges and before and before[-1][:2] != (date, rows):
                    if plan.accept_volume or day_limits(before, date, rows).allow(rows):
                        history = sorted([*(each for each in history if each.date != date), Size(date, rows)])
                    else:
                        found[day] = _size_fault(rows)
        return found

    def _try(self, days: frozenset[_Day]) -> Reading[Output] | InputError:
        if days not in self._readings:
            chosen = {
                name: [each for each in partitions if not each.date or _Day(each.date, name) in days]
                for name, partitions in self._plan.inputs.items()
            }
            try:
                self._readings[days] = self._read(chosen)
            except InputError as error:
                self._readings[days] = error
        return self._readings[days]

    def _reading_of(self, days: frozenset[_Day]) -> Reading[Output]:
        if isinstance(reading := self._try(days), InputError):
            raise reading
        return reading

    def _sizes_of(self, days: frozenset[_Day]) -> Sizes:
        reading = self._reading_of(days)
        return Sizes.of(reading.inputs, reading.audit, reading.uncounted)

    def _fault_of(self, days: frozenset[_Day]) -> _Fault | None:
        if isinstance(reading := self._try(days), InputError):
            return _Fault(None, "its files cannot be read with the others")
        settings = self._plan.config.validation
        for counts in reading.audit.counts(reading.inputs).values():
            if any(each.name == "rejected_share" and not each.holds for each in measure_rows(counts, settings, None)):
                return _Fault("rows", "too many of its rows were rejected")
        if names := {finding.name for finding in reading.audit.findings(reading.inputs)} - {*settings.accept}:
            return _Fault("findings", f"validation found {', '.join(sorted(names))}")
        return None


def _size_fault(rows: int) -> _Fault:
    return _Fault("size", f"with {rows:,} rows read, it did not pass the gate on size", rows)
