"""What the pipeline's own history says of its input: the sizes that have passed, and the days that were stopped."""

import datetime as dt
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

from graphmill.config.schema import Config
from graphmill.ingest.limits import HISTORY_DAYS, Size
from graphmill.store.days import Day, Days, Passed, Stop, basis_of
from graphmill.store.history import order_of
from graphmill.store.inputs import InputFile
from graphmill.store.manifest import VersionManifest
from graphmill.store.parts import read_table
from graphmill.store.records import fingerprint
from graphmill.store.run import Partition, Plan, Run, home_of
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
        holds = stop and stop.basis == basis_of(stop.cause, self._config, name, partition.files, lists)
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
    def baseline_run(self) -> Run | None:
        folder = self.baseline and self._versions.home / self.baseline.run
        plan = folder and Plan.find_intact(folder / "plan.json")
        return Run(folder, plan) if folder and plan else None

    def published_days(self, name: str) -> list[Size]:
        """Each version's own day."""
        having = (each for each in self._manifests if name in each.day_rows)
        return [Size(each.date, each.day_rows[name], bool(each.volume_accepted)) for each in having]

    def passed_days(self, name: str) -> list[Size]:
        """Oldest first, with the days that passed only as part of a window."""
        by_date = {each.date: each for each in [*self.published_days(name), *self._passed(self._config.key_of(name))]}
        return sorted(by_date.values())

    def usable_days(self, name: str) -> list[Size]:
        passes = self._passes(self._config.key_of(name)).items()
        return [Size(date, each.usable, each.accepted) for date, each in passes if each.usable is not None]

    def passed_tables(self, key: str) -> list[Size]:
        if (recorded := self._passed(key)) or not self.baseline:
            return recorded
        return [Size(self.baseline.date, self._baseline_tables[key])] if key in self._baseline_tables else []

    def _passed(self, key: str) -> list[Size]:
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
        """The rows that the baseline read from each day. Where its manifest has only its own day's, bytes tell."""
        if not self.baseline or name not in self.baseline.day_rows:
            return {}
        if self.baseline.window_rows:
            return self.baseline.window_rows[name]
        partitions = self.baseline_run.plan.inputs[name] if self.baseline_run else []
        sizes = {each.date: sum(file.size for file in each.files) for each in partitions if each.date and each.files}
        rows_a_byte = self.baseline.day_rows[name] / max(sizes.get(self.baseline.date, 0), 1)
        estimates = {date: round(size * rows_a_byte) for date, size in sizes.items()}
        known = {each.date: each.rows for each in self.published_days(name)}
        days = estimates or [each.date for each in partitions if each.date in known]
        return {date: known.get(date, estimates.get(date, 0)) for date in days if date}

    @cached_property
    def _baseline_tables(self) -> dict[str, int]:
        """For tables that `days` has no record of: their rows as the baseline's validation stored them."""
        if not (run := self.baseline_run) or not run.validate.is_complete():
            return {}
        config, folder, validated = run.config, run.validate.folder, run.validate.output
        undated = (name for name, counts in validated.counts.items() if counts.newest is None)
        rows = Counter({undated_key(config, name): validated.counts[name].read for name in undated})
        for part in validated.listed:
            rows[f"nodes.{config.id_types[read_table(folder, part, ['type'])['type'][0].as_py()]}"] += part.rows
        cells = Counter[str]()
        for part in validated.features:
            counted = read_table(folder, part, ["name"])["name"].value_counts().to_pylist()
            cells.update({each["values"]: each["counts"] for each in counted})
        for column, count in cells.items():  # the fullest column has a cell for nearly every row
            key = f"features.{column.partition('.')[0]}"
            rows[key] = max(rows[key], count)
        return rows
