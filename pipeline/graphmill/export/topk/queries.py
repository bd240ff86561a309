"""The queries and the targets of a top-K list."""

from collections.abc import Iterator

import numpy as np

from graphmill.config.edges import directions
from graphmill.config.models import TopK
from graphmill.ranking.topk import Queries, scaled
from graphmill.store.chunks import chunks_of, read_vectors
from graphmill.store.csr import arcs_from
from graphmill.store.outputs import LISTABLE
from graphmill.store.parts import Array
from graphmill.store.run import Run


def make_queries(run: Run, settings: TopK, indices: Array, vectors: Array) -> Queries:
    """`indices` are sorted. Edges that were held out or pruned are banned too: the user has still seen those."""
    graph = run.graph.output
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    ways = [way for name in settings.exclude for way in directions(name, run.config.edges[name])]
    # Between nodes of one type, a directed relation bans only where its arrows lead.
    ways = [way for way in ways if way.src_type == src.name and not (way.backward and src == dst)]
    shards = [csr for way in ways for csr in graph.shards_of(way, graph.adjacencies, graph.held_out, graph.pruned)]
    places, targets = arcs_from(run.graph.folder, shards, graph.num_shards, src.first_row + indices)
    itself = np.arange(len(indices)) << 32 | indices if src == dst else np.empty(0, np.int64)
    banned = np.unique(np.concatenate([places << 32 | targets - dst.first_row, itself]))
    return Queries(scaled(vectors, settings.metric), banned)


def read_targets(run: Run, model: str, settings: TopK) -> Iterator[tuple[Array, Array]]:
    """Yield the indices and vectors of the nodes that a list may hold."""
    for chunk in chunks_of(run, run.graph.output.type_named(settings.to)):
        vectors, statuses = read_vectors(run, model, chunk)
        if len(usable := np.flatnonzero(np.isin(statuses, LISTABLE))):
            yield chunk.start + usable, scaled(vectors[usable], settings.metric)
