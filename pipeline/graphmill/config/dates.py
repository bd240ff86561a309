"""The data date of a run. Every way of starting one goes through here."""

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
    try:
        if re.fullmatch(r"[1-9]\d{3}-\d\d-\d\d", given):
            return dt.date.fromisoformat(given)
    except ValueError:
        pass
    raise InputError(f'"{given}" is not a data date. Write it as YYYY-MM-DD, as in 2026-03-05.')
