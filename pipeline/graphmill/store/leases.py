"""A run's claim on the files that it uses, from its start until it has published."""

import datetime as dt

from graphmill.store.location import Location
from graphmill.store.records import Document


class Lease(Document):
    """What a run that has not published yet is using. It is renewed between the run's steps."""

    at: dt.datetime
    run: str
    version_key: str
    previous: str | None
    stages: list[str]
    checkpoints: list[str]  # the prefixes of their folders' names


def read_leases(home: Location) -> dict[Location, Lease]:
    return {file: lease for file in (home / "leases").children() if (lease := Lease.find_intact(file))}
