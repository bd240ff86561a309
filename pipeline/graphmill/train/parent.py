"""The parent version's rows, as a warm start reads them."""

import numpy as np

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Status, WarmStartMap, WarmStartPart
from graphmill.store.parts import as_matrix, read_table
from graphmill.store.records import Record
from graphmill.store.run import Run


class Parent(Record):
    """The version that a warm start begins from, or the gated model that a refit does."""

    version: str
    url: str
    map: WarmStartMap
    map_url: str
    context_share: float = 0  # of a walk model: how much of the context table its embeddings hold


def parent_version(run: Run, name: str) -> Parent | None:
    if not (version := run.parent_of(name)):
        return None
    url, stage = run.versions.folder(version).url, run.inherit(name)
    share = run.versions.manifest(version).models[name].context_share
    return Parent(version=version, url=url, map=stage.output, map_url=stage.folder.url, context_share=share)


def read_links(parent: Parent, entry: WarmStartPart) -> dict[str, Array]:
    """The links of the nodes that are in today's graph."""
    table = read_table(Location(parent.map_url), entry.links)
    stays = table["row"].to_numpy() >= 0
    return {name: table[name].to_numpy()[stays] for name in table.column_names}


def mark_origins(origins: Array, links: dict[str, Array]) -> None:
    """Give the linked rows the `Status` that they have before training. A refit's links bring their own."""
    origins[links["row"]] = links.get("status", np.where(links["own"], Status.carried, Status.inferred))


def read_shares(parent: Parent, entry: WarmStartPart, links: dict[str, Array], *tables: str) -> list[Array]:
    """What each link adds to its row of each table."""
    folder, shares = Location(parent.url), []
    state = read_table(folder, entry.state)
    for table in tables:
        # The state leaves out a table that is published as the embedding itself.
        column = state[table] if table in state.column_names else read_table(folder, entry.embeddings)["vector"]
        shares.append(as_matrix(column)[links["place"]] * links["share"][:, None])
    return shares
