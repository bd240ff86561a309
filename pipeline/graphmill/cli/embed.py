"""`graphmill embed`: a run with its config made from flags."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
import yaml

from graphmill.cli.options import Date
from graphmill.cli.output import results, short_path
from graphmill.cli.run import run_config
from graphmill.config.files import as_column
from graphmill.config.loader import make_config
from graphmill.errors import InputError

NAME = "embeddings"
_HEADING = "# Written by `graphmill embed`. Remove this line to keep your edits, and use `graphmill run`.\n"

_Algorithm = Literal["deepwalk", "node2vec", "line", "prone", "fastrp"]
_COLUMN = "column, by name or 0-based position."


def embed(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Edge lists: files, folders, globs or URLs.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the config and the results.")],
    algorithm: Annotated[_Algorithm, typer.Option(help="What to train.")] = "deepwalk",
    dim: Annotated[int | None, typer.Option(help="The length of each vector. [default: 128]")] = None,
    max_id: Annotated[int | None, typer.Option(help="IDs are integers from 0 to this, inclusive.")] = None,
    src: Annotated[str | None, typer.Option(help=f"The source {_COLUMN} [default: 0]")] = None,
    dst: Annotated[str | None, typer.Option(help=f"The target {_COLUMN} [default: 1]")] = None,
    weight: Annotated[str | None, typer.Option(help=f"The weight {_COLUMN}")] = None,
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
    columns = {"src": src, "dst": dst, "weight": weight}
    relation = {
        "path": [file if "://" in file else os.path.abspath(os.path.expanduser(file)) for file in files],
        **{role: as_column(column) for role, column in columns.items() if column},
        **_given(directed=directed or None, header=header),
    }
    walks = _given(walks_per_node=walks_per_node, walk_length=walk_length, window=window, p=p, q=q)
    document = {
        "name": NAME,
        "workdir": ".",
        **_given(max_id=max_id),
        "edges": {"link": relation},
        "models": {"main": {"algorithm": algorithm, **_given(dim=dim, epochs=epochs), **walks}},
    }
    config = make_config(document, out.absolute(), "the flags make a config that is not valid")
    for folder in (Path(file) for file in config.edges["link"].path):
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--out {out} is inside the input folder {folder}, and would be read as edges. Move it.")
    path = out / "config.yaml"
    if path.exists() and not path.read_bytes().startswith(_HEADING.encode()):
        raise InputError(f"{path} exists, and embed would replace it. Choose another --out, or use graphmill run.")
    out.mkdir(parents=True, exist_ok=True)
    path.write_text(_HEADING + yaml.safe_dump(document, sort_keys=False, allow_unicode=True), encoding="utf-8")
    try:
        run_config(config, date)
    except InputError as error:
        raise InputError(f"{error}\nThe settings are in {path}. After editing it: graphmill run {path}") from None
    results.print(f"\nTry: graphmill similar {short_path(path)} ID")


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
