"""The files of one top-K list."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.dataset.clicks import Clicks
from graphmill.dataset.view import Dataset
from graphmill.ranking.blocks import score
from graphmill.ranking.lists.allocation import allocated_lists
from graphmill.ranking.lists.index import search_index, with_member_indexes
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.new_items import NewItemSlots
from graphmill.ranking.lists.queries import linked, make_queries, without_dislikes
from graphmill.ranking.lists.reasons import find_reasons
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.lists.sessions import SessionBatch, read_batch
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import HistoryScorer, Nodes, VectorScorer
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries, TopKResult
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import from_keys
from graphmill.store.chunks import chunk_rows
from graphmill.store.list_rules import BY_OWNER
from graphmill.store.mapped import open_weights
from graphmill.store.outputs import ListPlan


class ListExporter:
    """Without a fallback, only the nodes that the model knows get a list, and it may be short."""

    def __init__(self, model: TrainedModel, name: str, plan: ListPlan | None = None) -> None:
        """`plan` is for the stage that is still making it."""
        run, folder = model.run, model.run.list_plan(model.name).folder
        plan = plan or run.list_plan(model.name).output
        self._model, self._settings, self._dataset = model, run.config.models[model.name].topk[name], Dataset.of(run)
        scorer = with_member_indexes(model, name, plan)
        source = Source(scorer, partial(model.listable, self._settings.to))
        if (index := plan.indexes.get(name)) and isinstance(scorer, VectorScorer):
            source = source._replace(search_index=lambda some, k: search_index(scorer, some, folder, index, k))
        arrays = open_weights(folder, plan.rules[name], BY_OWNER)
        self.maker = ListMaker(self._settings, Rules.of(arrays), source, arrays.get("popularity"))
        self.new_items = NewItemSlots(self.maker, arrays["new_items"]) if "new_items" in arrays else None
        allocation = plan.allocations.get(name)
        self._allocated = open_weights(folder, allocation.arrays, ("lists", "num_own")) if allocation else None

    def node_queries(self, nodes: Nodes) -> Queries:
        return make_queries(self._dataset, self._settings, nodes[self._is_served(nodes)])

    def session_queries(self, ids: pa.Array, clicks: Clicks) -> Queries:
        return without_dislikes(self._dataset, self._settings, self._recommender.queries(clicks, self._settings), ids)

    def session_numbers(self, batch: SessionBatch, count: int) -> Array:
        """Distinct among all batches."""
        return batch.number * chunk_rows(self._model.run) + np.arange(count)

    def for_nodes(self, ids: pa.Array, nodes: Nodes) -> pa.Table:
        dataset, settings, queries = self._dataset, self._settings, self.node_queries(nodes)
        own = linked(dataset, settings, dataset.config.learnt_edges if settings.explain else (), queries.nodes.indices)
        return self._table(ids.filter(self._is_served(nodes)), queries.nodes.indices, queries, own)

    def for_sessions(self, batch: SessionBatch) -> pa.Table:
        ids, clicks = read_batch(self._model.run, batch)
        own = np.unique(pair_keys(clicks.sessions, clicks.items))
        return self._table(ids, self.session_numbers(batch, len(ids)), self.session_queries(ids, clicks), own)

    def default_list(self) -> pa.Table:
        return self._columns(pa.nulls(1), self.maker.default_list()).drop("id")

    def _is_served(self, nodes: Nodes) -> Array:
        return nodes.known | bool(self._settings.fallback)

    def _table(self, ids: pa.Array, numbers: Array, queries: Queries, own: Array) -> pa.Table:
        rules, k = self.maker.rules, self._settings.k
        queries = rules.with_groups(queries)
        lists, num_own = allocated_lists(self._allocated, numbers, k) if self._allocated else self.maker.rank(queries)
        if self.new_items:
            lists, num_own = self.new_items.fill(queries, lists, num_own)
        table = self._columns(ids, lists)
        if not self._settings.explain:
            return table
        entries = np.where(np.arange(k) < num_own[:, None], lists.indices, -1)
        edges = from_keys(own, (len(ids), self._dataset.counts[self._settings.to]))
        reasons = self._reasons(queries.nodes, entries, edges)[lists.filled]
        listed, offsets = lists.indices[lists.filled], table["scores"].combine_chunks().offsets
        is_pinned = np.isin(listed, rules.pins)
        names = self._ids(reasons.clip(0)).take(pa.array(np.arange(len(reasons)), mask=(reasons < 0) | is_pinned))
        table = table.append_column("because", pa.ListArray.from_arrays(offsets, names))
        if not (self._settings.boost or self._settings.pin):
            return table
        factors = np.ones(len(listed)) if rules.boosts is None else rules.boosts[listed]
        kinds = np.select([is_pinned, factors > 1, factors < 1], [1, 2, 3])
        words = pa.array([None, "pinned", "boosted", "buried"]).take(kinds)
        return table.append_column("rule", pa.ListArray.from_arrays(offsets, words))

    def _reasons(self, owners: Nodes, entries: Array, edges: sparse.csr_array) -> Array:
        if isinstance(scorer := self._model.scorer, HistoryScorer):
            influence = partial(scorer.influence, owners.type, self._settings.to)
            return find_reasons(entries, scorer.history(owners, self._settings.to), influence)
        return find_reasons(entries, edges, self._similarity)

    def _similarity(self, items: Array, targets: Array) -> Any:
        own, listed = (self._model.all_nodes(self._settings.to)[each] for each in (items, targets))
        if own.vectors.size:  # the nearest is the reason, even at a negative cosine
            return (2 + own.unit_vectors @ listed.unit_vectors.T) * own.known[:, None]
        return score(self._model.scorer, own, listed)

    def _columns(self, ids: pa.Array, lists: TopKResult) -> pa.Table:
        return lists.as_table(ids, self._ids(lists.indices[lists.filled]))

    def _ids(self, indices: Array) -> pa.Array:
        return self._dataset.ids(self._settings.to, indices)

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self._model, self._settings.to)
