"""The pipeline in a workdir of its own, where a date's run sees nothing later and reaches nobody."""

import datetime as dt
import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from graphmill.backtest.subjects import Subject
from graphmill.backtest.timelines import DAY, DailyInput, UndatedInput
from graphmill.backtest.version import Version
from graphmill.config.dates import today
from graphmill.config.delivery import Alerts
from graphmill.config.edges import Relation, directions_between
from graphmill.config.schema import Config
from graphmill.config.sessions import SESSIONS
from graphmill.errors import InputError
from graphmill.ingest.deletions import record_requests
from graphmill.ingest.partitions import missing_inputs
from graphmill.runner.plan import start_run
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of
from graphmill.runtime import progress
from graphmill.store.deletions import Deletions
from graphmill.store.location import Location
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


@contextmanager
def scratch_folder(config: Config) -> Iterator[Location]:
    """Beside the pipeline's own folder, since the workdir is the one place that every host and executor can reach."""
    workdir = Location(config.workdir)
    folder = workdir / f"{config.name}.backtest-{uuid.uuid4().hex[:8]}"  # no pipeline's name has a dot
    made = workdir.local_path if not workdir.exists() else None
    try:
        yield folder
    finally:
        folder.delete()
        if made:
            with suppress(OSError):  # a run may have started to use it
                made.rmdir()


class ScratchPipeline:
    """`notes` says what its runs know that those of the time could not have known."""

    def __init__(self, config: Config, folder: Location, subjects: list[Subject]) -> None:
        self._original, self._folder, self.notes = config, folder, list(_unknowable(config, subjects))
        train = config.train if config.train.launch else config.train.model_copy(update={"hosts": 1})
        silent = {"workdir": folder.url, "sinks": {}, "alerts": Alerts(), "propagate": [], "train": train}
        # No rule is live here, so one that has ceased to match would be taken for a mistake.
        validation = config.validation.model_copy(update={"accept": [*config.validation.accept, "unmatched_rules"]})
        self._config = config.model_copy(update=silent | {"validation": validation})
        self.deletions = Deletions(home_of(self._config))
        self._take_deletions()
        self._undated = {
            name: UndatedInput(self._config, name, folder / f"input.{name}", today(config.timezone))
            for name, settings in config.inputs.items()
            if settings.time is not None and _has_undated_part(config, name)
        }
        self._cut = {name: each for name, each in self._undated.items() if not config.inputs[name].is_daily}
        self.timelines: dict[str, DailyInput | UndatedInput] = {
            name: self._cut.get(name) or DailyInput(self._config, name) for name in {each.relation for each in subjects}
        }
        for name, each in self._cut.items():
            if each.num_unreadable:
                self.notes.append(
                    f"{each.num_unreadable:,} rows of {config.title_of(name)} are malformed or have no valid time, and "
                    "are left out. They may stop a real run: see graphmill check."
                )

    def require_no_later_rows(self, date: dt.date) -> None:
        """An undated file beside daily ones shares their settings, so a cut copy cannot take its place."""
        for name in self._undated.keys() - self._cut.keys():
            newest = self._undated[name].newest_day(today(self._config.timezone) + DAY)
            if newest and newest > date:
                raise InputError(
                    f"{self._config.title_of(name)} has undated files with rows up to {newest}, which the lists of "
                    f"{date} must not know.\nReplay only dates from {newest} on, or make those files a relation of "
                    "their own."
                )

    def missing(self, date: dt.date) -> list[str]:
        """The input that a run of this date would wait for."""
        return missing_inputs(self._config, date)

    def run(self, date: dt.date) -> None:
        """Raises InputError if the run is stopped."""
        self.require_no_later_rows(date)
        try:
            run = start_run(self._config_on(date), date)
            steps = steps_of(run)
            with _without_quality_warnings(), Runner(run) as runner:
                for done, step in enumerate(steps):
                    with progress.part(done / len(steps), (done + 1) / len(steps)):
                        progress.report(0, str(step))
                        runner.execute(step)
        except InputError as error:
            raise InputError(self._without_scratch_paths(str(error))) from None

    def live(self) -> Version | None:
        versions = Versions(home_of(self._config))
        return Version(versions, live) if (live := versions.history().live) else None

    def _take_deletions(self) -> None:
        """Every request so far holds on every date. The runs then need no delete list, whose old days may be gone."""
        recorded = Deletions(home_of(self._original))
        for kind in recorded.types():
            self.deletions.add(kind, recorded.ids(kind))
        record_requests(self._config, today(self._config.timezone))
        self._config = self._config.model_copy(update={"delete": {}})

    def _config_on(self, date: dt.date) -> Config:
        config, inputs = self._config, self._config.inputs
        id_types = {kind: stated for kind in config.id_types if (stated := config.id_type_of(kind))}
        for name, each in self._cut.items():
            if not each.cut(date):
                raise InputError(f"{config.title_of(name)} has no rows up to {date}.")
            inputs[name] = each.cut_settings
            id_types |= dict.fromkeys(each.integer_types, "int")  # the copy has all IDs as text
        changes = {"edges": {name: inputs[name] for name in config.edges}, "id_type": id_types or None}
        return config.model_copy(update=changes | ({"sessions": inputs[SESSIONS]} if config.sessions else {}))

    def _without_scratch_paths(self, message: str) -> str:
        """They lead nowhere once the backtest has ended."""
        copy = rf"{re.escape(self._folder.url)}/input\.([^/]+)/cut(/part-\d+\.parquet)?( line \d+)?"
        lines = re.sub(copy, r"the input of \1", message).splitlines()
        return "\n".join(line for line in lines if self._folder.url not in line) or message


@contextmanager
def _without_quality_warnings() -> Iterator[None]:
    """They speak of a run's own held-out rows, and would be taken for the backtest's findings."""
    log = logging.getLogger("graphmill.evaluate")
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(logging.NOTSET)


def _has_undated_part(config: Config, name: str) -> bool:
    settings = config.inputs[name]
    return not settings.is_daily or any("{date}" not in path for path in settings.path)


def _unknowable(config: Config, subjects: list[Subject]) -> Iterator[str]:
    """Of the input that has neither dates nor times. Raises InputError if it may hold the very answers."""
    for name, settings in config.inputs.items():
        if settings.time is not None or not _has_undated_part(config, name):
            continue
        if isinstance(settings, Relation):
            learnt = {name: settings} if settings.learn else {}
            answered = [each for each in subjects if directions_between(learnt, *each.types)]
        else:
            answered = [each for each in subjects if each.relation == name]
        if answered:
            raise InputError(
                f"{config.title_of(name)} has rows with neither a date nor a time, so it may tell {answered[0].key} "
                f"what happened later.\nName its column of times in {config.key_of(name)}.time, or leave those rows "
                "out of the config for the backtest."
            )
        yield f"Every date sees {config.title_of(name)} as it is today, since it has neither dates nor times."
    tables = {f"nodes.{kind}": each.path for kind, each in config.nodes.items()}
    tables |= {f"features.{name}": each.path for name, each in config.features.items()}
    tables |= {"labels": config.labels.path} if config.labels else {}
    if undated := [key for key, paths in tables.items() if any("{date}" not in path for path in paths)]:
        yield (
            f"Every date sees {' and '.join(undated)} as of today, for want of {{date}} in the path. "
            "What was on offer or in stock at the time cannot be known."
        )
