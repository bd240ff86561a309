"""`graphmill similar`: a node's nearest neighbours in the live version."""

from typing import Annotated

import typer

from graphmill.cli.options import ConfigFile, KeepRules, ListName
from graphmill.cli.output import notes, print_rows
from graphmill.config.loader import load_config
from graphmill.config.model import regular_models
from graphmill.errors import InputError, suggest
from graphmill.store.run import home_of
from graphmill.store.versions import Versions


def similar(
    config: ConfigFile,
    id: Annotated[str, typer.Argument(metavar="ID", help="A node's ID, as in the input.")],
    model: Annotated[str | None, typer.Option(help="A model of the config. [default: the first]")] = None,
    type: Annotated[str | None, typer.Option(help="The node's type. [default: the one that has this ID]")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="The number of neighbours to list.")] = 10,
    name: ListName = None,
    rules: KeepRules = True,
) -> None:
    """List the nodes of the same type that are most like one, in the live version and under its list's rules."""
    from graphmill.reader import load, requests_of
    from graphmill.store.directory import find_entries

    settings = load_config(config)
    embeddings = load(home_of(settings).url, model or next(iter(regular_models(settings.models))))
    type = type or (name and requests_of(embeddings).type_of(name))
    types, found = [type] if type else embeddings.types, {}
    for kind in types:
        try:
            found[kind] = embeddings.similar(id, kind, k, name=name, rules=rules)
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
        notes.print(f'"{id}" has no neighbours: training never touched it, or no other {kind} is scored and allowed.')
    versions, ids = Versions(home_of(settings)), [str(other) for other, _ in neighbors]
    entries = find_entries(versions.folder(embeddings.version), versions.manifest(embeddings.version), kind, ids) or {}
    titles = {other: entry.title or "" for other, entry in entries.items()}
    print_rows(
        (f"{score:6.3f}", other, titles.get(other, "")) for other, (_, score) in zip(ids, neighbors, strict=True)
    )
