"""The tables that a training goes on from: the parent version's, or in a cold model's refit the gated one's."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from graphmill.runtime.arrays import Array
from graphmill.store.chunks import chunks_of
from graphmill.store.edge_types import EdgeTypes
from graphmill.store.location import Location
from graphmill.store.outputs import Status, Trained, WarmStartMap
from graphmill.store.parts import as_matrix, read_array, read_table
from graphmill.store.records import Record
from graphmill.store.run import Run
from graphmill.store.tables import read_rows
from graphmill.store.weights import Weights


class Links(NamedTuple):
    """Which of today's rows start from the nodes of one of the parent's parts. They are sorted by row."""

    rows: Array
    places: Array  # in the part
    shares: Array
    is_own: Array  # whether the row is that same node, and not a new neighbour of it
    origins: Array  # the `Status` that the row has before training

    @property
    def own(self) -> "Links":
        return Links(*(each[self.is_own] for each in self))


class ParentVersion(Record):
    """Its nodes have other rows than today's, so the inherit stage has made a map."""

    kind: Literal["version"] = "version"
    version: str
    url: str
    map: WarmStartMap
    map_url: str
    context_share: float = 0  # of a walk model: how much of the context table its embeddings hold

    @property
    def part_types(self) -> list[str]:
        return [part.type for part in self.map.parts]

    def links(self, part: int) -> Links:
        table = read_table(Location(self.map_url), self.map.parts[part].links)
        stays = table["row"].to_numpy() >= 0
        rows, places, shares, is_own = (table[name].to_numpy()[stays] for name in ("row", "place", "share", "own"))
        return Links(rows.astype(np.int64), places, shares, is_own, np.where(is_own, Status.carried, Status.inferred))

    def read(self, part: int, links: Links, *tables: str) -> list[Array]:
        """What each link adds to its row of each table."""
        folder, files, added = Location(self.url), self.map.parts[part], []
        state = read_table(folder, files.state)
        for table in tables:
            # The state leaves out a table that is published as the embedding itself.
            column = state[table] if table in state.column_names else read_table(folder, files.embeddings)["vector"]
            added.append(as_matrix(column)[links.places] * links.shares[:, None])
        return added

    def weights(self, model: str, classes: list[str]) -> dict[str, Array]:
        """A classifier's head is of no use if the classes have changed."""
        record = Weights.of(Location(self.url), model)
        usable = [name for name in record.arrays if record.classes == classes or not name.startswith("head.")]
        return {name: read_array(Location(self.url), record.arrays[name]) for name in usable}

    def edge_types(self, model: str) -> EdgeTypes | None:
        return Weights.of(Location(self.url), model).edge_types


class GatedModel(Record):
    """All views have the same rows, so each row starts from itself."""

    kind: Literal["gated"] = "gated"
    version: str = "the gated model"
    url: str
    trained: Trained
    parts: list[tuple[str, int, int]]  # a node type, and a range of its rows

    @property
    def context_share(self) -> float:
        return self.trained.context_share

    @property
    def part_types(self) -> list[str]:
        return [kind for kind, _, _ in self.parts]

    def links(self, part: int) -> Links:
        statuses = self._rows(part, "status")
        places = np.flatnonzero(statuses != Status.cold)
        ones = np.ones(len(places), np.float32)
        return Links(self.parts[part][1] + places, places, ones, ones > 0, statuses[places])

    def read(self, part: int, links: Links, *tables: str) -> list[Array]:
        return [self._rows(part, table)[links.places] for table in tables]

    def weights(self, model: str, classes: list[str]) -> dict[str, Array]:
        return {name: read_array(Location(self.url), stored) for name, stored in self.trained.weights.items()}

    def edge_types(self, model: str) -> EdgeTypes | None:
        return self.trained.edge_types

    def _rows(self, part: int, table: str) -> Array:
        _, start, stop = self.parts[part]
        return read_rows(Location(self.url), self.trained.tables, table, start, stop)


Parent = Annotated[ParentVersion | GatedModel, Field(discriminator="kind")]


def parent_version(run: Run, name: str) -> ParentVersion | None:
    if not (version := run.parent_of(name)):
        return None
    url, stage = run.versions.folder(version).url, run.inherit(name)
    share = run.versions.manifest(version).models[name].context_share
    return ParentVersion(version=version, url=url, map=stage.output, map_url=stage.folder.url, context_share=share)


def gated_model(run: Run, name: str) -> GatedModel:
    stage = run.gated.train(name)
    parts = [(kind.name, *chunk.rows) for kind in run.graph.types for chunk in chunks_of(run, kind)]
    return GatedModel(url=stage.folder.url, trained=stage.output, parts=parts)
