"""What `score` and `backtest` share: their options, and how they print a result."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from graphmill.cli.output import print_rows, results

if TYPE_CHECKING:
    from graphmill.backtest.scoreboard import ListResult, Result

AgainstPath = Annotated[
    str | None, typer.Option(metavar="PATH", help="Your own lists, to compare with. {date} is their data date.")
]
OnlyList = Annotated[str | None, typer.Option("--list", metavar="MODEL.LIST", help="Score only this list.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the measures as JSON.")]

_STYLES = {"better": "green", "worse": "yellow", "cannot tell": None}


def print_list(heading: str, found: "ListResult", own_title: str) -> None:
    from graphmill.backtest.segments import ALL, SEGMENTS
    from graphmill.backtest.verdict import RIVALS

    whole = found.segments[ALL]
    titles = {key: title for key, title in {"model": own_title, **RIVALS}.items() if key in whole}
    results.print(heading, style="bold")
    rows = [["", "", f"Recall@{found.k}", f"NDCG@{found.k}", "coverage"]]
    for key, title in titles.items():
        measures = [f"{whole[key][what]:.4f} ± {whole[key][f'{what}_margin']:.4f}" for what in ("recall", "ndcg")]
        rows.append(["", title, *measures, f"{whole[key]['coverage']:.1%}"])
    print_rows(rows)
    results.print()
    rivals = list(found.verdicts)[:1]
    rows = [["", f"NDCG@{found.k} of", "users", *titles.values(), *(f"lead over {titles[key]}" for key in rivals)]]
    for name, each in found.segments.items():
        values = [f"{each[key]['ndcg']:.4f}" if key in each else "-" for key in titles]
        leads = [f"{each[key]['lead']:+.4f} ± {each[key]['lead_margin']:.4f}" if key in each else "-" for key in rivals]
        rows.append(["", SEGMENTS[name], f"{each['users']:,}", *values, *leads])
    print_rows(rows)
    results.print()
    for verdict in found.verdicts.values():
        results.print(verdict.text, style=_STYLES[verdict.outcome])
    for note in found.notes:
        results.print(f"  {note}")
    results.print()


def closing_notes(result: "Result") -> Iterable[str]:
    return [*result.notes, *(f"{name} is not scored: {reason}" for name, reason in result.not_scored.items())]
