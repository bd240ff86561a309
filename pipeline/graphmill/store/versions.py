"""Published versions: their names, their manifests, and the log that says which one is live.

Object stores have no compare-and-swap. So each change creates the next numbered record in `log/`,
exclusively, and `current.json` is only a copy of what the log says.
"""

import datetime as dt
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from graphmill.config.models import Metric
from graphmill.errors import InputError, suggest
from graphmill.store.history import Action, History, LogRecord, order_of
from graphmill.store.location import Location
from graphmill.store.records import Document, Record, StoredFile


class PublishedModel(Record):
    algorithm: str
    dim: int
    table_shape: str
    statuses: dict[str, int]

    @property
    def metric(self) -> Metric:
        """What these vectors are best compared by, whatever the model of that name has become since."""
        return "dot" if self.table_shape.startswith(("lightgcn", "srgnn (paper)")) else "cosine"


class VersionManifest(Document):
    version: str
    date: dt.date
    parent: str | None
    run: str  # the run's folder, relative to the home
    stages: list[str]
    day_rows: dict[str, int]  # by relation: the rows of the date's own partition
    volume_accepted: str | None
    models: dict[str, PublishedModel]
    files: list[StoredFile]


class Reservation(Document):
    key: str


class Pointer(Document):
    version: str
    path: str


@dataclass(frozen=True)
class Versions:
    home: Location
    _known: History = field(default_factory=History, repr=False, compare=False)

    def folder(self, version: str) -> Location:
        return self.home / f"versions/{version}"

    def manifest(self, version: str) -> VersionManifest:
        return VersionManifest.read(self.folder(version) / "manifest.json")

    def find(self, date: dt.date, key: str) -> str | None:
        """Return the version that was reserved for the content `key`, unless it has expired."""
        expired = self.history().expired
        found = (version for version, its_key in self._reservations(date) if its_key == key)
        return next((version for version in found if version not in expired), None)

    def reserve(self, date: dt.date, key: str) -> str:
        """Like `find`, but take the date's next free name if there is none yet."""
        while not (version := self.find(date, key)):
            number = len(list(self._reservations(date))) + 1
            if not self.find(date, key):  # a rival may have reserved for it since the first look
                self._reservation_file(f"{date}.{number}").create(Reservation(key=key).to_bytes())
        return version

    def key_of(self, version: str) -> str | None:
        reservation = Reservation.find(self._reservation_file(version))
        return reservation.key if reservation else None

    def history(self) -> History:
        """Bring the history up to date with the log. Records never change, so each is read once."""
        history = self._known
        if not history.length:
            numbers = range(1, len((self.home / "log").children()) + 1)
            with ThreadPoolExecutor(16) as pool:
                for found in pool.map(LogRecord.find, map(self._log_file, numbers)):
                    if not found:
                        break
                    history.apply(found)
        while record := LogRecord.find(self._log_file(history.length + 1)):
            history.apply(record)
        return history

    def live(self) -> str:
        if live := self.history().live:
            return live
        raise InputError(f"{self.home} has no published version. Check the path, or run the pipeline first.")

    def require(self, version: str) -> str:
        history = self.history()
        if version in history.expired:
            raise InputError(f"Version {version} was removed by retention. Choose one that graphmill versions lists.")
        if version not in history.published:
            known = sorted(history.published, key=order_of)[-10:]
            raise InputError(f'{self.home} has no version "{version}". {suggest(version, known)}')
        return version

    def publish(self, version: str, builds_on: str | None = None) -> History:
        def is_due(history: History) -> bool:
            if version not in history.published and builds_on in history.rolled_back:
                raise InputError(
                    f"This run builds on version {builds_on}, which was rolled back while it ran.\n"
                    "Nothing was published. Start the run again: it will build on the last good version."
                )
            return version not in history.published

        return self._append("publish", version, is_due)

    def before_live(self) -> str:
        live = self.live()
        if earlier := [other for other in self.history().good() if order_of(other) < order_of(live)]:
            return earlier[-1]
        raise InputError(f"{live} is live, and no good version is older. See: graphmill versions")

    def roll_back(self, version: str) -> History:
        return self._append("rollback", version, lambda history: self.require(version) != history.live)

    def pin(self, version: str, pinned: bool) -> None:
        action: Action = "pin" if pinned else "unpin"
        self._append(action, version, lambda history: (self.require(version) in history.pinned) != pinned)

    def expire(self, version: str) -> bool:
        """Strike a version off, unless it is live or pinned by now. Only then may its files go."""
        history = self._append(
            "expire", version, lambda history: version in history.published.keys() - history.pinned - {history.live}
        )
        return version in history.expired

    def _append(self, action: Action, version: str, is_due: Callable[[History], bool]) -> History:
        """Add a record for as long as it is due. Losing the race for a number means looking again."""
        while is_due(history := self.history()):
            record = LogRecord(action=action, version=version, at=dt.datetime.now(dt.UTC))
            if self._log_file(history.length + 1).create(record.to_bytes()):
                break
        return self._repair_pointer()

    def _repair_pointer(self) -> History:
        """Bring `current.json` in line with the log, again and again until the log stands still."""
        file, seen = self.home / "current.json", -1
        while (history := self.history()).live and seen != history.length:
            seen = history.length
            wanted = Pointer(version=str(history.live), path=f"versions/{history.live}").to_bytes()
            if not file.exists() or file.read() != wanted:
                file.write(wanted)
        return history

    def _reservations(self, date: dt.date) -> Iterator[tuple[str, str]]:
        number = 1
        while key := self.key_of(f"{date}.{number}"):
            yield f"{date}.{number}", key
            number += 1

    def _reservation_file(self, version: str) -> Location:
        return self.home / f"reservations/{version}.json"

    def _log_file(self, number: int) -> Location:
        return self.home / f"log/{number:08d}.json"
