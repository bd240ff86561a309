"""A table behind a query has no stamp. So each new run names its own reading of it, and finds no older one's stages."""

import datetime as dt
import uuid

from graphmill.config.schema import Config
from graphmill.store.location import Location
from graphmill.store.run import Plan, home_of


def begin_reading(config: Config, date: dt.date) -> str:
    """Hosts that are started from shells each make the plan. They share the name until host 0 has ended its run."""
    if not config.has_queries:
        return ""
    name, file = uuid.uuid4().hex[:16], _shared_file(config, date)
    if not file:
        return name
    file.create(name.encode())
    return file.read().decode()


def end_reading(plan: Plan) -> None:
    file = _shared_file(plan.config, plan.date)
    if file and file.exists() and file.read().decode() == plan.reading:
        file.delete()


def _shared_file(config: Config, date: dt.date) -> Location | None:
    is_shared = config.has_queries and config.train.hosts > 1 and not config.train.launch
    return home_of(config) / f"readings/{date}" if is_shared else None
