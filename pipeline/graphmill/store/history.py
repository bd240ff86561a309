"""The log's records, and the state that replaying them gives. Pure, so that the rules can be tested by property."""

import datetime as dt
import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from graphmill.store.records import Document

Action = Literal["publish", "rollback", "pin", "unpin", "expire", "repair"]


def order_of(version: str) -> tuple[dt.date, int]:
    date, _, number = version.partition(".")
    return dt.date.fromisoformat(date), int(number)


def is_version(name: str) -> bool:
    with suppress(ValueError):
        return bool(re.fullmatch(r"\d{4}-\d\d-\d\d\.[1-9]\d*", name) and order_of(name))
    return False


def _checked(name: str) -> str:
    if not is_version(name):
        raise ValueError("this is not a version's name")
    return name


VersionName = Annotated[str, AfterValidator(_checked)]


@dataclass
class History:
    length: int = 0  # the number of the last record
    live: VersionName | None = None
    published: dict[VersionName, dt.datetime] = field(default_factory=dict)  # without the expired and the struck off
    rolled_back: set[VersionName] = field(default_factory=set)
    pinned: set[VersionName] = field(default_factory=set)
    expired: set[VersionName] = field(default_factory=set)
    struck_off: set[VersionName] = field(default_factory=set)  # found damaged or missing by repair, and never deleted

    @property
    def known(self) -> set[str]:
        return self.published.keys() | self.expired | self.struck_off

    def apply(self, record: "LogRecord") -> None:
        self.length += 1
        if record.history:
            vars(self).update(vars(deepcopy(record.history)), length=self.length)
        if not (version := record.version):
            return
        match record.action:
            case "publish":
                self.published[version] = record.at
                if self.goes_live(version):
                    self.live = version
            case "rollback":
                self.roll_back(version)
            case "pin":
                self.pinned.add(version)
            case "unpin":
                self.pinned.discard(version)
            case "expire":
                self.published.pop(version, None)
                self.expired.add(version)

    def goes_live(self, version: str) -> bool:
        """A backfill, or a slow run of the same date, is published but does not go live."""
        return self.live is None or order_of(version) > order_of(self.live)

    def roll_back(self, version: str) -> None:
        later = (other for other in self.published.keys() | self.struck_off if order_of(other) > order_of(version))
        self.rolled_back.update(later)
        self.rolled_back.discard(version)
        self.live = version

    def good(self, before: dt.date | None = None) -> list[str]:
        """The versions that were not rolled back, oldest first, and only those with an earlier date."""
        versions = sorted(self.published.keys() - self.rolled_back, key=order_of)
        return [version for version in versions if before is None or order_of(version)[0] < before]

    def good_by_date(self, before: dt.date) -> dict[dt.date, str]:
        """The last good version of a date stands for it."""
        return {order_of(version)[0]: version for version in self.good(before)}


class LogRecord(Document):
    """A change to one version. One that holds the whole history replaces the records before it.

    A repair does, and so does a rollback to a cleaned copy, which publishes that copy too.
    """

    FORMAT_VERSION: ClassVar[int] = 2  # which only `history` needs, so the others are written as 1

    action: Action
    version: VersionName | None = None
    at: dt.datetime
    history: History | None = None
