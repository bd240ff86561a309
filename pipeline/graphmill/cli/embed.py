"""`graphmill embed`: a run with its config made from flags."""

from pathlib import Path
from typing import Annotated

import typer

from graphmill.cli.options import Date
from graphmill.cli.output import results, short_path
from graphmill.cli.run import run_config
from graphmill.config.files import as_column
from graphmill.errors import InputError
from graphmill.quickstart.configs import CONFIG_FILE, embeddings_config, given, with_way_on

_ALGORITHM = "Any algorithm that needs no further setting. [default: deepwalk, or complex with --edge-type]"
_COLUMN = "column, by name or 0-based position."


def embed(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Edge lists: files, folders, globs or URLs.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the config and the results.")],
    algorithm: Annotated[str | None, typer.Option(metavar="NAME", help=_ALGORITHM)] = None,
    dim: Annotated[int | None, typer.Option(help="The length of each vector. [default: 128]")] = None,
    max_id: Annotated[int | None, typer.Option(help="IDs are integers from 0 to this, inclusive.")] = None,
    src: Annotated[str | None, typer.Option(help=f"The source {_COLUMN} [default: 0]")] = None,
    dst: Annotated[str | None, typer.Option(help=f"The target {_COLUMN} [default: 1]")] = None,
    src_type: Annotated[str | None, typer.Option(help="The node type of the sources, such as user.")] = None,
    dst_type: Annotated[str | None, typer.Option(help="The node type of the targets, such as item.")] = None,
    weight: Annotated[str | None, typer.Option(help=f"The weight {_COLUMN}")] = None,
    edge_type: Annotated[str | None, typer.Option(help=f"The edge type's {_COLUMN}")] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Edges lead only from source to target.")] = False,
    header: Annotated[bool | None, typer.Option(help="Whether the first row is a header. [default: guess]")] = None,
    walks_per_node: Annotated[int | None, typer.Option(help="Walks from each node. [default: 10]")] = None,
    walk_length: Annotated[int | None, typer.Option(help="Nodes in a walk. [default: 40]")] = None,
    window: Annotated[int | None, typer.Option(help="The skip-gram window, in nodes. [default: 5]")] = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the data. [default: 1, or 30 for line]")] = None,
    p: Annotated[float | None, typer.Option("--p", help="node2vec's return parameter. [default: 1]")] = None,
    q: Annotated[float | None, typer.Option("--q", help="node2vec's in-out parameter. [default: 1]")] = None,
    date: Date = None,
) -> None:
    """Train embeddings from edge lists, without a config file. The config that it used is saved in DIR."""
    columns = {"src": src, "dst": dst, "weight": weight, "edge_type": edge_type}
    relation = {role: as_column(column) for role, column in columns.items() if column} | given(
        src_type=src_type, dst_type=dst_type, directed=directed or None, header=header
    )
    walks = given(walks_per_node=walks_per_node, walk_length=walk_length, window=window, p=p, q=q)
    model = given(algorithm=algorithm, dim=dim, epochs=epochs) | walks
    config = embeddings_config(files, relation, model, max_id, out)
    try:
        run_config(config, date)
    except InputError as error:
        raise with_way_on(error, out) from None
    results.print(f"\nTry: graphmill similar {short_path(out / CONFIG_FILE)} ID")
