"""One part file of a top-K list."""

import pyarrow as pa

from graphmill.export.topk.index import search_index
from graphmill.export.topk.queries import make_queries
from graphmill.ranking.scorers import Nodes, VectorScorer
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import search_exactly
from graphmill.store.chunks import read_ids


def make_lists(model: TrainedModel, name: str, ids: pa.Array, nodes: Nodes) -> pa.Table:
    """A list for each of the nodes that the model knows. One with few candidates is short, never padded."""
    run, scorer = model.run, model.scorer
    settings, stage = run.config.models[model.name].topk[name], run.index(model.name)
    queries = make_queries(run, settings, nodes[nodes.known])
    if (index := stage.output.indexes.get(name)) and isinstance(scorer, VectorScorer):
        best = search_index(scorer, queries, stage.folder, index, settings.k)
    else:
        best = search_exactly(scorer, queries, model.listable(settings.to), settings.k)
    neighbors = read_ids(run.graph.folder, run.graph.output.type_named(settings.to), best.indices[best.filled])
    return best.as_table(ids.filter(nodes.known), neighbors)
