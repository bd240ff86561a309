"""What the reader should know first: what deserves a look, and what became of the rows."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphmill.config.schema import Config
from graphmill.config.sessions import SESSIONS
from graphmill.evaluate.findings import quality_warnings
from graphmill.report.findings import Findings
from graphmill.report.numbers import percent
from graphmill.store.outputs import RowCounts, StoredGraph, Validated
from graphmill.store.run import Run

_DAYS_NAMED = 7


class Entry(NamedTuple):
    """A line of the row ledger."""

    status: str
    rows: int
    reasons: dict[str, int]


def ledgers(config: Config, validated: Validated | None, graph: StoredGraph | None) -> dict[str, list[Entry]]:
    """Of each "row" of the relations and each "click". The entries add up to those read."""
    found = {}
    if config.edges and graph:
        found["row"] = _rows(graph.stats)
    elif config.edges and validated:
        found["row"] = _validated_rows([each for name, each in validated.counts.items() if name in config.edges])
    if config.sessions and graph:
        found["click"] = _clicks(graph.stats[SESSIONS])
    elif config.sessions and validated:
        found["click"] = _validated_rows([validated.counts[SESSIONS]])
    return found


def _rows(stats: dict[str, Any]) -> list[Entry]:
    rows = stats["rows"]
    return [
        Entry("edges in the graph", stats["num_edges"], {}),
        Entry("merged with the same pair", rows["merged"], {}),
        Entry("held out", rows["held_out"], {}),
        Entry("dropped", rows["dropped"], stats["dropped_by_reason"]),
        Entry("rejected", rows["rejected"], stats["rejected_by_reason"]),
    ]


def _clicks(stats: dict[str, Any]) -> list[Entry]:
    clicks = stats["clicks"]
    return [
        Entry("in training sessions", clicks["kept"], {}),
        Entry("in test sessions", clicks["held_out"], {}),
        Entry("dropped", clicks["dropped"], stats["dropped_by_reason"]),
        Entry("rejected", clicks["rejected"], stats["rejected_by_reason"]),
    ]


def _validated_rows(counts: list[RowCounts]) -> list[Entry]:
    """Until there is a graph, only validation's counts are known."""
    dropped = sum((Counter(each.dropped) for each in counts), Counter[str]())
    rejected = sum((Counter(each.rejected) for each in counts), Counter[str]())
    return [
        Entry("accepted", sum(each.accepted for each in counts), {}),
        Entry("dropped", dropped.total(), dict(dropped)),
        Entry("rejected", rejected.total(), dict(rejected)),
    ]


def notices(run: Run, found: Findings) -> list[str]:
    """What stops no run by itself, and may still make the day's vectors worse."""
    gaps = [f"This page leaves out {what}, which could not be read." for what in found.unreadable]
    return [*_about_input(run, found), *_about_models(run, found), *_about_history(found), *gaps]


def _about_input(run: Run, found: Findings) -> Iterator[str]:
    titles = {name: title[0].upper() + title[1:] for name in run.config.inputs if (title := run.config.title_of(name))}
    if found.validated and found.validated.volume_accepted:
        yield f"The volume gate was overridden. The reason given: {found.validated.volume_accepted}"
    yield from (day.describe(run.config) for day in found.validated.left_out) if found.validated else ()
    for name, partitions in run.plan.inputs.items():
        days = [str(each.date) for each in partitions if not each.files and not each.left_out]
        if days and not run.config.inputs[name].sql:
            named = ", ".join(days[-_DAYS_NAMED:]) + (" and earlier" if len(days) > _DAYS_NAMED else "")
            yield f"{titles[name]} lacks {len(days)} of the window's {run.config.window_days} days: {named}."
    for name, counts in found.validated.counts.items() if found.validated else ():
        if rejected := sum(counts.rejected.values()):
            share = percent(rejected / counts.read)
            yield f"{titles[name]} had {rejected:,} of {counts.read:,} rows rejected ({share})."
    if found.graph and (capped := found.graph.stats["dropped_by_reason"].get("max_degree")):
        yield f"The degree cap, graph.max_degree, took {capped:,} of the busiest nodes' edges."


def _about_history(found: Findings) -> Iterator[str]:
    if lost := [str(day.date) for day in found.days[:-1] if day.stats is None]:
        yield f"The versions of these days are missing or damaged, and leave gaps in the charts: {', '.join(lost)}."


def _about_models(run: Run, found: Findings) -> Iterator[str]:
    yield from (f"Shadow model {name} was left out: {each.reason}." for name, each in found.failed_shadows.items())
    for name, model in found.models.items():
        if run.config.models[name].inputs().warm_share and run.plan.previous and not run.parent_of(name):
            yield f"Model {name} started cold: version {run.plan.previous} has no tables that fit it."
        for gate, reason in model.overrides.items():
            yield f"Model {name} failed the gate {gate}, which was overridden. The reason given: {reason}"
        checks = model.evaluated.checks if model.evaluated else []
        if undecided := dict.fromkeys(check.measure for check in checks if check.passed is None):
            yield f"The gate of model {name} is inconclusive on {', '.join(undecided)}: too little to judge by."
        yield from quality_warnings(run.config, name, model.evaluated.metrics) if model.evaluated else ()
