"""The commands, and how their errors reach the user."""

import gc
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from graphmill.cli.backtest import backtest
from graphmill.cli.check import check
from graphmill.cli.deletions import forget, undelete
from graphmill.cli.embed import embed
from graphmill.cli.fit import fit
from graphmill.cli.imports import imports
from graphmill.cli.inspect import inspect
from graphmill.cli.output import print_error, show_log
from graphmill.cli.recommend import recommend
from graphmill.cli.repair import repair
from graphmill.cli.run import run
from graphmill.cli.score import score
from graphmill.cli.selftest.command import selftest
from graphmill.cli.similar import similar
from graphmill.cli.sync import sync
from graphmill.cli.tune import tune
from graphmill.cli.versions import rollback, verify, versions
from graphmill.errors import GraphmillError
from graphmill.runtime.memory import explaining_memory
from graphmill.runtime.terminal import INTERRUPTED, INTERRUPTED_STATUS, terminate
from graphmill.runtime.usage import limit_threads

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run,
    fit,
    embed,
    check,
    selftest,
    inspect,
    similar,
    recommend,
    score,
    backtest,
    tune,
    versions,
    rollback,
    sync,
    forget,
    undelete,
    verify,
    repair,
):
    app.command()(command)
app.add_typer(imports, name="import")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("graphmill"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Recommendations and graph embeddings from edge lists and click logs.

    The exit code is 0 on success, 2 if the config or the data is at fault, and 1 for any other failure.
    """


def main() -> None:
    show_log()
    limit_threads()
    signal.signal(signal.SIGTERM, terminate)
    try:
        with explaining_memory("graphmill"):
            app(prog_name="graphmill")
    except SystemExit as stop:
        if stop.code == INTERRUPTED_STATUS:  # what Typer makes of Ctrl-C
            print_error(INTERRUPTED)
        raise
    except GraphmillError as error:
        print_error(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        print_error(f"{error}\nCheck that the storage can be reached, can be written and has room. Then run again.")
        sys.exit(1)
    finally:
        gc.freeze()  # or Python spends over a second at exit, taking Great Expectations' modules apart
