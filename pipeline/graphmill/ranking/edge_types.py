"""Scores that depend on the type of edge that is asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphmill.config.topk import TopK
from graphmill.ranking.scorers import Nodes, Scorer, VectorScorer
from graphmill.runtime.arrays import Array
from graphmill.store.edge_types import EdgeTypes


@dataclass
class EdgeTypeScorer(VectorScorer):
    """By itself it says how alike two nodes are."""

    edge_types: EdgeTypes
    edge_vectors: Array
    query: Callable[[Array, Array, Callable[[list[Array]], Array]], Array]  # the model's

    def queries(self, nodes: Nodes, rows: Array) -> Array:
        """Vectors whose dot product with a target's is its score. `rows` has one for each node, or one for all."""
        return self.query(nodes.vectors, self.edge_vectors[rows], np.hstack)


@dataclass
class OneTypeScorer(VectorScorer):
    source: EdgeTypeScorer
    row: int

    def query_vectors(self, nodes: Nodes) -> Array:
        return self.source.queries(nodes, np.array([self.row]))


def scorer_of_list(scorer: Scorer, settings: TopK) -> Scorer:
    """From the model's scorer. Within a node type, a list with no `edge_type` is of similar nodes."""
    if not isinstance(scorer, EdgeTypeScorer) or (settings.edge_type is None and settings.from_ == settings.to):
        return scorer
    return OneTypeScorer("dot", scorer, scorer.edge_types.row_between(settings.from_, settings.to, settings.edge_type))
