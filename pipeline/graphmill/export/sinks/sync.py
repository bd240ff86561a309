"""Bringing a sink to the live version. Publishing, a rollback, a retry and `graphmill sync` all do just this."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from graphmill.config.schema import Config
from graphmill.config.variables import conceal, expand_secret_url
from graphmill.errors import GraphmillError, InputError, require_extra
from graphmill.export.sinks.contents import Contents, require_servable
from graphmill.export.sinks.delivery import Delivery, OvertakenError, Server
from graphmill.export.sinks.owner import next_owner
from graphmill.runtime import progress
from graphmill.store.run import home_of
from graphmill.store.sinks import SinkState, create_workdir_id
from graphmill.store.versions import Versions

_URL = re.compile(r"(postgres|redis)(?:ql|s)?://(?:[^@/?#]*@)?[^@?]*(?:\?[\w.-]+=.*)?")
_DRIVERS = {"postgres": "psycopg", "redis": "redis"}


@contextmanager
def connected(config: Config, name: str) -> Iterator[Server]:
    """Stops if the sink is another workdir's. Its errors hold no secret."""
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
        with import_module(f"graphmill.export.sinks.{found[1]}").connect(url, config.name) as server:
            next_owner(config, name, server.owner())
            yield server
    except GraphmillError as error:
        error.args = (conceal(str(error), [template]),)
        raise


def sync_sink(config: Config, name: str) -> str:
    """Returns a sentence on what was done."""
    versions = Versions(home_of(config))
    versions.live()  # without one, the sink is not at fault
    create_workdir_id(versions.home)
    started = dt.datetime.now(dt.UTC)
    try:
        return _follow_live(config, name, versions)
    except GraphmillError as error:
        file, now = SinkState.file(versions.home, name), dt.datetime.now(dt.UTC)
        before = SinkState.find_intact(file) or SinkState(version=None, at=now)
        file.write(before.model_copy(update={"at": now, "error": str(error)}).to_bytes())
        if before.version == versions.live() and before.at > started and not before.error:
            raise GraphmillError(
                f"Sink {name} serves {before.version}, but may still hold the version before: {error}\n"
                "Once that is mended, run: graphmill sync CONFIG"
            ) from None
        raise (InputError if isinstance(error, InputError) else GraphmillError)(
            f"Version {versions.live()} is live, but sink {name} was not brought to it: {error}\n"
            "Its readers keep what they had. Once that is mended, run: graphmill sync CONFIG"
        ) from None


@retry(retry=retry_if_exception_type(OvertakenError), stop=stop_after_attempt(3), reraise=True)
def _follow_live(config: Config, name: str, versions: Versions) -> str:
    with connected(config, name) as server:
        progress.report(0, "waiting for another load")
        server.lock()
        progress.report(0, "checking")
        owner = next_owner(config, name, server.owner())
        served, outcome = None, "it had that version already"
        while (live := versions.live()) != served:  # it can change during a load
            manifest = versions.manifest(live)
            require_servable(config, manifest, only=name)
            contents = Contents(config, config.sinks[name], manifest)
            delivery = Delivery(versions.folder(live), manifest, contents)
            if (rows := server.serve(delivery, owner)) is not None:
                outcome = f"{rows:,} rows loaded"
            served, state = live, SinkState(version=live, contents=contents.present, at=dt.datetime.now(dt.UTC))
            SinkState.file(versions.home, name).write(state.to_bytes())
            server.clear_away(delivery)
    lacks = f" It has no {', '.join(contents.missing)}, since that version has none." if contents.missing else ""
    return f"Sink {name} serves {live}: {outcome}.{lacks}"
