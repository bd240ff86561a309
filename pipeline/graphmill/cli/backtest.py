"""`graphmill backtest`: replay the last days, and say whether the lists beat the shop's own."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from graphmill.cli.bars import showing_progress
from graphmill.cli.options import ConfigFile
from graphmill.cli.output import notes, results, short_path
from graphmill.cli.scores import AgainstPath, AsJson, OnlyList, closing_notes, print_list
from graphmill.config.dates import data_date
from graphmill.config.files import as_url
from graphmill.config.loader import load_config
from graphmill.errors import GraphmillError, InputError
from graphmill.runtime.terminal import INTERRUPTED_STATUS
from graphmill.store.location import Location


class _InterruptedError(GraphmillError):
    """Unlike other commands, this one keeps no finished stages to go on from."""

    exit_code = INTERRUPTED_STATUS


def backtest(
    config: ConfigFile,
    date: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="The last data date. [default: the last whose next day has arrived]"),
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=1000, help="How many dates to replay.")] = 7,
    against: AgainstPath = None,
    relation: Annotated[str | None, typer.Option(help="The relation to score on. [default: each list's own]")] = None,
    only: OnlyList = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="Where to write the page. [default: backtest-NAME.html]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make the lists of the last dates, and score each date's on the day after it. Nothing is published."""
    from graphmill.backtest.page import render_backtest
    from graphmill.backtest.replay import run_backtest

    settings = load_config(config)
    last = data_date(date, settings.timezone) if date else None
    page = Location(as_url(out or f"backtest-{settings.name}.html"))
    if not page.name.lower().endswith((".html", ".htm")):
        raise InputError(f'--out is "{out}". Name a file that ends in .html.')
    try:
        found = run_backtest(settings, last, days, _showing, relation, only, against and as_url(against))
    except KeyboardInterrupt:
        raise _InterruptedError("interrupted. A backtest keeps nothing, so it will start again.") from None

    result, dates = found.result, list(found.served)
    if as_json:
        served = {str(day): version and str(version) for day, version in found.served.items()}
        print(json.dumps(result.as_json() | {"served": served, "page": page.url}, indent=2))
    else:
        for name, each in result.lists.items():
            span = f"{len(each.by_date)} of the dates from {dates[0]} to {dates[-1]}"
            print_list(f"{name} on {each.relation}: {span}, {each.segments['all']['users']:,} users", each, "graphmill")
        for line in closing_notes(result):
            results.print(line)
    page.write(render_backtest(found).encode())  # last, so that a path which cannot be written loses no result
    (notes if as_json else results).print(f"Nothing was published. The page is {short_path(page)}")


@contextmanager
def _showing(label: str) -> Iterator[None]:
    started = time.monotonic()
    with showing_progress(label):
        yield
    notes.print(f"{label}  {time.monotonic() - started:.1f} s")
