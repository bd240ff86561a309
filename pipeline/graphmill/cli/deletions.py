"""`graphmill forget` and `undelete`."""

import datetime as dt
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile
from graphmill.cli.output import results
from graphmill.cli.sync import follow_live_version
from graphmill.config.dates import data_date, today
from graphmill.config.loader import load_config
from graphmill.errors import InputError, printable, suggest
from graphmill.store.deletions import Deletions
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


def forget(
    config: ConfigFile,
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day whose delete lists count. [default: today]")
    ] = None,
) -> None:
    """Take the deleted IDs out of the live version and the sinks now, without waiting for a good run."""
    from graphmill.ingest.deletions import record_requests
    from graphmill.runner.forgetting import clean_live_version

    settings = load_config(config)
    record_requests(settings, data_date(date, settings.timezone) if date else today(settings.timezone))
    versions = Versions(home_of(settings))
    with showing_progress("deleting"):
        clean_live_version(settings, versions)
    if not (live := versions.history().live):
        results.print("No version is live.")
        return
    results.print(f"{live} is live, and holds no deleted ID.")
    if versions.manifest(live).copy_of:  # also an earlier attempt's, which may have stopped after the switch
        follow_live_version(settings, live, again=f"graphmill forget {config}")


def undelete(
    config: ConfigFile,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The IDs, as the delete list spelt them.")],
    type: Annotated[str | None, typer.Option(help="Their type, if IDs of several types are deleted.")] = None,
) -> None:
    """Withdraw the request to delete some IDs. The next run includes them again."""
    from graphmill.ingest.deletions import read_requests, request_files
    from graphmill.ingest.read import Lister

    settings, wanted = load_config(config), pa.array(ids, pa.string()).unique()
    deletions = Deletions(home_of(settings))
    kinds = deletions.types()
    if type is None and len(kinds) != 1:
        raise InputError(f"Name the type with --type. {suggest('', kinds)}" if kinds else "No ID has been deleted.")
    kind = type or kinds[0]
    if kind not in kinds:
        raise InputError(f'No ID of the type "{kind}" has been deleted. {suggest(kind, kinds)}')
    files = request_files(settings, kind, dt.date.max, Lister()) if kind in settings.delete else []
    for url, listed in read_requests(settings, kind, files, integer=False).items():
        for each in wanted.filter(pc.is_in(wanted, listed))[:1].to_pylist():
            raise InputError(
                f'{url} still lists "{printable(each)}", so the next run would delete it again.\n'
                "Nothing was changed. Take the ID out of that file first."
            )
    for each in wanted.filter(pc.invert(pc.is_in(wanted, deletions.ids(kind))))[:1].to_pylist():
        raise InputError(
            f'The {kind} "{printable(each)}" is not deleted.\n'
            "Nothing was changed. Spell each ID as the delete list did."
        )
    deletions.remove(kind, wanted)
    results.print(f"No longer deleted: {len(wanted):,}. The next run includes whatever its input has of them.")
