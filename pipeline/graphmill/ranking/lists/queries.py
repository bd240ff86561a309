"""The queries of a list, and the targets that each must not get."""

from collections.abc import Iterable

import numpy as np

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array
from graphmill.store.csr import arcs_from
from graphmill.store.outputs import Adjacency
from graphmill.store.run import Run


def linked(run: Run, settings: TopK, relations: Iterable[str], sources: Array, *kinds: list[Adjacency]) -> Array:
    """The edges of the ascending `sources`, as sorted keys: the source's place << 32 | the target's index."""
    graph = run.graph.output
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    ways = directions_between({name: run.config.edges[name] for name in relations}, src.name, dst.name)
    shards = [csr for way in ways for csr in graph.shards_of(way, *kinds)]
    places, targets = arcs_from(run.graph.folder, shards, graph.num_shards, src.first_row + sources)
    return np.unique(places << 32 | targets - dst.first_row)


def make_queries(run: Run, settings: TopK, nodes: Nodes) -> Queries:
    """The indices are sorted. Edges that were held out or pruned are banned too: the user has still seen those."""
    graph = run.graph.output
    seen = linked(run, settings, settings.exclude, nodes.indices, graph.adjacencies, graph.held_out, graph.pruned)
    itself = np.arange(len(nodes)) << 32 | nodes.indices if settings.from_ == settings.to else np.empty(0, np.int64)
    return Queries(nodes, np.union1d(seen, itself))
