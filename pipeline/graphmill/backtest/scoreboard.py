"""The scores of all lists, gathered day by day, and the result that they add up to."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.backtest.against import Against
from graphmill.backtest.day import AGAINST, SHARED, DayScore, LaterDay
from graphmill.backtest.pooling import pool
from graphmill.backtest.segments import ALL, SEGMENTS
from graphmill.backtest.subjects import Subject, nothing_to_score
from graphmill.backtest.verdict import RIVALS, Verdict, judge, notes_on_model, notes_on_shop
from graphmill.backtest.version import Version


@dataclass(frozen=True)
class ListResult:
    relation: str
    target: str | None  # in words, where the relation's rows are not all worth the same
    k: int
    unknown_users: int  # summed over the days
    segments: dict[str, dict[str, Any]]  # each as `pool` gives it
    by_date: dict[dt.date, dict[str, Any]]  # likewise, for all users
    verdicts: dict[str, Verdict]  # by rival, and the shop's lists come first
    notes: list[str]


@dataclass(frozen=True)
class Result:
    lists: dict[str, ListResult]
    not_scored: dict[str, str]  # the other lists, each with the reason
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        details = {
            name: {
                "relation": each.relation,
                "target": each.target,
                "k": each.k,
                "verdicts": {rival: verdict._asdict() for rival, verdict in each.verdicts.items()},
                "by_date": {str(date): found for date, found in each.by_date.items()},
                "notes": each.notes,
            }
            for name, each in self.lists.items()
        }
        segments = {name: each.segments for name, each in self.lists.items()}
        return {"lists": segments, "details": details, "not_scored": self.not_scored, "notes": self.notes}


class Scoreboard:
    def __init__(self, subjects: list[Subject], not_scored: dict[str, str], against: Against | None) -> None:
        self._subjects, self._not_scored, self._against = subjects, not_scored, against
        self._days: dict[str, list[DayScore]] = {each.key: [] for each in subjects}
        self._gaps: dict[str, dict[dt.date, str]] = {each.key: {} for each in subjects}
        self._targets: dict[str, str | None] = {}

    def add(self, date: dt.date, version: Version, subject: Subject, pairs: pa.Table, shop_date: dt.date) -> None:
        """Score a list on the later log's valid pairs, beside the shop's lists of `shop_date`."""
        if not version.has(subject):
            self.skip(date, subject, f"version {version.name} was published without it.")
            return
        later, days = LaterDay(version, subject, pairs), self._days[subject.key]
        target = self._targets[subject.key] = subject.target and subject.target.title(version.config.edges)
        if not later.has_truth:
            others = f"are not among {target}, " if target and subject.is_named else ""
            reason = (
                f"the later log has no row that list {subject.name} could have held. Its {len(pairs):,} valid rows "
                f"{others}are all excluded, or have only IDs that version {version.name} lacks. "
                "See how it is read: graphmill inspect FILE"
            )
            self.skip(date, subject, reason)
            return
        shop, k = None, subject.settings.k
        if self._against and (path := self._against.find(shop_date, subject)):
            shop = self._against.read(path, later.wanted, version.integer_types)
            k = min(k, shop.longest)
        days.append(later.score(date, days[0].k if days else k, shop))

    def skip(self, date: dt.date, subject: Subject, reason: str) -> None:
        self._gaps[subject.key][date] = reason

    def result(self, notes: list[str]) -> Result:
        lists = {each.key: self._list_result(each) for each in self._subjects if self._days[each.key]}
        reasons = {key: " ".join(dict.fromkeys(gaps.values())) for key, gaps in self._gaps.items() if key not in lists}
        if not lists:
            raise nothing_to_score(reasons | self._not_scored)
        return Result(lists, reasons | self._not_scored, notes)

    def _list_result(self, subject: Subject) -> ListResult:
        days = self._days[subject.key]
        segments = {name: pool([day.segments[name] for day in days]) for name in SEGMENTS}
        whole, k, counts = segments[ALL], days[0].k, sum((day.counts for day in days), Counter[str]())
        for name in whole.keys() - {"users"}:
            whole[name]["coverage"] = round(float(np.mean([day.coverage[name] for day in days])), 4)
        notes = [f"The lists of {date} are not scored: {reason}" for date, reason in self._gaps[subject.key].items()]
        if target := self._targets[subject.key]:
            notes.append(f"The lists are measured on {target}.")
        notes += notes_on_model(counts, subject.settings)
        if AGAINST in whole:
            notes += [f"In your files, {reading}." for reading in dict.fromkeys(day.reading for day in days) if reading]
            notes += notes_on_shop(counts, subject.settings, k)
            if 0 < counts["unlisted"] < counts["owners"]:
                shared = pool([day.segments[SHARED] for day in days])
                notes.append(f"On the other users alone: {judge(subject.key, k, shared, AGAINST).text}")
        elif self._against:
            notes.append(f"Your lists are taken to be of another kind. To compare them, use --list {subject.key}.")
        if not RIVALS.keys() - {AGAINST} <= whole.keys():
            notes.append("The baselines could not be made from what the version has kept of its input.")
        return ListResult(
            relation=subject.relation,
            target=target,
            k=k,
            unknown_users=counts["unknown"],
            segments=segments,
            by_date={day.date: pool([day.segments[ALL]]) for day in days},
            verdicts={rival: judge(subject.key, k, whole, rival) for rival in RIVALS if rival in whole},
            notes=notes,
        )
