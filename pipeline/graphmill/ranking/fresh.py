"""Queries for histories that the run never saw, alone or after a known node's."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from graphmill.dataset.clicks import Clicks
from graphmill.ranking.edge_types import OneTypeScorer
from graphmill.ranking.scorers import FreshScorer, Nodes, Scorer, VectorScorer
from graphmill.runtime.arrays import Array
from graphmill.store.outputs import Status


def takes_histories(scorer: Scorer) -> bool:
    return isinstance(scorer, FreshScorer | VectorScorer) and not isinstance(scorer, OneTypeScorer)


def with_added(scorer: Scorer, owners: Nodes, added: Clicks, items_at: Callable[[Array], Nodes]) -> Nodes:
    """A model with vectors adds the mean of the items' vectors to the owner's own.

    An owner with the index -1 is cold, and `added` has only indices that the model has.
    """
    if not (len(added.items) and takes_histories(scorer)):
        return owners
    items = items_at(added.items)
    added, items = added.only(items.known), items[items.known]
    counts = np.diff(added.offsets)
    statuses = np.where(owners.known | (counts == 0), owners.statuses, Status.inferred)
    if isinstance(scorer, FreshScorer):
        return replace(owners, statuses=statuses, added=added.padded(scorer.max_added))
    assert isinstance(scorer, VectorScorer)
    sums = np.zeros((len(owners), items.vectors.shape[1]), np.float32)
    np.add.at(sums, added.sessions, scorer.vectors(items) / counts[added.sessions, None])
    if owners.known.any():
        sums += scorer.vectors(owners) * owners.known[:, None]
    return Nodes(owners.type, owners.indices, statuses, sums)


def unknown_nodes(type: str, count: int, dim: int = 0) -> Nodes:
    return Nodes(type, np.full(count, -1), np.full(count, Status.cold), np.zeros((count, dim), np.float32))


def placed(nodes: Nodes, is_there: Array) -> Nodes:
    """These nodes in the places that are true, and unknown ones in the others."""
    result = unknown_nodes(nodes.type, len(is_there), nodes.vectors.shape[1])
    result.indices[is_there], result.statuses[is_there] = nodes.indices, nodes.statuses
    result.vectors[is_there] = nodes.vectors
    return result
