"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A graphmill config.", show_default=False)]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The data date. [default: yesterday, in the config's timezone]")
]
ListName = Annotated[
    str | None,
    typer.Option("--list", metavar="NAME", help="The list whose rules to keep. [default: the one that fits]"),
]
KeepRules = Annotated[bool, typer.Option("--rules/--no-rules", help="Whether to keep a list's rules.")]
