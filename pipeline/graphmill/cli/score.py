"""`graphmill score`: the live lists against a later log."""

import json
import os
from typing import Annotated

import typer

from graphmill.cli.options import ConfigFile
from graphmill.cli.output import print_rows, results
from graphmill.config.loader import load_config
from graphmill.evaluate.findings import BASELINES, lost_to


def score(
    config: ConfigFile,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A later log, with the columns of the relation.")],
    relation: Annotated[str | None, typer.Option(help="Which relation it is. [default: the first with a list]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as JSON.")] = False,
) -> None:
    """Score the live version's lists on what happened later, beside item-kNN and recent popularity."""
    from graphmill.runner.scoring import score_later_log

    scored = dict(score_later_log(load_config(config), file if "://" in file else os.path.abspath(file), relation))
    if as_json:
        print(json.dumps(scored, indent=2))
        return
    for name, found in scored.items():
        results.print(f"{name} of version {found['version']}, on {found['users']:,} lists", style="bold")
        rows = [("", "", f"Recall@{found['k']}", f"NDCG@{found['k']}", "coverage")]
        for key, title in {"model": "as published", **BASELINES}.items():
            if each := found.get(key):
                recall, ndcg = (f"{each[what]:.4f} ± {each[f'{what}_margin']:.4f}" for what in ("recall", "ndcg"))
                rows.append(("", title, recall, ndcg, f"{each['coverage']:.1%}"))
        print_rows(rows)
        for line in lost_to(f"List {name}", found):
            results.print(line, style="yellow")
        if found["unknown_users"]:
            results.print(f"Nodes that the version does not know, which are left out: {found['unknown_users']:,}")
