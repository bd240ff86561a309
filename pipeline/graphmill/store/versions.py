"""Published versions: their names, their manifests, and the changes that the log records."""

import datetime as dt
import logging
from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import count

from graphmill.errors import InputError, suggest
from graphmill.store.history import Action, History, LogRecord, is_version, order_of
from graphmill.store.leases import read_leases
from graphmill.store.location import Location
from graphmill.store.log import IncompleteLogError, Log
from graphmill.store.manifest import VersionManifest
from graphmill.store.records import DamagedError, Document, find_damage

log = logging.getLogger(__name__)

_FAULTS_SHOWN = 5


class Reservation(Document):
    key: str


class Versions:
    def __init__(self, home: Location) -> None:
        self.home, self.log = home, Log(home)
        self._history: History | None = None

    def folder(self, version: str) -> Location:
        return self.home / f"versions/{version}"

    def stored(self) -> list[str]:
        """The names of the folders under `versions`, whether or not they are complete or published."""
        return [folder.name for folder in (self.home / "versions").children() if is_version(folder.name)]

    def manifest(self, version: str) -> VersionManifest:
        file = self.folder(version) / "manifest.json"
        if not (manifest := VersionManifest.find(file)):
            raise DamagedError(f"{file} is missing.")
        if manifest.version != version:
            raise DamagedError(f"{file} belongs to version {manifest.version}, whose folder was copied or renamed.")
        return manifest

    def has_manifest(self, version: str) -> bool:
        return (self.folder(version) / "manifest.json").exists()

    def damage(self, version: str, under: tuple[str, ...] = ("",)) -> list[str]:
        """What is wrong with the manifest, or with the files whose paths start with one of `under`."""
        try:
            files = self.manifest(version).files
        except DamagedError as error:
            return [str(error)]
        return find_damage(self.folder(version), [file for file in files if file.path.startswith(under)])

    def usable(self, version: str, under: tuple[str, ...] = ()) -> VersionManifest | None:
        """The manifest, for those who can do without the version. Warns if it or a file under `under` is damaged."""
        try:
            manifest = self.manifest(version)
        except DamagedError as error:
            damage = [str(error)]
        else:
            if not (damage := self.damage(version, under) if under else []):
                return manifest
        log.warning("version %s is left out: %s Restore it, or run graphmill repair.", version, damage[0])
        return None

    def find(self, date: dt.date, key: str) -> str | None:
        """Return the version that was reserved for the content `key`, unless it has expired or is struck off."""
        history = self.history()
        found = (version for version, its_key in self.reservations(date).items() if its_key == key)
        return next((version for version in found if version not in history.expired | history.struck_off), None)

    def reserve(self, date: dt.date, key: str) -> str:
        """Like `find`, but take the date's next free name if there is none yet."""
        while not (version := self.find(date, key)):
            number = len(self.reservations(date)) + 1
            if not self.find(date, key):  # a rival may have reserved for it since the first look
                self._reservation_file(f"{date}.{number}").create(Reservation(key=key).to_bytes())
        return version

    def reservations(self, date: dt.date) -> dict[str, str | None]:
        """The date's names that are taken, in order, with their keys. A name whose reservation is lost stays taken."""
        logged = max((number for day, number in map(order_of, self.history().known) if day == date), default=0)
        taken: dict[str, str | None] = {}
        for number in count(1):
            version = f"{date}.{number}"
            if number > logged and not self._reservation_file(version).exists() and not self.folder(version).children():
                break
            taken[version] = self.key_of(version)
        return taken

    def key_of(self, version: str) -> str | None:
        found = Reservation.find_intact(self._reservation_file(version)) or VersionManifest.find_intact(
            self.folder(version) / "manifest.json"
        )
        return found.key if found else None

    def unleased(self, versions: Iterable[str]) -> list[str]:
        """Those that no unfinished run is making. A run holds its lease until it has switched `current.json`."""
        names = list(versions)
        keys = {lease.version_key for lease in read_leases(self.home).values()} if names else set()
        return [version for version in names if self.key_of(version) not in keys]

    def history(self) -> History:
        """What the log says now."""
        if self._history is None or self.log.file(self._history.length + 1).exists():
            return self.checked_history()
        return self._history

    def checked_history(self) -> History:
        """Like `history`, but looks again for lost records even if no record is new."""
        self._history, faults = self.audit()
        if faults:
            self._history = None
            raise IncompleteLogError(
                "\n  ".join([f"The log of versions in {self.home} is incomplete:", *faults[:_FAULTS_SHOWN]])
                + "\nNo version was removed. Restore log/ from a backup, or rebuild it with: graphmill repair CONFIG"
            )
        return self._history

    def audit(self, from_copy: bool = False) -> tuple[History, list[str]]:
        """What the surviving records amount to, and each sign that some are lost.

        With `from_copy`, `history.json` stands in for the records that it covers.
        """
        seen: list[str] = []
        # A run that publishes during one look can seem to be a fault, but not the same one twice.
        while (found := self._look(from_copy))[1] not in ([], seen):
            seen = found[1]
        return found

    def _look(self, from_copy: bool) -> tuple[History, list[str]]:
        pointer, copy = self.log.pointer(), self.log.copy()  # before the log, so that they cannot be ahead of it
        history = copy if copy and from_copy else History()
        faults = [
            f"record {lost[0]} is missing or damaged."
            if len(lost) == 1
            else f"records {lost[0]} to {lost[-1]} are missing or damaged."
            for lost in self.log.replay(history, at_least=copy.length if copy else 0)
        ]
        if not faults and copy and copy.length == history.length and copy != history:
            faults.append("the records disagree with history.json, so one was changed or replaced.")
        live, known = history.live, history.known
        if pointer and pointer not in known:
            faults.append(f"current.json names {pointer}, which the log does not have.")
        # A log of format 1 has no copy. There, this is the only sign that a last record was a rollback.
        elif not copy and pointer and live and order_of(pointer) < order_of(live) and self.unleased([live]):
            faults.append(f"current.json names {pointer}, and the log has no rollback to it.")
        complete = (version for version in self.stored() if version not in known and self.has_manifest(version))
        return history, faults + [f"version {each} is complete, and has no record." for each in self.unleased(complete)]

    def live(self) -> str:
        if live := self.history().live:
            return live
        raise InputError(f"{self.home} has no published version. Check the path, or run the pipeline first.")

    def require(self, version: str) -> str:
        history = self.history()
        if version in history.expired:
            raise InputError(f"Version {version} was removed by retention. Choose one that graphmill versions lists.")
        if version in history.struck_off:
            raise InputError(f"Version {version} was struck off as damaged. Restore it, and run graphmill repair.")
        if version not in history.published:
            known = sorted(history.published, key=order_of)[-10:]
            raise InputError(f'{self.home} has no version "{version}". {suggest(version, known)}')
        return version

    def publish(self, version: str, builds_on: str | None = None, copy: str | None = None) -> History:
        """With a cleaned `copy`, that goes live in the version's place."""

        def record(history: History) -> LogRecord | None:
            if version in history.published:
                return None
            if builds_on in history.rolled_back:
                raise InputError(
                    f"This run builds on version {builds_on}, which was rolled back while it ran.\n"
                    "Nothing was published. Start the run again: it will build on the last good version."
                )
            if self.goes_live(version) and (copy or not history.goes_live(version)):
                return _switch(history, version, copy or version)
            return _now("publish", version)

        return self._append(record)

    def goes_live(self, version: str) -> bool:
        """Once it is published. A cleaned copy may have taken a later name while the version was being exported."""
        history = self.history()
        return history.goes_live(version) or order_of(version) > order_of(self.original_of(self.live()))

    def before_live(self) -> str:
        """A cleaned copy counts as the version that it was made from."""
        live = self.live()
        original = self.original_of(live)
        for other in reversed(self.history().good()):
            if order_of(other) < order_of(live) and order_of(self.original_of(other)) < order_of(original):
                return other
        raise InputError(f"{live} is live, and no good version is older. See: graphmill versions")

    def original_of(self, version: str) -> str:
        manifest = VersionManifest.find_intact(self.folder(version) / "manifest.json")
        return (manifest and manifest.copy_of) or version

    def roll_back(self, version: str, copy: str | None = None) -> History:
        """With a cleaned `copy`, that goes live in the version's place."""

        def record(history: History) -> LogRecord | None:
            if (copy or self.require(version)) == history.live:
                return None
            return _switch(history, self.require(version), copy) if copy else _now("rollback", version)

        return self._append(record)

    def replace_live(self, version: str, copy: str) -> History:
        """Make a cleaned copy live, unless its version no longer is."""
        return self._append(lambda history: _switch(history, version, copy) if history.live == version else None)

    def pin(self, version: str, pinned: bool) -> None:
        action: Action = "pin" if pinned else "unpin"
        self._append(
            lambda history: _now(action, version) if (self.require(version) in history.pinned) != pinned else None
        )

    def expire(self, version: str) -> bool:
        """Mark a version as expired, unless it is live or pinned by now. Only then may its files go."""

        def record(history: History) -> LogRecord | None:
            is_due = version in history.published.keys() - history.pinned - {history.live}
            return _now("expire", version) if is_due else None

        return version in self._append(record).expired

    def _append(self, next_record: Callable[[History], LogRecord | None]) -> History:
        """Add a record for as long as one is due. Losing the race for a number means looking again."""
        while record := next_record(history := self.checked_history()):
            if self.log.file(history.length + 1).create(record.to_bytes()):
                break
        return self.sync_copies()

    def sync_copies(self) -> History:
        """Bring `current.json` and `history.json` in line with the log, again and again until the log stands still."""
        history, seen = self.checked_history(), -1
        while seen != history.length:
            self.log.write_copies(history)
            history, seen = self.history(), history.length
        return history

    def _reservation_file(self, version: str) -> Location:
        return self.home / f"reservations/{version}.json"


def _now(action: Action, version: str) -> LogRecord:
    return LogRecord(action=action, version=version, at=dt.datetime.now(dt.UTC))


def _switch(history: History, version: str, copy: str) -> LogRecord:
    """One record that publishes a copy and rolls back to it, so that the version itself is never live in between."""
    after, now = deepcopy(history), dt.datetime.now(dt.UTC)
    after.published = {version: now, copy: now} | after.published
    after.roll_back(version)
    return LogRecord(format_version=2, action="rollback", version=copy, at=now, history=after)
