"""A model's `state`, which the next day starts from, and the nodes that it carries from the day before."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.export.formats import status_names
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import NodeChunk, chunk_rows, chunks_of
from graphmill.store.outputs import NodeType, Status, WarmStartPart, relation_table
from graphmill.store.parts import as_lists, as_matrix, read_table
from graphmill.store.run import Run
from graphmill.store.tables import read_rows


class CarriedNodes(NamedTuple):
    """A part file of nodes that have left the graph. Such parts follow those of the graph's own nodes."""

    model: str
    type: NodeType
    number: int
    entries: list[WarmStartPart]


def make_state(run: Run, model: str, chunk: NodeChunk, ids: pa.Array, statuses: Array) -> pa.Table:
    stage = run.train(model)
    if not (trained := stage.output).vectors:
        return pa.table({"id": ids, "status": status_names(statuses)})
    published = trained.vectors if len(trained.vectors) == 1 else []  # as they are, under `embeddings`
    tables = sorted(
        {each.table for each in trained.tables.partitions}
        - {"status", *published, *map(relation_table, trained.relations)}
    )
    last_seen = pa.array(np.full(len(ids), np.datetime64(run.plan.date)), mask=statuses == Status.cold)
    columns = {table: as_lists(read_rows(stage.folder, trained.tables, table, *chunk.rows)) for table in tables}
    return pa.table({"id": ids, "last_seen": last_seen, **columns})


def carried_parts(run: Run, model: str) -> list[CarriedNodes]:
    entries, parts = run.inherit(model).output.parts if run.parent_of(model) else [], []
    for kind in run.graph.types:
        groups: list[list[WarmStartPart]] = []
        for entry in (each for each in entries if each.type == kind.name and each.num_departed):
            if not groups or sum(each.num_departed for each in (*groups[-1], entry)) > chunk_rows(run):
                groups.append([])
            groups[-1].append(entry)
        parts += [
            CarriedNodes(model, kind, number, group) for number, group in enumerate(groups, len(chunks_of(run, kind)))
        ]
    return parts


def read_carried(run: Run, part: CarriedNodes) -> tuple[pa.Table, Array]:
    """Return the nodes' state and embeddings. Today's tables were turned into their space, so they stay as they are."""
    parent, states, vectors = run.versions.folder(str(run.parent_of(part.model))), [], []
    for entry in part.entries:
        links = read_table(run.inherit(part.model).folder, entry.links)
        places = links["place"].to_numpy()[links["row"].to_numpy() < 0]
        states.append(read_table(parent, entry.state).take(places))
        vectors.append(as_matrix(read_table(parent, entry.embeddings, ["vector"])["vector"])[places])
    return pa.concat_tables(states), np.concatenate(vectors)
