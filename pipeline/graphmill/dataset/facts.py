"""Facts: the edges of a relation, once for each of their types."""

import numpy as np

from graphmill.config.schema import Config
from graphmill.runtime.arrays import Array
from graphmill.store.csr import read_arcs
from graphmill.store.edge_types import EdgeTypes, TypedRelation
from graphmill.store.location import Location
from graphmill.store.outputs import EventShard, StoredGraph
from graphmill.store.parts import read_array
from graphmill.store.splits import VIEW_BITS, View

SOURCE, KIND, TARGET = range(3)  # the columns of an array of facts


def read_facts(
    root: Location,
    shard: EventShard,
    num_shards: int,
    has_kinds: bool,
    view: View | None = None,
    with_seen: bool = False,
) -> Array:
    """The distinct facts that a view learns from, or else all. Sources and targets are rows of the graph.

    A row of weight 0 was only seen, and is no fact unless `with_seen` says so.
    """
    sources, targets = read_arcs(root, shard, num_shards)
    kinds = read_array(root, shard.kinds) if has_kinds and shard.kinds else np.zeros(len(sources), np.int16)
    facts = np.column_stack([sources.astype(np.int32), kinds, targets.astype(np.int32)])
    if view and shard.views:
        facts = facts[read_array(root, shard.views) & VIEW_BITS[view] > 0]
    elif shard.weights and not with_seen:
        facts = facts[read_array(root, shard.weights) > 0]
    # The events are sorted by pair, so this sort is of nearly ordered keys.
    pairs = np.cumsum(np.diff(facts[:, [SOURCE, TARGET]], axis=0, prepend=-1).any(1))
    _, firsts = np.unique(pairs << 16 | facts[:, KIND], return_index=True)
    distinct: Array = facts[firsts]
    return distinct


def edge_types_of(config: Config, graph: StoredGraph) -> EdgeTypes:
    """Those that a view has edges of, in the relations that are learnt from."""
    relations, present = dict(sorted(config.learnt_edges.items())), {}
    for name in relations:
        present[name] = graph.stats["edges"][name].get("edge_types", {name})
    names = sorted({each for found in present.values() for each in found})
    places = {name: place for place, name in enumerate(names)}
    typed = {
        name: TypedRelation(
            src_type=relation.src_type,
            dst_type=relation.dst_type,
            types=[places[each] if each in present[name] else -1 for each in graph.edge_types.get(name, [name])],
        )
        for name, relation in relations.items()
    }
    return EdgeTypes(names=names, relations=typed)
