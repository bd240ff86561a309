"""Published versions: their names, their manifests, and the log that says which one is live.

Object stores have no compare-and-swap. So each change creates the next numbered record in `log/`,
exclusively, and `current.json` is only a copy of what the log says.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from graphmill.errors import InputError
from graphmill.store.location import Location
from graphmill.store.records import Document, Record, StoredFile


class PublishedModel(Record):
    algorithm: str
    dim: int
    statuses: dict[str, int]


class VersionManifest(Document):
    version: str
    date: dt.date
    parent: str | None
    run: str  # the run's folder, relative to the home
    models: dict[str, PublishedModel]
    files: list[StoredFile]


class Reservation(Document):
    key: str


class LogRecord(Document):
    action: Literal["publish"]
    version: str
    at: dt.datetime


class Pointer(Document):
    version: str
    path: str


def date_of(version: str) -> dt.date:
    return dt.date.fromisoformat(version.partition(".")[0])


@dataclass
class History:
    """What the log amounts to."""

    length: int = 0
    live: str | None = None
    published: dict[str, dt.datetime] = field(default_factory=dict)

    def apply(self, record: LogRecord) -> None:
        self.length += 1
        self.published[record.version] = record.at
        # A backfill is published, but the newest date stays live.
        if self.live is None or date_of(record.version) >= date_of(self.live):
            self.live = record.version


@dataclass(frozen=True)
class Versions:
    home: Location

    def folder(self, version: str) -> Location:
        return self.home / f"versions/{version}"

    def manifest(self, version: str) -> VersionManifest:
        return VersionManifest.read(self.folder(version) / "manifest.json")

    def find(self, date: dt.date, key: str) -> str | None:
        """Return the version that was reserved for the content `key`."""
        return next((version for version, its_key in self._reservations(date) if its_key == key), None)

    def reserve(self, date: dt.date, key: str) -> str:
        """Like `find`, but take the date's next free name if there is none yet."""
        while not (version := self.find(date, key)):
            number = len(list(self._reservations(date))) + 1
            if not self.find(date, key):  # a rival may have reserved for it since the first look
                (self.home / f"reservations/{date}.{number}.json").create(Reservation(key=key).to_bytes())
        return version

    def _reservations(self, date: dt.date) -> Iterator[tuple[str, str]]:
        number = 1
        while reservation := Reservation.find(self.home / f"reservations/{date}.{number}.json"):
            yield f"{date}.{number}", reservation.key
            number += 1

    def history(self, known: History | None = None) -> History:
        """Read the log, or the records after those already `known`."""
        history = known or History()
        while record := LogRecord.find(self._log_file(history.length + 1)):
            history.apply(record)
        return history

    def live(self) -> str:
        if live := self.history().live:
            return live
        raise InputError(f"{self.home} has no published version. Check the path, or run the pipeline first.")

    def publish(self, version: str) -> History:
        history = self.history()
        while version not in history.published:
            record = LogRecord(action="publish", version=version, at=dt.datetime.now(dt.UTC))
            self._log_file(history.length + 1).create(record.to_bytes())
            self.history(history)
        return self.repair_pointer(history)

    def repair_pointer(self, history: History) -> History:
        """Bring `current.json` in line with the log, again and again until the log stands still."""
        file, seen = self.home / "current.json", -1
        while history.live and seen != history.length:
            seen = history.length
            wanted = Pointer(version=history.live, path=f"versions/{history.live}").to_bytes()
            if not file.exists() or file.read() != wanted:
                file.write(wanted)
            self.history(history)
        return history

    def _log_file(self, number: int) -> Location:
        return self.home / f"log/{number:08d}.json"
