"""The queries of a list, and the targets that each must not get."""

from collections.abc import Iterable

import numpy as np

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.store.csr import arcs_from
from graphmill.store.outputs import Adjacency


def linked(
    dataset: Dataset, settings: TopK, relations: Iterable[str], sources: Array, *kinds: list[Adjacency]
) -> Array:
    """The edges of the ascending `sources`, as sorted keys of the source's place and the target's index."""
    graph = dataset.graph
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    ways = directions_between({name: dataset.config.edges[name] for name in relations}, src.name, dst.name)
    shards = [csr for way in ways for csr in graph.shards_of(way, *kinds)]
    places, targets = arcs_from(dataset.root, shards, graph.num_shards, src.first_row + sources)
    return np.unique(pair_keys(places, targets - dst.first_row))


def make_queries(dataset: Dataset, settings: TopK, nodes: Nodes) -> Queries:
    """The indices are sorted. Edges that were held out or pruned are banned too: the user has still seen those."""
    graph = dataset.graph
    banned = linked(dataset, settings, settings.exclude, nodes.indices, graph.adjacencies, graph.held_out, graph.pruned)
    if settings.from_ == settings.to:
        banned = np.union1d(banned, pair_keys(np.arange(len(nodes)), nodes.indices))
    return Queries(nodes, banned)
