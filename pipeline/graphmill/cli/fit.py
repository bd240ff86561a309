"""`graphmill fit`: lists from a log, with the config made from flags."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from graphmill.cli.options import Date
from graphmill.cli.output import notes, print_rows, results, short_path
from graphmill.cli.run import run_config
from graphmill.config.features import KINDS
from graphmill.config.files import as_column
from graphmill.config.schema import Config
from graphmill.errors import InputError
from graphmill.quickstart.configs import CONFIG_FILE, lists_config, reason_to_accept, with_way_on
from graphmill.store.run import home_of
from graphmill.store.versions import Versions

_COLUMN = "column, by name or 0-based position."
_SHOWN_OWNERS, _SHOWN_ENTRIES = (0.05, 0.25), 3  # the owners by their place among all, from the busiest on


def fit(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="The log: files, folders, globs or URLs.")],
    user: Annotated[str, typer.Option(help=f"The user {_COLUMN}")],
    item: Annotated[str, typer.Option(help=f"The item {_COLUMN}")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the config and the results.")],
    time: Annotated[str | None, typer.Option(help=f"The time {_COLUMN}")] = None,
    catalog: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table with a row for each item, such as its title and brand.")
    ] = None,
    date: Date = None,
) -> None:
    """Make lists for users and of similar items from a log, without a config file. The config is saved in DIR."""
    config = lists_config(files, as_column(user), as_column(item), as_column(time) if time else None, catalog, out)
    if config.nodes:
        notes.print(f"The catalogue is read as: {'; '.join(_roles(config))}.")
    accepted = reason_to_accept(config)
    try:
        run_config(config, date, accept_volume=accepted, accept_quality=accepted)
    except InputError as error:
        raise with_way_on(error, out) from None
    _print_examples(config)
    results.print(f'\nRead them with graphmill.load("{short_path(home_of(config))}").get_list(ID, "for_user").')
    results.print(f"To run it daily, put {{date}} in the log's path in {short_path(out / CONFIG_FILE)}.")


def _roles(config: Config) -> Iterator[str]:
    nodes, features = config.nodes["item"], config.features.get("item")
    yield f"ID {nodes.id}"
    if nodes.title:
        yield f"title {nodes.title}"
    for kind in KINDS:
        if columns := getattr(features, kind, None):
            yield f"{kind} {', '.join(map(str, columns))}"


def _print_examples(config: Config) -> None:
    from graphmill.report.look_up import LookUp, Node
    from graphmill.store.parts import read_table

    def title(node: Node) -> str:
        return (node.title or node.id)[:50]

    versions = Versions(home_of(config))
    folder, manifest = versions.folder(live := versions.live()), versions.manifest(live)
    look_up = LookUp(config, versions, live)
    for name, settings in config.models["main"].topk.items():
        file = next(file for file in manifest.files if file.path.startswith(f"main/topk/{name}/"))
        ids = read_table(folder, file, ["id"])["id"]
        for id in dict.fromkeys(str(ids[int(share * len(ids))]) for share in _SHOWN_OWNERS):
            [owner], [answer], _ = look_up.find(id, settings.from_)
            results.print(f"\n{'For user' if name == 'for_user' else 'Similar to'} {title(owner)}", style="bold")
            entries = answer.entries[:_SHOWN_ENTRIES]
            print_rows(
                ("", title(each.node), f"because of {title(each.reason)}" if each.reason else "") for each in entries
            )
