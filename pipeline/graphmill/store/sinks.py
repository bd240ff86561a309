"""What a workdir knows of its sinks. The home page reads this, and so needs no connection and no secret."""

import datetime as dt
import secrets

from graphmill.store.location import Location
from graphmill.store.records import Document


class SinkState(Document):
    """What a sink was last seen to serve."""

    version: str | None
    contents: list[str] | None = None  # its lists and vectors, if they are known
    at: dt.datetime  # of the last attempt
    error: str | None = None

    @staticmethod
    def file(home: Location, sink: str) -> Location:
        return home / f"sinks/{sink}.json"


def find_workdir_id(home: Location) -> str | None:
    try:
        return _id_file(home).read().decode(errors="replace").strip()
    except FileNotFoundError:
        return None


def create_workdir_id(home: Location) -> None:
    """Give the workdir a random ID, unless it has one. It tells two workdirs apart that have the same path."""
    if find_workdir_id(home) is None:
        _id_file(home).create(f"workdir-{secrets.token_hex(4)}\n".encode())


def _id_file(home: Location) -> Location:
    return home / "sinks/workdir-id.txt"
