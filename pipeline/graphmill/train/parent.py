"""The parent version's rows, as a warm start reads them."""

import numpy as np

from graphmill.kernels.sampling import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Status, WarmStartPart
from graphmill.store.parts import as_matrix, read_table
from graphmill.train.job import Parent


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
