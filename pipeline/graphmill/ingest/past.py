"""What the pipeline's own history says of its input: the sizes that have passed, and the days that were stopped."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from graphmill.config.schema import Config
from graphmill.ingest.limits import HISTORY_DAYS, Size
from graphmill.store.days import Day, Days, Passed, Stop, fingerprint_causes
from graphmill.store.history import order_of
from graphmill.store.inputs import InputFile
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import fingerprint
from graphmill.store.run import Partition, Plan, home_of
from graphmill.store.versions import Versions


def undated_key(config: Config, name: str) -> str:
    """For the part of a relation that has no date. Another path or query is another table, with no history."""
    settings = config.inputs[name]
    paths = [path for path in settings.path if "{date}" not in path]
    return f"{config.key_of(name)}.{fingerprint(paths, settings.sql, settings.where)}"


class Past:
    """Up to and including a data date, which may have been run before. Nothing later is used."""

    def __init__(self, config: Config, date: dt.date) -> None:
        self._config, self._date, self._versions = config, date, Versions(home_of(config))
        self.days = cache(self._days)

    def _days(self, key: str) -> dict[dt.date, Day]:
        return Days(self._config).latest(key, self._date, HISTORY_DAYS + self._config.window_days)

    def day(self, name: str, date: dt.date) -> Day:
        return self.days(self._config.key_of(name)).get(date, Day())

    def stop_of(self, name: str, partition: Partition, lists: dict[str, list[InputFile]]) -> Stop | None:
        """The stop that still holds. One that this date's own run found is left to it, so that its plan stays."""
        stop = self.day(name, partition.date).stop if partition.date else None
        files = [file for file in partition.files if not (stop and stop.files) or fingerprint(file) in stop.files]
        holds = stop and stop.fingerprint == fingerprint_causes(stop.cause, self._config, name, files, lists)
        return stop if stop and holds and stop.found_on < self._date else None

    @cached_property
    def is_first_date(self) -> bool:
        """Whether no version is there to protect, and no earlier date has even been tried."""
        tried = (folder.name for folder in (self._versions.home / "runs").children())
        return not self.baseline and min(tried, default=str(self._date)) >= str(self._date)

    @cached_property
    def _manifests(self) -> list[VersionManifest]:
        good = self._versions.history().good_by_date(self._date + dt.timedelta(1))
        files = [self._versions.folder(version) / "manifest.json" for version in good.values()]
        with ThreadPoolExecutor(8) as pool:
            return list(filter(None, pool.map(VersionManifest.find_intact, files[-HISTORY_DAYS:])))

    @property
    def baseline(self) -> VersionManifest | None:
        """The version that a run of this date follows or replaces."""
        return self._manifests[-1] if self._manifests else None

    @cached_property
    def baseline_plan(self) -> Plan | None:
        return Plan.find_intact(self._versions.home / f"{self.baseline.run}/plan.json") if self.baseline else None

    def published_days(self, name: str) -> list[Size]:
        """Each version's own day."""
        having = (each for each in self._manifests if name in each.day_rows)
        return [Size(each.date, each.day_rows[name], bool(each.volume_accepted)) for each in having]

    def passed_days(self, name: str) -> list[Size]:
        """Oldest first, with the days that passed only as part of a window."""
        sizes = [*self.published_days(name), *self.passed_sizes(self._config.key_of(name))]
        return sorted({each.date: each for each in sizes}.values())

    def usable_days(self, name: str) -> list[Size]:
        passes = self._passes(self._config.key_of(name)).items()
        return [Size(date, each.usable, each.accepted) for date, each in passes if each.usable is not None]

    def passed_sizes(self, key: str) -> list[Size]:
        return [Size(date, each.rows, each.accepted) for date, each in self._passes(key).items()]

    def _passes(self, key: str) -> dict[dt.date, Passed]:
        passes = {date: day.passed for date, day in self.days(key).items() if day.passed}
        return {date: each for date, each in passes.items() if not (each.accepted and date in self._rolled_back)}

    @cached_property
    def _rolled_back(self) -> set[dt.date]:
        """The dates that have no good version left. What was accepted on them is withdrawn."""
        history = self._versions.history()
        return {order_of(each)[0] for each in history.rolled_back} - {order_of(each)[0] for each in history.good()}

    def baseline_window(self, name: str) -> dict[dt.date, int]:
        """The rows that the baseline read from each day."""
        return self.baseline.window_rows.get(name, {}) if self.baseline and self.baseline.window_rows else {}
