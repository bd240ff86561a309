"""The files that say which versions are published and which one is live.

Object stores have no compare-and-swap. So each change creates the next numbered record in `log/`, exclusively.
`history.json` and `current.json` are copies of what the log says. They may lag behind it, but are never ahead, so they
show when its last records are lost.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from graphmill.errors import InputError
from graphmill.store.history import History, LogRecord, VersionName
from graphmill.store.location import Location
from graphmill.store.records import Document


class IncompleteLogError(InputError):
    """Records are lost, so the log cannot be trusted until it is repaired."""


class Pointer(Document):
    version: VersionName
    path: str


class HistoryCopy(Document):
    history: History


@dataclass(frozen=True)
class Log:
    home: Location
    _records: dict[int, LogRecord] = field(default_factory=dict, repr=False, compare=False)  # they never change

    def file(self, number: int) -> Location:
        return self.home / f"log/{number:08d}.json"

    def pointer(self) -> str | None:
        """The version that `current.json` names."""
        pointer = Pointer.find_intact(self.home / "current.json")
        return pointer.version if pointer else None

    def copy(self) -> History | None:
        copy = HistoryCopy.find_intact(self.home / "history.json")
        return copy.history if copy else None

    def replay(self, history: History, at_least: int = 0) -> list[range]:
        """Apply the records that follow `history` to it. Returns the numbers of those that are missing or damaged."""
        names = (re.fullmatch(r"([0-9]{8})\.json", file.name) for file in (self.home / "log").children())
        listed = sorted(number for name in names if name and (number := int(name[1])) > history.length)
        unread = [number for number in listed if number not in self._records]
        with ThreadPoolExecutor(16) as pool:
            found = zip(unread, pool.map(LogRecord.find_intact, map(self.file, unread)), strict=True)
            self._records.update({number: record for number, record in found if record})
        lost: list[range] = []
        for number in filter(self._records.__contains__, listed):
            record = self._records[number]
            lost = [] if record.history else [*lost, *_between(history.length, number)]
            history.length = number - 1
            history.apply(record)
        last = max(history.length, at_least, *listed[-1:])
        lost += _between(history.length, last + 1)
        history.length = last
        return lost

    def rollbacks(self) -> list[LogRecord]:
        """Among the records that were replayed, oldest first."""
        return [record for _, record in sorted(self._records.items()) if record.action == "rollback"]

    def write_copies(self, history: History) -> None:
        if history.length and self.copy() != history:
            (self.home / "history.json").write(HistoryCopy(history=history).to_bytes())
        if history.live:
            file, pointer = self.home / "current.json", Pointer(version=history.live, path=f"versions/{history.live}")
            if Pointer.find_intact(file) != pointer:
                file.write(pointer.to_bytes())


def _between(before: int, after: int) -> list[range]:
    return [range(before + 1, after)] if after > before + 1 else []
