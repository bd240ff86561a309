"""Bringing a sink to the live version. Publishing, a rollback, a retry and `graphmill sync` all do just this."""

import datetime as dt
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from graphmill.config.schema import Config
from graphmill.config.variables import conceal, expand_secret_url
from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.sinks.delivery import Delivery, Server
from graphmill.store.run import home_of
from graphmill.store.sinks import SinkState
from graphmill.store.versions import Versions

log = logging.getLogger(__name__)

_URL = re.compile(r"(postgres|redis)(?:ql|s)?://(?:[^@/?#]*@)?[^@?]*(?:\?[\w.-]+=.*)?")
_DRIVERS = {"postgres": "psycopg", "redis": "redis"}


@contextmanager
def connected(config: Config, name: str) -> Iterator[Server]:
    """Its errors hold no secret."""
    template = config.sinks[name].url
    url = expand_secret_url(template, f"sinks.{name}.url")
    # A driver would take the end of such a password for the host, and quote it.
    if not (found := _URL.fullmatch(url)):
        raise InputError(
            f"sinks.{name}.url is no postgresql:// or redis:// URL. If one variable holds the whole of it, "
            "percent-encode its password."
        )
    require_extra(found[1], _DRIVERS[found[1]])
    try:
        with import_module(f"graphmill.sinks.{found[1]}").connect(url, config.name) as server:
            yield server
    except GraphmillError as error:
        error.args = (conceal(str(error), [template]),)
        raise


def sync_sink(config: Config, name: str) -> str:
    """Returns a sentence on what was done."""
    versions, rows = Versions(home_of(config)), 0
    live, file = versions.live(), SinkState.file(versions.home, name)
    try:
        with connected(config, name) as server:
            server.lock()
            served = None
            while (live := versions.live()) != served:  # it can change during a load
                delivery = Delivery(versions.folder(live), versions.manifest(live), config.sinks[name])
                for missing in delivery.missing:
                    log.warning("version %s has no %s, so sink %s goes without it", live, missing, name)
                server.serve(delivery)
                served, rows = live, delivery.rows_read
                file.write(SinkState(version=live, at=dt.datetime.now(dt.UTC)).to_bytes())
    except GraphmillError as error:
        before = SinkState.find_intact(file)
        state = SinkState(version=before.version if before else None, at=dt.datetime.now(dt.UTC), error=str(error))
        file.write(state.to_bytes())
        raise (InputError if isinstance(error, InputError) else GraphmillError)(
            f"Version {live} is live, but sink {name} was not brought to it: {error}\n"
            "Its readers keep what they had. Once that is mended, run: graphmill sync CONFIG"
        ) from None
    return f"Sink {name} serves {live}: {f'{rows:,} rows loaded' if rows else 'it had that version already'}."
