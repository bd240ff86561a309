"""What each sink was last seen to serve. The home page reads this, and so needs no connection and no secret."""

import datetime as dt

from graphmill.store.location import Location
from graphmill.store.records import Document


class SinkState(Document):
    version: str | None
    at: dt.datetime  # of the last attempt
    error: str | None = None

    @staticmethod
    def file(home: Location, sink: str) -> Location:
        return home / f"sinks/{sink}.json"
