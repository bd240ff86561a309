"""`graphmill sync`, and the same after any command that changes the live version."""

from typing import Annotated

import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile
from graphmill.cli.output import results
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError, InputError, suggest
from graphmill.export.configs import deliver_configs
from graphmill.store.history import order_of
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


def sync(
    config: ConfigFile, sink: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sink.")] = None
) -> None:
    """Bring every sink to the live version. One that has it already is left as it is."""
    from graphmill.ingest.deletions import record_requests
    from graphmill.runner.forgetting import clean_live_version

    if not (settings := load_config(config)).sinks:
        raise InputError(f"{config} has no sinks. Add one, as in sinks: {{cache: {{url: redis://cache:6379/0}}}}.")
    if sink and sink not in settings.sinks:
        raise InputError(f'{config} has no sink "{sink}". {suggest(sink, settings.sinks)}')
    versions = Versions(home_of(settings))
    record_requests(settings, order_of(versions.live())[0])
    if copy := clean_live_version(settings, versions):
        follow_live_version(settings, copy, again=f"graphmill forget {config}")
    else:
        sync_sinks(settings, sink)


def follow_live_version(config: Config, live: str, again: str) -> None:
    """Bring the `propagate` outputs and the sinks to it. `again` is the command that finishes after a failure."""
    try:
        deliver_configs(config, Versions(home_of(config)).folder(live), again)
    finally:
        sync_sinks(config)


def sync_sinks(config: Config, only: str | None = None) -> None:
    """One that fails does not hold up the others."""
    failures: list[GraphmillError] = []
    for name in [only] if only else config.sinks:
        from graphmill.export.sinks.sync import sync_sink

        try:
            with showing_progress(f"sink {name}"):
                outcome = sync_sink(config, name)
            results.print(outcome)
        except GraphmillError as error:
            failures.append(error)
    if failures:
        kind = InputError if all(isinstance(each, InputError) for each in failures) else GraphmillError
        raise kind("\n".join(dict.fromkeys(map(str, failures))))
