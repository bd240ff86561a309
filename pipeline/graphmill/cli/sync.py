"""`graphmill sync`, and the same after any command that changes the live version."""

from typing import Annotated

import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile
from graphmill.cli.output import results
from graphmill.config.loader import load_config
from graphmill.config.schema import Config
from graphmill.errors import GraphmillError, InputError, suggest


def sync(
    config: ConfigFile, sink: Annotated[str | None, typer.Option(metavar="NAME", help="Only this sink.")] = None
) -> None:
    """Bring every sink to the live version. One that has it already is left as it is."""
    if not (settings := load_config(config)).sinks:
        raise InputError(f"{config} has no sinks. Add one, as in sinks: {{cache: {{url: redis://cache:6379/0}}}}.")
    if sink and sink not in settings.sinks:
        raise InputError(f'{config} has no sink "{sink}". {suggest(sink, settings.sinks)}')
    sync_sinks(settings, sink)


def sync_sinks(config: Config, only: str | None = None) -> None:
    """One that fails does not hold up the others."""
    failures: list[GraphmillError] = []
    for name in [only] if only else config.sinks:
        from graphmill.sinks.sync import sync_sink

        try:
            with showing_progress(f"sink {name}"):
                outcome = sync_sink(config, name)
            results.print(outcome)
        except GraphmillError as error:
            failures.append(error)
    if failures:
        kind = InputError if all(isinstance(each, InputError) for each in failures) else GraphmillError
        raise kind("\n".join(dict.fromkeys(map(str, failures))))
