"""The input rows behind the edges that a run trains on. The graph merges duplicates, and so has no times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import Direction, directions_between
from graphmill.runtime.arrays import Array
from graphmill.store.csr import read_arcs
from graphmill.store.outputs import Adjacency
from graphmill.store.parts import indices_in, read_table
from graphmill.store.run import Run


class Events(NamedTuple):
    """One entry for each row of the input. Nodes are numbered from 0 within their type."""

    sources: Array
    targets: Array
    weights: Array
    times: Array  # in microseconds, and 0 where the input has none


def read_events(run: Run, src_type: str, dst_type: str, relations: Sequence[str] = ()) -> Events:
    """From the given relations, or from all that join the two types and are learnt from."""
    edges, root = run.config.learnt_edges, run.graph.folder
    ways = directions_between({name: edges[name] for name in relations or edges}, src_type, dst_type)
    ids = {
        kind: pa.chunked_array(
            [read_table(root, part, ["id"])["id"] for part in run.graph.output.type_named(kind).parts], pa.string()
        )
        for kind in {src_type, dst_type}
    }
    hidden = {way: pairs_among(run, way, run.graph.output.held_out, run.graph.output.pruned) for way in ways}
    found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float64), np.empty(0, np.int64))]
    for part in run.validate.output.accepted if ways else ():
        table = read_table(run.validate.folder, part)
        for way in ways:
            rows = table.filter(pc.field("relation") == run.config.relations.index(way.relation))
            weights, times = rows["weight"].to_numpy(), rows["time"].fill_null(0).to_numpy()
            for backward in (False, True) if edges[way.relation].symmetric else (way.backward,):
                src, dst = ("dst", "src") if backward else ("src", "dst")
                sources, targets = indices_in(rows[src], ids[src_type]), indices_in(rows[dst], ids[dst_type])
                kept = (sources >= 0) & (targets >= 0) & ~np.isin(sources.astype(np.int64) << 32 | targets, hidden[way])
                found.append((sources[kept], targets[kept], weights[kept], times[kept]))
    return Events(*map(np.concatenate, zip(*found, strict=True)))


def pairs_among(run: Run, way: Direction, *kinds: list[Adjacency]) -> Array:
    """All of a direction's edges of these kinds, as the source's index << 32 | the target's."""
    graph = run.graph.output
    src, dst = (graph.type_named(kind).first_row for kind in (way.src_type, way.dst_type))
    arcs = (read_arcs(run.graph.folder, csr, graph.num_shards) for csr in graph.shards_of(way, *kinds))
    return np.concatenate([np.empty(0, np.int64), *((rows - src) << 32 | (others - dst) for rows, others in arcs)])
