"""The files of one top-K list."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.dataset.clicks import Clicks
from graphmill.dataset.view import Dataset
from graphmill.ranking.baselines import read_fallback
from graphmill.ranking.blocks import score
from graphmill.ranking.lists.index import search_index, with_member_indexes
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots
from graphmill.ranking.lists.queries import linked, make_queries, without_dislikes
from graphmill.ranking.lists.reasons import find_reasons
from graphmill.ranking.lists.rules import read_rules
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import HistoryScorer, Nodes, VectorScorer
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import from_keys
from graphmill.store.parts import read_array


class ListExporter:
    """Without a fallback, only the nodes that the model knows get a list, and it may be short."""

    def __init__(self, model: TrainedModel, name: str) -> None:
        run, scorer = model.run, with_member_indexes(model, name)
        self._model, self._settings, stage = model, run.config.models[model.name].topk[name], run.list_plan(model.name)
        source = Source(scorer, partial(model.listable, self._settings.to))
        if (index := stage.output.indexes.get(name)) and isinstance(scorer, VectorScorer):
            source = source._replace(search_index=lambda some, k: search_index(scorer, some, stage.folder, index, k))
        popularity = read_fallback(run, model.name, name)
        self.maker = ListMaker(self._settings, read_rules(run, self._settings), source, popularity)
        factors = stage.output.new_items.get(name)
        self.new_items = NewItemSlots(self.maker, read_array(stage.folder, factors)) if factors else None
        self._dataset = Dataset.of(run)

    def for_nodes(self, ids: pa.Array, nodes: Nodes) -> pa.Table:
        dataset, settings, served = self._dataset, self._settings, nodes.known | bool(self._settings.fallback)
        queries = make_queries(dataset, settings, nodes[served])
        own = linked(dataset, settings, dataset.config.learnt_edges if settings.explain else (), queries.nodes.indices)
        return self._table(ids.filter(served), queries, own)

    def for_sessions(self, ids: pa.Array, clicks: Clicks) -> pa.Table:
        queries = self._recommender.queries(clicks, bool(self._settings.exclude))
        queries = without_dislikes(self._dataset, self._settings, queries, ids)
        return self._table(ids, queries, np.unique(pair_keys(clicks.sessions, clicks.items)))

    def default_list(self) -> pa.Table:
        return self._columns(pa.nulls(1), self.maker.default_list()).drop("id")

    def _table(self, ids: pa.Array, queries: Queries, own: Array) -> pa.Table:
        lists, num_own = self.maker.rank(queries)
        if self.new_items:
            lists, num_own = self.new_items.fill(queries, lists, num_own)
        table = self._columns(ids, lists)
        if not self._settings.explain:
            return table
        entries = np.where(np.arange(self._settings.k) < num_own[:, None], lists.indices, -1)
        edges = from_keys(own, (len(ids), self._dataset.counts[self._settings.to]))
        reasons = self._reasons(queries.nodes, entries, edges)[lists.filled]
        names = self._ids(reasons.clip(0)).take(pa.array(np.arange(len(reasons)), mask=reasons < 0))
        return table.append_column("because", pa.ListArray.from_arrays(table["scores"].combine_chunks().offsets, names))

    def _reasons(self, owners: Nodes, entries: Array, edges: sparse.csr_array) -> Array:
        if isinstance(scorer := self._model.scorer, HistoryScorer):
            influence = partial(scorer.influence, owners.type, self._settings.to)
            return find_reasons(entries, scorer.history(owners, self._settings.to), influence)
        return find_reasons(entries, edges, self._similarity)

    def _similarity(self, items: Array, targets: Array) -> Any:
        own, listed = self._items[items], self._items[targets]
        if own.vectors.size:  # the nearest is the reason, even at a negative cosine
            return (2 + own.unit_vectors @ listed.unit_vectors.T) * own.known[:, None]
        return score(self._model.scorer, own, listed)

    def _columns(self, ids: pa.Array, lists: TopKResult) -> pa.Table:
        return lists.as_table(ids, self._ids(lists.indices[lists.filled]))

    def _ids(self, indices: Array) -> pa.Array:
        return self._dataset.ids(self._settings.to, indices)

    @cached_property
    def _items(self) -> Nodes:
        return self._model.whole(self._settings.to)[1]

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self._model, self._settings.to)
