"""The queries of a top-K list, and the targets that each must not get."""

import numpy as np

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.store.csr import arcs_from
from graphmill.store.run import Run


def make_queries(run: Run, settings: TopK, nodes: Nodes) -> Queries:
    """The indices are sorted. Edges that were held out or pruned are banned too: the user has still seen those."""
    graph = run.graph.output
    src, dst = graph.type_named(settings.from_), graph.type_named(settings.to)
    ways = directions_between({name: run.config.edges[name] for name in settings.exclude}, src.name, dst.name)
    shards = [csr for way in ways for csr in graph.shards_of(way, graph.adjacencies, graph.held_out, graph.pruned)]
    places, targets = arcs_from(run.graph.folder, shards, graph.num_shards, src.first_row + nodes.indices)
    itself = np.arange(len(nodes)) << 32 | nodes.indices if src == dst else np.empty(0, np.int64)
    return Queries(nodes, np.unique(np.concatenate([places << 32 | targets - dst.first_row, itself])))
