"""The queries of a list, and the targets that each must not get."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.edges import directions_between
from graphmill.config.model import ModelSettings
from graphmill.config.sessions import USER
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, is_among, pair_keys, sorted_distinct
from graphmill.runtime.sparse import from_keys, rows_of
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
    return sorted_distinct(pair_keys(places, targets - dst.first_row))


def make_queries(dataset: Dataset, settings: TopK, nodes: Nodes) -> Queries:
    """The indices are sorted."""
    banned = banned_pairs(dataset, settings, nodes.indices)
    if settings.from_ == settings.to:
        banned = np.union1d(banned, pair_keys(np.arange(len(nodes)), nodes.indices))
    return Queries(nodes, banned, met_pairs(dataset, settings, settings.only, nodes.indices) if settings.only else None)


def met_pairs(dataset: Dataset, settings: TopK, relations: Iterable[str], owners: Array) -> Array:
    """`exclude` and `only` go by all that an owner has seen, whether or not it was learnt from."""
    graph = dataset.graph
    return linked(dataset, settings, relations, owners, graph.adjacencies, graph.held_out, graph.pruned, graph.seen)


def disliked_pairs(dataset: Dataset, settings: TopK, owners: Array) -> Array:
    return linked(dataset, settings, dataset.config.edges, owners, dataset.graph.disliked)


def banned_pairs(dataset: Dataset, settings: TopK, owners: Array) -> Array:
    """A list with an edge type leaves out only the edges of that type, in the relations that have types."""
    typed = [name for name in settings.exclude if settings.edge_type is not None and name in dataset.graph.edge_types]
    banned = met_pairs(dataset, settings, [name for name in settings.exclude if name not in typed], owners)
    others = [disliked_pairs(dataset, settings, owners)]
    for way in dataset.ways_between(settings.from_, settings.to, typed) if typed else ():
        sources, targets = dataset.pairs_of_type(way, str(settings.edge_type))
        is_owner = is_among(sources, owners)
        others.append(pair_keys(np.searchsorted(owners, sources[is_owner]), targets[is_owner]))
    return np.union1d(banned, more) if len(more := np.concatenate(others)) else banned


def has_dislikes(dataset: Dataset, owners: str, targets: str) -> bool:
    edges = dataset.config.edges
    return any(edges[way.relation].has_dislikes for way in directions_between(edges, owners, targets))


def without_dislikes(dataset: Dataset, settings: TopK, queries: Queries, owners: pa.Array) -> Queries:
    """For next items. `owners` has the ID of each query's user, or that of its session, perhaps with a `user`."""
    if not has_dislikes(dataset, USER, settings.to):
        return queries
    if settings.from_ != USER:
        if not pa.types.is_struct(owners.type):
            return queries
        owners = pc.struct_field(owners, "user")
    users = dataset.indices(USER, owners.cast(pa.string()).fill_null(""))
    places = np.flatnonzero(users >= 0)
    distinct, user_of = np.unique(users[places], return_inverse=True)
    keys = disliked_pairs(dataset, settings.model_copy(update={"from_": USER}), distinct)
    disliked = from_keys(keys, (len(distinct), dataset.counts[settings.to]))[user_of]
    return queries._replace(banned=np.union1d(queries.banned, pair_keys(places[rows_of(disliked)], disliked.indices)))


def owner_type(dataset: Dataset, model: ModelSettings, settings: TopK) -> str | None:
    """The type of the nodes whose edges a list heeds. For next items that is only the users' dislikes."""
    if not model.lists_next_items(settings):
        return settings.from_
    return USER if has_dislikes(dataset, USER, settings.to) else None
