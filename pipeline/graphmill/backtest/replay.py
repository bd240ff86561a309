"""The backtest: run each of some dates, and score the lists that are then live on the day after it."""

import datetime as dt
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from graphmill.backtest.against import Against
from graphmill.backtest.logs import valid_pairs
from graphmill.backtest.scoreboard import Result, Scoreboard
from graphmill.backtest.scratch import ScratchPipeline, scratch_folder
from graphmill.backtest.subjects import Subject, candidates, nothing_to_score, on_relation
from graphmill.backtest.timelines import DAY
from graphmill.config.dates import data_date, today
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.runner.preflight.machine import require_devices

_DAYS_BACK = 7  # how far to look for lists that could serve on the first date

ShowProgress = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Backtest:
    name: str
    served: dict[dt.date, dt.date | None]  # for each date, that of the version which was live after its run
    result: Result


def run_backtest(
    config: Config,
    date: dt.date | None,
    num_days: int,
    show: ShowProgress,
    relation: str | None = None,
    only: str | None = None,
    against: str | None = None,
) -> Backtest:
    """Without a date, it ends at the last one whose next day has arrived."""
    subjects, reasons = _choose_lists(config, relation, only)
    shop = Against(against, subjects) if against else None
    require_devices(config)
    with scratch_folder(config) as folder:
        with show("reading the input"):
            pipeline = ScratchPipeline(config, folder, subjects)
            last = _last_date(config, pipeline, subjects[0].relation, date)
        dates = [last - back * DAY for back in reversed(range(num_days))]
        pipeline.require_no_later_rows(dates[0])
        shop_dates = {day: shop.newest(day, _DAYS_BACK + (day - dates[0]).days) if shop else day for day in dates}
        replay = _Replay(pipeline, subjects, Scoreboard(subjects, reasons, shop))
        for number, day in enumerate(dates, 1):
            with show(f"{day} ({number} of {num_days})"):
                replay.run(day, is_first=number == 1)
                replay.score(day, shop_dates[day])
    if not any(replay.served.values()):
        raise InputError(f"No date gave a version, and {last} was the last. {replay.last_fault}")
    notes = replay.notes + [
        f"You have no lists of {day}, so those of {earlier} serve."
        for day, earlier in shop_dates.items()
        if earlier != day
    ]
    if shop and not shop.is_daily:
        notes.append(
            "--against has no {date}, so the same lists serve on every day. "
            f"If they were made after {dates[0]}, they know some answers. If before, they grow stale."
        )
    return Backtest(config.name, replay.served, replay.board.result([*notes, *pipeline.notes]))


class _Replay:
    def __init__(self, pipeline: ScratchPipeline, subjects: list[Subject], board: Scoreboard) -> None:
        self._pipeline, self._subjects, self.board = pipeline, subjects, board
        self.served: dict[dt.date, dt.date | None] = {}
        self.notes: list[str] = []
        self.last_fault = ""

    def run(self, date: dt.date, is_first: bool) -> None:
        fault = self._try(date)
        if fault and is_first:  # in service, an earlier version would have been live
            earlier = (date - back * DAY for back in range(1, _DAYS_BACK + 1))
            if day := next((day for day in earlier if not self._pipeline.missing(day)), None):
                self._try(day)
        live = self._pipeline.live()
        self.served[date] = live.date if live else None
        if fault:
            fate = f"the version of {live.date} serves" if live else "nothing serves"
            self.notes.append(f"{date} gave no version, so {fate}. {_gist(fault)}")
            self.last_fault = fault

    def score(self, date: dt.date, shop_date: dt.date) -> None:
        version = self._pipeline.live()
        for relation, timeline in self._pipeline.timelines.items():
            try:
                rows = timeline.rows_on(date + DAY)
                reason = "" if len(rows) else f"{date + DAY} has no data."
            except InputError as error:
                reason = f"{date + DAY} cannot be read. {_gist(str(error))}"
            subjects = [each for each in self._subjects if each.relation == relation]
            if reason or not version:
                for subject in subjects:
                    self.board.skip(date, subject, reason or "no version was live.")
                continue
            pairs = valid_pairs(rows, version.config, relation, version.integer_types, self._pipeline.deletions)
            for subject in subjects:
                self.board.add(date, version, subject, pairs, shop_date)

    def _try(self, date: dt.date) -> str:
        """Why the date's run published nothing, or an empty text."""
        try:
            if missing := self._pipeline.missing(date):
                return f"It has no input: {missing[0]} is missing."
            self._pipeline.run(date)
        except InputError as error:
            return f"Its run was stopped: {error}"
        return ""


def _gist(message: str) -> str:
    """Its first line, with the next if that is indented to give the detail."""
    first, *others = message.splitlines()
    return " ".join([first, *(line.strip() for line in others[:1] if line.startswith(" "))])


def _choose_lists(config: Config, relation: str | None, only: str | None) -> tuple[list[Subject], dict[str, str]]:
    """Each list is scored on one input: the given one, its target's, the held-out one, or else the first that fits."""
    found, reasons = candidates(config, only)
    if relation and found:
        found, others = on_relation(config, found, relation)
        reasons |= others
    chosen: dict[str, Subject] = {}
    for each in found:
        settings = config.inputs[each.relation]
        if settings.is_daily or settings.time is not None:
            chosen.setdefault(each.key, each)
        else:
            by_date = ":date in its query" if settings.sql else "{date} in its path"
            reasons[each.key] = (
                f"{config.title_of(each.relation)} cannot be cut into days. Name its column of times in "
                f"{config.key_of(each.relation)}.time, or put {by_date}."
            )
    if not chosen:
        raise nothing_to_score(reasons)
    return list(chosen.values()), {key: reason for key, reason in reasons.items() if key not in chosen}


def _last_date(config: Config, pipeline: ScratchPipeline, relation: str, date: dt.date | None) -> dt.date:
    """A next day with no data is only a gap if a later one has some."""
    timeline, title = pipeline.timelines[relation], config.title_of(relation)
    if date and date < today(config.timezone) and len(timeline.rows_on(date + DAY)):
        return date
    yesterday = data_date(None, config.timezone)
    newest = timeline.newest_day(yesterday) or (date and timeline.newest_day(min(date, yesterday)))
    if not newest:
        raise InputError(f"No day of {title} has arrived. Check its path, or give --date.")
    if date and newest <= date:
        raise InputError(
            f"The lists of {date} are scored on the next day, and that day of {title} has not arrived.\n"
            f"The newest day is {newest}, so use --date {newest - DAY}."
        )
    return date or newest - DAY
