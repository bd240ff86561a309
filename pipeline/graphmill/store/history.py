"""The log's records, and what they amount to. Pure, so that the rules can be tested by property."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Literal

from graphmill.store.records import Document

Action = Literal["publish", "rollback", "pin", "unpin", "expire"]


class LogRecord(Document):
    action: Action
    version: str
    at: dt.datetime


def order_of(version: str) -> tuple[dt.date, int]:
    date, _, number = version.partition(".")
    return dt.date.fromisoformat(date), int(number)


@dataclass
class History:
    length: int = 0
    live: str | None = None
    published: dict[str, dt.datetime] = field(default_factory=dict)  # without those that have expired
    rolled_back: set[str] = field(default_factory=set)
    pinned: set[str] = field(default_factory=set)
    expired: set[str] = field(default_factory=set)

    def apply(self, record: LogRecord) -> None:
        self.length += 1
        version = record.version
        match record.action:
            case "publish":
                self.published[version] = record.at
                # A backfill, or a slow run of the same date, is published but does not go live.
                if self.live is None or order_of(version) > order_of(self.live):
                    self.live = version
            case "rollback":
                self.rolled_back |= {other for other in self.published if order_of(other) > order_of(version)}
                self.rolled_back.discard(version)
                self.live = version
            case "pin":
                self.pinned.add(version)
            case "unpin":
                self.pinned.discard(version)
            case "expire":
                del self.published[version]
                self.expired.add(version)

    def good(self, before: dt.date | None = None) -> list[str]:
        """The versions that were not rolled back, oldest first, and only those with an earlier date."""
        versions = sorted(self.published.keys() - self.rolled_back, key=order_of)
        return [version for version in versions if before is None or order_of(version)[0] < before]

    def good_by_date(self, before: dt.date) -> dict[dt.date, str]:
        """The last good version of a date stands for it."""
        return {order_of(version)[0]: version for version in self.good(before)}
