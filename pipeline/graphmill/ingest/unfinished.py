"""Signs that a writer has not finished the plain files of a path. A lake table shows only what is committed."""

import datetime as dt
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from graphmill.errors import InputError
from graphmill.ingest.read import Lister, listing
from graphmill.store.drivers import list_folder
from graphmill.store.inputs import InputFile
from graphmill.store.location import Location

SUCCESS = "_SUCCESS"
_HABIT_DAYS = 7  # a writer's habits are those of the week before
_STALE_SECONDS = 24 * 3600


class Sign(NamedTuple):
    url: str
    is_missing: bool = False  # a marker that should be there, and not something that should be gone

    def __str__(self) -> str:
        return f"{self.url} is missing, and earlier days have one" if self.is_missing else f"{self.url} is there"

    @property
    def awaited(self) -> str:
        return self.url if self.is_missing else f"a finished write in place of {self.url}"


class _State(NamedTuple):
    leftovers: list[str]  # that no marker covers
    unmarked: list[str]  # where a marker would cover the files that have none
    is_marked: bool  # all of its files are


class Writers:
    """Looks at each folder once."""

    def __init__(self, lister: Lister) -> None:
        self._lister, self._entries, self._state_of_day = lister, cache(_entries), cache(self._look_at_day)

    def sign_in_day(self, path: str, date: dt.date) -> Sign | None:
        """A marker settles it. Otherwise the day should look as the finished days before it do."""
        if not (state := self._state_of_day(path, date)) or not (state.leftovers or state.unmarked):
            return None
        week = (self._state_of_day(path, date - dt.timedelta(age)) for age in range(1, _HABIT_DAYS + 1))
        earlier = list(filter(None, week))
        always_leaves_some = len(earlier) > 1 and all(each.leftovers for each in earlier)
        if state.leftovers and not always_leaves_some:
            return Sign(state.leftovers[0])
        marked = sum(each.is_marked for each in earlier)
        if state.unmarked and marked and 2 * marked >= len(earlier):
            return Sign(f"{state.unmarked[0]}/{SUCCESS}", is_missing=True)
        return None

    def signs_in_undated(self, path: str) -> list[Sign]:
        """No later day replaces such a folder, so what has not been touched for a day is only litter."""
        files = self._plain_files(path)
        if not files or files[0].url == path:
            return []
        top = _fixed_folder(path)
        state = self._state(path, {file.url: _folders(file.url, top) for file in files})
        return [Sign(url) for url in state.leftovers if Location(url).call(_is_recent)]

    def has_grown(self, path: str) -> Sign | None:
        """Whether a job has committed since the files were listed, and so has taken its signs away."""
        known = {file.url for file in self._plain_files(path)}
        folders = {_parent(url) for url in known}
        new = (file.url for file in listing.list_files(path) if file.url not in known) if known else ()
        return next((Sign(url) for url in new if _parent(url) in folders), None)

    def _plain_files(self, path: str) -> list[InputFile]:
        if path.startswith(("http://", "https://")) or "::" in path:  # which have no folders to look at
            return []
        try:
            return [file for file in self._lister.find(path).files if not file.lake]
        except (InputError, PermissionError):  # which stops a run only if it needs those files
            return []

    def _look_at_day(self, path: str, date: dt.date) -> _State | None:
        day, dated = str(date), path.replace("{date}", str(date))
        if not (files := self._plain_files(dated)):
            return None
        # The day's folders are those that have its date once more than the path itself has.
        folders = {
            file.url: [each for each in _folders(file.url, "") if each.count(day) > path.count(day)] for file in files
        }
        state = self._state(dated, folders)
        for shared in {_parent(url) for url, own in folders.items() if not own}:  # the date is in the files' names
            state.leftovers.extend(url for url in self._leftovers(shared) if _may_become(url, dated))
        for top in {own[-1] for own in folders.values() if own and "=" in own[-1].rpartition("/")[2]}:
            # A job that writes a table's partitions stages them, and leaves its marker, at the table's root.
            table, _, partition = top.rpartition("/")
            staged = f"{table}/_temporary/*/_temporary/*/{partition}"
            with suppress(PermissionError):
                if top in state.unmarked and "_temporary" in self._entries(table) and listing.list_files(staged):
                    state.leftovers.append(f"{table}/_temporary")
        return state

    def _state(self, path: str, folders: dict[str, list[str]]) -> _State:
        """`folders` are those above each file, nearest first."""
        leftovers, unmarked, seen = list[str](), list[str](), set[str]()
        for above in {tuple(each) for each in folders.values()}:
            marks = [depth for depth, folder in enumerate(above) if SUCCESS in self._entries(folder)]
            if not marks:
                unmarked += above[-1:]
            for folder in above[marks[-1] + 1 if marks else 0 :]:
                leftovers += self._leftovers_from(folder, path, seen)
        return _State(sorted(leftovers), sorted(set(unmarked)), not unmarked and all(folders.values()))

    def _leftovers_from(self, folder: str, path: str, seen: set[str]) -> Iterator[str]:
        """Also in the folders below it that the path covers, which may have no finished file yet."""
        if folder in seen or SUCCESS in self._entries(folder):
            return
        seen.add(folder)
        yield from self._leftovers(folder)
        for name, is_folder in self._entries(folder).items():
            if is_folder and name[0] not in "._" and _leads_into(f"{folder}/{name}", path):
                yield from self._leftovers_from(f"{folder}/{name}", path, seen)

    def _leftovers(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name, kind in self._entries(folder).items() if listing.is_unfinished(name, kind)]


def _entries(folder: str) -> dict[str, bool]:
    """Each name, and whether it is a folder. One that is closed to listing shows no sign."""
    try:
        return {name: entry["type"] == "directory" for name, entry in Location(folder).call(list_folder).items()}
    except (FileNotFoundError, PermissionError):
        return {}


def _is_recent(filesystem: Any, path: str) -> bool:
    try:
        names = filesystem.find(path) or [path]
        return any(time.time() - filesystem.modified(name).timestamp() < _STALE_SECONDS for name in names)
    except (FileNotFoundError, NotImplementedError):  # it is changing even now, or its store keeps no times
        return True
    except IsADirectoryError:  # an empty folder of an object store
        return False


def _parent(url: str) -> str:
    return url.rpartition("/")[0]


def _folders(url: str, top: str) -> list[str]:
    """Those above a file as far as `top`, nearest first."""
    parts = url.split("/")
    above = ("/".join(parts[:stop]) for stop in range(len(parts) - 1, 0, -1))
    return [folder for folder in above if len(folder) >= len(top)]


def _fixed_folder(path: str) -> str:
    wildcard = listing.WILDCARD.search(path)
    return _parent(path[: wildcard.start()]) if wildcard else path.rstrip("/")


def _leads_into(folder: str, path: str) -> bool:
    """Whether files in the folder could be the path's."""
    return all(map(fnmatchcase, folder.split("/"), path.partition("/**")[0].rstrip("/").split("/")))


def _may_become(leftover: str, path: str) -> bool:
    """Whether its name is that of one of the path's files, with an ending and perhaps a leading dot."""
    return fnmatchcase(leftover.rpartition("/")[2].lstrip("."), f"{path.rpartition('/')[2]}*")
