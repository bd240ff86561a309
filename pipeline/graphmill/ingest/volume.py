"""The gates on size: of the data date's rows, of the window's, and of each table that is read whole."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from graphmill.config.sessions import USER
from graphmill.ingest.audit import Audit
from graphmill.ingest.limits import day_limits, fixed_limits, table_limits, window_limits
from graphmill.ingest.measures import Measure
from graphmill.ingest.past import Past, undated_key
from graphmill.ingest.sources import RunInput
from graphmill.store.run import Plan

DAY, WINDOW, TABLE = "newest_day_rows", "window_rows", "table_rows"
_QUIET = 0.6  # of the usual rows


class Sizes(NamedTuple):
    """The rows that were read."""

    days: dict[str, dict[dt.date, int]]  # by relation
    usable: dict[str, dict[dt.date, int]]  # likewise, less those that were dropped or rejected
    tables: dict[str, int]  # by key in `Days`

    @classmethod
    def of(cls, inputs: RunInput, audit: Audit, uncounted: frozenset[str]) -> "Sizes":
        config = inputs.config
        days: dict[str, Counter[dt.date]] = {}
        usable: dict[str, Counter[dt.date]] = {}
        tables = Counter[str]()
        for origin in inputs.origins:
            if origin.in_test_file or config.key_of(origin.relation) in uncounted:
                continue
            rows = audit.rows.get(origin.number, Counter())
            if origin.date:
                days.setdefault(origin.relation, Counter())[origin.date] += rows.total()
                usable.setdefault(origin.relation, Counter())[origin.date] += rows[""]  # which have no reason
            else:
                tables[undated_key(config, origin.relation)] += rows.total()
        keys = [*(f"nodes.{kind}" for kind in config.nodes), *(f"features.{name}" for name in config.features)]
        listed = {key: audit.joins.rows.get(key, 0) for key in keys if key not in uncounted}
        return cls(dict(days), dict(usable), {**tables, **listed})


class Gate(NamedTuple):
    """One gate on size, applied."""

    key: str  # of its input in `Days`
    subject: str  # the relation, or the table's key
    measure: Measure
    fault: str  # to say if the measure does not hold


def apply_gates(plan: Plan, past: Past, sizes: Sizes) -> list[Gate]:
    if plan.config.validation.max_volume_change is False or not past.baseline:
        return []
    gates = []
    for name, rows in sizes.days.items():
        gates += [*_day_gate(plan, past, name, sizes), *_window_gate(plan, past, name, rows)]
    is_quiet = any(
        rows[plan.date] < _QUIET * day_limits(history, plan.date, rows[plan.date]).usual
        for name, rows in sizes.days.items()
        if (history := past.passed_days(name))
    )
    return gates + [gate for key, rows in sizes.tables.items() for gate in _table_gate(plan, past, key, rows, is_quiet)]


def explain_gates(failed: list[Gate], change: float | None) -> list[str]:
    if not failed:
        return []
    setting = f"is {change:g}" if change else "is unset, so the limits follow the recent days"
    return [
        *(gate.fault for gate in failed),
        f"validation.max_volume_change {setting}. If the input is incomplete or repeated, fix it and run again.",
        'If it is right, run again with --accept-volume "the reason", or with the trigger parameter accept_volume.',
        "If the size has changed for good, or is like this every week, accepting it once is enough.",
    ]


def _day_gate(plan: Plan, past: Past, name: str, sizes: Sizes) -> Iterator[Gate]:
    change, rows, unit = plan.config.validation.max_volume_change, sizes.days[name][plan.date], "rows"
    earlier = [each for each in past.published_days(name) if each.date < plan.date]
    if change and earlier:
        limits = fixed_limits(earlier, rows, change)
    elif history := past.passed_days(name):
        limits = day_limits(history, plan.date, rows)
    else:
        return
    # A column that an export left empty shrinks a day as well, where such rows are dropped.
    usable, history = sizes.usable[name][plan.date], past.usable_days(name)
    if limits.allow(rows) and usable < rows and history:
        of_usable = day_limits(history, plan.date, usable)
        if usable < of_usable.low and usable < _QUIET * rows * of_usable.usual / max(limits.usual, 1):
            rows, limits, unit = usable, of_usable, "usable rows"
    allowed = f"at least {limits.low:,}" if limits.high is None else f"from {limits.low:,} to {limits.high:,}"
    rule = f"The newest day has {allowed} {unit}, where {limits.usual:,} are usual"
    fault = (
        f"{plan.config.title_of(name)} has {rows:,} {unit} for {plan.date}, where {limits.usual:,} are usual: "
        f"a change of {rows / max(limits.usual, 1) - 1:+.0%}, and {allowed} are allowed.\n"
    ) + _indented(plan.config.inputs[name].path, plan.date)
    yield Gate(plan.config.key_of(name), name, Measure(DAY, rows, limits.low, limits.high, rule), fault.rstrip())


def _window_gate(plan: Plan, past: Past, name: str, rows: dict[dt.date, int]) -> Iterator[Gate]:
    """The days that the baseline read should still be there. So a window may fill, slide or change its length."""
    before, length = past.baseline_window(name), plan.config.window_days
    if not (before and past.baseline and length > 1):
        return
    shared = {date: count for date, count in before.items() if 0 < (plan.date - date).days < length}
    total = sum(rows.values())
    expected = total + sum(count - rows.get(date, 0) for date, count in shared.items())
    lacking = [date for date, count in shared.items() if rows.get(date, 0) < count]
    # After a long gap it shares no day with the baseline, and is thin all the same.
    alike = [count for date, count in before.items() if count and (past.baseline.date - date).days < length]
    if 3 * max(sum(map(bool, rows.values())), 1) < len(alike):
        expected = max(expected, sum(alike))
        lacking = [each.date for each in plan.inputs[name] if each.date and not rows.get(each.date)]
    limits = window_limits(max(expected, 0))
    rule = f"The window has at least {limits.low:,} rows, where {limits.usual:,} are expected"
    fault = (
        f"{plan.config.title_of(name)} has {total:,} rows in its window, where {limits.usual:,} are expected after "
        f"version {past.baseline.version}, and at least {limits.low:,} are needed.\n"
        f"  These days are missing, left out or smaller than they were: {', '.join(map(str, lacking))}"
    )
    yield Gate(plan.config.key_of(name), name, Measure(WINDOW, total, limits.low, None, rule), fault)


def _table_gate(plan: Plan, past: Past, key: str, rows: int, is_quiet: bool) -> Iterator[Gate]:
    if not (history := past.passed_sizes(key)):
        return
    config = plan.config
    if name := next((name for name in config.inputs if undated_key(config, name) == key), None):
        title, paths = config.title_of(name), [path for path in config.inputs[name].path if "{date}" not in path]
        may_be_quiet = False
    else:
        section, _, entry = key.partition(".")
        title, paths = key, getattr(config, section)[entry].path
        # A table with a date may list only the day's visitors, and then shrinks with the first quiet weekend.
        kind = config.feature_type(entry) if section == "features" else entry
        are_visitors = any(each.src_type == kind != each.dst_type for each in config.edges.values()) or kind == USER
        may_be_quiet = is_quiet and are_visitors and any("{date}" in path for path in paths)
    limits = table_limits(history, plan.date, may_be_quiet)
    rule = f"The table has at least {limits.low:,} rows, where {limits.usual:,} are usual"
    fault = f"{title} has {rows:,} rows, where {limits.usual:,} are usual, and at least {limits.low:,} are needed.\n"
    measure = Measure(TABLE, rows, limits.low, None, rule)
    yield Gate(key, name or key, measure, (fault + _indented(paths, plan.date)).rstrip())


def _indented(paths: list[str], date: dt.date) -> str:
    return "\n".join(f"  {path.replace('{date}', str(date))}" for path in paths)
