"""The data date of a run. Every way of starting one goes through here."""

import datetime as dt
import re

from graphmill.errors import InputError


def data_date(given: str | None, started: dt.datetime | None = None) -> dt.date:
    """Return the date that was given, or else the day that ended last, in UTC, before the run's time."""
    if not given:
        return (started or dt.datetime.now(dt.UTC)).astimezone(dt.UTC).date() - dt.timedelta(days=1)
    try:
        if re.fullmatch(r"[1-9]\d{3}-\d\d-\d\d", given):
            return dt.date.fromisoformat(given)
    except ValueError:
        pass
    raise InputError(f'"{given}" is not a data date. Write it as YYYY-MM-DD, as in 2026-03-05.')
