"""`graphmill similar`: a node's nearest neighbours in the live version."""

from typing import Annotated

import typer

from graphmill.cli.options import ConfigFile
from graphmill.cli.output import notes, print_rows
from graphmill.config.loader import load_config
from graphmill.config.model import regular_models
from graphmill.errors import InputError, suggest
from graphmill.store.run import home_of


def similar(
    config: ConfigFile,
    id: Annotated[str, typer.Argument(metavar="ID", help="A node's ID, as in the input.")],
    model: Annotated[str | None, typer.Option(help="A model of the config. [default: the first]")] = None,
    type: Annotated[str | None, typer.Option(help="The node's type. [default: the one that has this ID]")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The number of neighbours to list.")] = 10,
) -> None:
    """List the nodes of the same type that are nearest by cosine, in the live version."""
    from graphmill.reader import load

    settings = load_config(config)
    embeddings = load(home_of(settings).url, model or next(iter(regular_models(settings.models))))
    types, found = [type] if type else embeddings.types, {}
    for kind in types:
        try:
            found[kind] = embeddings.similar(id, kind, k)
        except KeyError:
            continue
    if not found:
        firsts = (next(embeddings.parts(kind, ["id"])) for kind in types)  # the busiest nodes
        known = [str(each) for part in firsts for each in part["id"][:20_000].to_pylist()]
        hint = suggest(id, known, or_else=f"Its IDs look like {', '.join(known[:3])}.")
        raise InputError(f'Version {embeddings.version} has no {" or ".join(types)} with the ID "{id}". {hint}')
    if len(found) > 1:
        raise InputError(f'The types {" and ".join(found)} each have the ID "{id}". Choose one with --type.')
    [(kind, neighbors)] = found.items()
    if not neighbors:
        notes.print(f'"{id}" has no neighbours: training never touched it, or any other {kind}.')
    print_rows((f"{score:6.3f}", str(other)) for other, score in neighbors)
