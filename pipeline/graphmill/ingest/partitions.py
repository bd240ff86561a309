"""Which input files belong to a data date, and whether they have all arrived."""

import datetime as dt
import logging
import re
from itertools import product

from graphmill.config.schema import Config
from graphmill.config.sessions import TEST_FILES
from graphmill.errors import InputError
from graphmill.ingest.deletions import find_delete_lists
from graphmill.ingest.past import Past
from graphmill.ingest.read import Lister
from graphmill.ingest.read.listing import RepeatedFileError, is_unfinished, reject_repeats
from graphmill.ingest.unfinished import SUCCESS, Sign, Writers
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location
from graphmill.store.records import fingerprint
from graphmill.store.run import Partition

log = logging.getLogger(__name__)


def _dated(date: dt.date, path: str) -> str:
    return path.replace("{date}", str(date))


def _window(config: Config, date: dt.date) -> list[dt.date]:
    return [date - dt.timedelta(age) for age in reversed(range(config.window_days))]


def missing_inputs(config: Config, date: dt.date) -> list[str]:
    """What a run of the data date would have to wait for: paths, markers, and writers that have not finished."""
    finder = _Finder(config, date)
    markers = [marker for each in config.inputs.values() for marker in finder.missing_markers(each.path, date)]
    deletes = [path for source in config.delete.values() for path in source.path]
    paths = [(key, path) for key, each in (_relation_paths(config) | _list_paths(config)).items() for path in each]
    paths += [("delete", path) for path in deletes]
    absent = [
        _dated(date, path)
        for key, path in paths
        if "{date}" in path and not _has_arrived(finder.lister, _dated(date, path), may_be_empty=key == "delete")
    ]
    signs = (finder.sign_of_writing(key, path) for key, path in paths)
    return list(dict.fromkeys([*absent, *markers, *(sign.awaited for sign in signs if sign)]))


def find_input(config: Config, date: dt.date) -> tuple[dict[str, list[Partition]], dict[str, list[InputFile]]]:
    """The partitions of every relation, and the lists, with one snapshot of each table among them."""
    finder = _Finder(config, date)
    # A snapshot that was taken for one path serves the others too, so it must come after all their markers.
    for settings, day in product(config.inputs.values(), _window(config, date)):
        finder.missing_markers(settings.path, day)
    for kind, listed in config.delete.items():
        finder.require_arrived(f"delete.{kind}", listed.path, may_be_empty=True)
    lists = find_delete_lists(config, date, finder.lister)
    lists |= {key: finder.files(key, paths) for key, paths in _list_paths(config).items()}
    return {relation: finder.partitions(relation, lists) for relation in config.inputs}, lists


def _relation_paths(config: Config) -> dict[str, list[str]]:
    return {config.title_of(name): each.path for name, each in config.inputs.items()}


def _list_paths(config: Config) -> dict[str, list[str]]:
    """Of every input but the relations, the click log and the delete lists, under the key that names it."""
    paths = {f"nodes.{kind}": each.path for kind, each in config.nodes.items()}
    paths |= {f"features.{name}": each.path for name, each in config.features.items()}
    if config.labels:
        paths["labels"] = config.labels.path
    if config.sessions and config.sessions.test_path:
        paths[TEST_FILES] = config.sessions.test_path
    return paths


def _has_arrived(lister: Lister, path: str, may_be_empty: bool) -> bool:
    found = lister.find(path)
    return bool(found.files) or (may_be_empty and found.is_empty_table)


class _Finder:
    def __init__(self, config: Config, date: dt.date) -> None:
        self._config, self._date, self.lister = config, date, Lister()
        self._writers, self._past = Writers(self.lister), Past(config, date)

    def missing_markers(self, paths: list[str], date: dt.date) -> list[str]:
        """A marker is in the folder whose name has the date, or beside the file whose name has it."""
        markers, name = [], self._config.wait.marker
        for path in paths if name else ():
            if dated := re.match(r"(.*)/[^/]*\{date\}([^/]*)", path):
                is_file = dated[0] == path and (path.endswith("*") or "." in dated[2])
                markers.append(_dated(date, f"{dated[1] if is_file else dated[0]}/{name}"))
        return [marker for marker in markers if not self.lister.has_marker(marker)]

    def sign_of_writing(self, key: str, path: str) -> Sign | None:
        """Of the data date's files."""
        if "{date}" in path:
            if self._config.wait.marker and key in _relation_paths(self._config):  # which settles it
                return None
            return self._writers.sign_in_day(path, self._date) or self._writers.has_grown(_dated(self._date, path))
        signs = self._writers.signs_in_undated(path)
        if signs and self._only_grows(key):  # a stream's folder always has a file in the making
            signs = [sign for sign in signs if not is_unfinished(sign.url.rpartition("/")[2], is_folder=False)]
        return signs[0] if signs else None

    def _only_grows(self, key: str) -> bool:
        """Whether it is a relation that still has all the undated files that the last version read."""
        if not (name := next((name for name in self._config.inputs if self._config.title_of(name) == key), None)):
            return False
        earlier = self._past.baseline_plan.inputs.get(name, []) if self._past.baseline_plan else []
        now = self._listed([path for path in self._config.inputs[name].path if "{date}" not in path])
        return {file for each in earlier if not each.date for file in each.files} <= set(now)

    def require_arrived(self, key: str, paths: list[str], may_be_empty: bool = False) -> None:
        """`may_be_empty` lets a table with no rows, and so no files, pass as an empty file would."""
        for path in paths:
            if not _has_arrived(self.lister, dated := _dated(self._date, path), may_be_empty):
                fix = "Check the path and the data date (--date)." if "{date}" in path else "Check the path."
                lines = f"{key} has no files at {dated}", self.lister.find(dated).why_none, fix
                raise InputError("\n".join(filter(None, lines)))
        for sign in filter(None, (self.sign_of_writing(key, path) for path in paths)):
            raise InputError(
                f"{key} has not arrived in full: {sign}.\nRun again once its writer has finished. "
                f"If the files are complete as they are, put an empty file named {SUCCESS} in their folder"
                + ("." if sign.is_missing else ", or remove what was left behind.")
            )

    def files(self, key: str, paths: list[str]) -> list[InputFile]:
        """List the files of the data date. Each path must have some, and be finished."""
        self.require_arrived(key, paths)
        return self._listed([_dated(self._date, path) for path in paths])

    def partitions(self, relation: str, lists: dict[str, list[InputFile]]) -> list[Partition]:
        """List a relation's files: those without a date, then those of each day of the window, oldest first."""
        settings, key, date = self._config.inputs[relation], self._config.title_of(relation), self._date
        days = _window(self._config, date) if settings.is_daily else []
        if settings.sql:
            return [Partition(date=day, files=[]) for day in days] or [Partition(date=None, files=[])]
        fixed = [path for path in settings.path if "{date}" not in path]
        dated = [path for path in settings.path if "{date}" in path]
        # Markers are looked for before files are listed, or a day could be listed while it is still being written.
        for marker in self.missing_markers(dated, date):
            fix = "Run again once it is there."
            if any(file.lake for file in self._listed([_dated(date, path) for path in dated])):
                fix += (
                    " A commit to a Delta or Iceberg table writes no marker: have the job write it, or unset "
                    "wait.marker."
                )
            raise InputError(f"{key} is not complete: {marker} is missing (wait.marker).\n{fix}")
        partitions = [Partition(date=None, files=self.files(key, fixed))] if fixed else []
        if days:
            today = Partition(date=date, files=self._without_marker(self.files(key, dated), date))
            partitions += [*(self._earlier_day(relation, dated, day, lists) for day in days[:-1]), today]
        if missing := [str(each.date) for each in partitions if not each.files and not each.left_out]:
            log.warning("%s has no files for these days of the window: %s", key, ", ".join(missing))
        return partitions

    def _earlier_day(self, name: str, paths: list[str], day: dt.date, lists: dict[str, list[InputFile]]) -> Partition:
        marked = [path for path in paths if not self.missing_markers([path], day)]
        try:
            files = self._without_marker(self._listed([_dated(day, path) for path in marked]), day)
        except RepeatedFileError:
            return Partition(date=day, files=[], left_out="it has two forms of one file")
        passed = self._past.day(name, day).passed
        is_settled = self._config.wait.marker or (passed and passed.files == fingerprint(files))
        signs = () if is_settled else (self._writers.sign_in_day(path, day) for path in paths)
        if sign := next(filter(None, signs), None):
            return Partition(date=day, files=[], left_out=f"it is half written, as {sign}")
        partition = Partition(date=day, files=files, accepted=bool(passed and passed.accepted))
        if stop := self._past.stop_of(name, partition, lists):
            return Partition(date=day, files=[], left_out=stop.reason)
        return partition

    def _without_marker(self, files: list[InputFile], day: dt.date) -> list[InputFile]:
        marker = self._config.wait.marker
        return [file for file in files if not (marker and file.url.endswith(_dated(day, f"/{marker}")))]

    def _listed(self, paths: list[str]) -> list[InputFile]:
        files = list({file.url: file for path in paths for file in self.lister.find(path).files}.values())
        reject_repeats([file for file in files if not file.lake])
        return files


def dates_with_input(config: Config) -> list[str]:
    """The dates in the names beside each daily input's own, which all of them have. Only one folder each is listed."""
    found = []
    for path in (path for each in config.inputs.values() for path in each.path):
        if dated := re.match(r"(.*?)/([^/]*)\{date\}", path):
            names = (child.name.removeprefix(dated[2]) for child in Location(dated[1]).children())
            found.append({date[0] for name in names if (date := re.match(r"\d{4}-\d\d-\d\d", name))})
    return sorted(set.intersection(*found)) if found else []
