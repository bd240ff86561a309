"""`graphmill score`: a version's lists against a later log."""

import json
from typing import Annotated

import typer

from graphmill.cli.options import ConfigFile
from graphmill.cli.output import notes, results
from graphmill.cli.scores import AgainstPath, AsJson, OnlyList, closing_notes, print_list
from graphmill.config.files import as_url
from graphmill.config.loader import load_config


def score(
    config: ConfigFile,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A later log, with the columns of the relation.")],
    against: AgainstPath = None,
    version: Annotated[str | None, typer.Option(help="The version to score. [default: the live one]")] = None,
    relation: Annotated[str | None, typer.Option(help="Which relation it is. [default: the first with a list]")] = None,
    only: OnlyList = None,
    as_json: AsJson = False,
) -> None:
    """Score a version's lists on what happened later, beside your own lists, item-kNN and recent popularity."""
    from graphmill.backtest.score import score_version

    shop = against and as_url(against)
    scored, result = score_version(load_config(config), as_url(file), version, relation, only, shop)
    if as_json:
        by_list = {
            name: {"version": scored, "unknown_users": each.unknown_users, "k": each.k}
            | each.segments["all"]
            | each.segments
            for name, each in result.lists.items()
        }
        # Without these options every key is a list's name, so that a program can loop over them.
        print(json.dumps(by_list | (result.as_json() if against or version else {}), indent=2))
    else:
        for name, each in result.lists.items():
            print_list(f"{name} of version {scored}, on {each.segments['all']['users']:,} lists", each, "as published")
    for line in closing_notes(result):
        (notes if as_json else results).print(line)
