"""The data date of a run. Every way of starting one goes through here."""

import calendar
import datetime as dt
import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from graphmill.errors import InputError


def zone_of(name: str) -> dt.tzinfo:
    return dt.UTC if name == "UTC" else ZoneInfo(name)


def _known_zone(name: str) -> str:
    try:
        zone_of(name)
    except (KeyError, OSError, ValueError):
        raise ValueError("give an IANA time zone, such as UTC or Asia/Shanghai") from None
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


def today(timezone: str) -> dt.date:
    return dt.datetime.now(zone_of(timezone)).date()


def data_date(given: str | None, timezone: str, started: dt.datetime | None = None) -> dt.date:
    """Return the date that was given, or else the day that ended last, in that zone, before the run's time."""
    if not given:
        return (started or dt.datetime.now(dt.UTC)).astimezone(zone_of(timezone)).date() - dt.timedelta(days=1)
    if not re.fullmatch(r"[1-9]\d{3}-\d\d-\d\d", given):
        raise InputError(f'"{given}" is not a data date. Write it as YYYY-MM-DD, as in 2026-03-05.')
    try:
        return dt.date.fromisoformat(given)
    except ValueError:
        year, month = int(given[:4]), int(given[5:7])
        why = "The order is year, month and day, and a year has 12 months"
        if 1 <= month <= 12:
            why = f"{calendar.month_name[month]} {year} has {calendar.monthrange(year, month)[1]} days"
        raise InputError(f'"{given}" is not a data date: there is no such day. {why}.') from None
