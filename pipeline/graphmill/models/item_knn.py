"""Item-based nearest neighbours (Deshpande and Karypis 2004)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from graphmill.config.base import OneOrMore, Word
from graphmill.errors import suggest
from graphmill.models.base import Fitted, LocalAlgorithm, Resources
from graphmill.ranking.sparse import keep_largest

if TYPE_CHECKING:
    from graphmill.config.schema import Config
    from graphmill.preflight.input_size import InputSize
    from graphmill.preflight.machine import Devices
    from graphmill.ranking.scorers import Nodes, Scorer
    from graphmill.ranking.stored import StoredModel
    from graphmill.train.local import FitContext

_MAX_ITEMS_PER_USER = 2000  # in the similarities, whose cost grows with the square of this
_PRODUCTS_AT_ONCE = 1 << 24


class ItemKnn(LocalAlgorithm):
    """Two items are similar if the same nodes link to them. A user's list adds up the neighbours of their items."""

    neighbors: int = Field(100, ge=1, le=10_000)  #: How many of its most similar items each item keeps.
    relations: Annotated[list[Word], OneOrMore] = []  #: The relations to learn from. By default, all.

    def check(self, config: "Config") -> Iterator[str]:
        if unknown := [name for name in self.relations if name not in config.edges]:
            yield f'relations has "{unknown[0]}", which is no relation. {suggest(unknown[0], config.edges)}'
            return
        ends = [{config.edges[name].src_type, config.edges[name].dst_type} for name in self.relations or config.edges]
        for name, each in self.topk.items():
            if not any(pair == {each.from_, each.to} or {each.from_, each.to} < pair for pair in ends):
                yield f'list "{name}" needs a relation that joins {each.from_} to {each.to}. Add one.'

    def estimate(self, config: "Config", size: "InputSize", devices: "Devices") -> Resources:
        kept = 8 * (size.num_edges + self.neighbors * sum(size.nodes[kind] for kind in self._item_types(config)))
        memory = super().estimate(config, size, devices).memory + 2 * kept + 16 * _PRODUCTS_AT_ONCE
        return Resources(memory, disk=2 * kept, advice="Lower neighbors, or use a host with more memory.")

    def fit(self, context: "FitContext") -> Fitted:
        arrays, known = {}, {kind: np.zeros(count, bool) for kind, count in context.counts.items()}
        for items in self._item_types(context.config):
            histories = {users: context.edges(users, items, self.relations).log1p() for users in context.counts}
            arrays[f"similar-{items}"] = self._similarities(sparse.vstack(list(histories.values()), "csr"), context)
            arrays |= {f"history-{users}-{items}": each for users, each in histories.items() if users != items}
            for users, history in histories.items():
                known[users] |= np.diff(history.indptr) > 0
                known[items][history.indices] = True
        return Fitted(arrays, known=known)

    def scorer(self, stored: "StoredModel") -> "Scorer":
        return _NeighborScorer(stored)

    def _item_types(self, config: "Config") -> list[str]:
        """The types that lists or the evaluation rank. Without either, those that the relations lead to."""
        ranked = {each.to for each in self.topk.values()}
        ranked |= {config.edges[config.evaluate.holdout].dst_type} if config.evaluate.holdout else set()
        return sorted(ranked or {config.edges[name].dst_type for name in self.relations or config.edges})

    def _similarities(self, history: sparse.csr_array, context: "FitContext") -> sparse.csr_array:
        """Each item's highest cosines with the other columns of `history`, a block of items at a time."""
        history = keep_largest(history, _MAX_ITEMS_PER_USER)
        num_items = history.shape[1]
        history.data /= np.sqrt(np.bincount(history.indices, history.data**2.0, num_items))[history.indices]
        by_item, blocks = history.T.tocsr(), []
        products = np.minimum(by_item.sign() @ np.diff(history.indptr), num_items).cumsum()
        starts = np.unique(products // _PRODUCTS_AT_ONCE, return_index=True)[1]
        for start, stop in pairwise([0, *starts[1:], num_items]):
            context.report(start / max(num_items, 1), "comparing items")
            cosines = by_item[start:stop] @ history
            cosines.data[cosines.indices == np.arange(start, stop).repeat(np.diff(cosines.indptr))] = 0
            blocks.append(keep_largest(cosines, self.neighbors))
        return sparse.vstack(blocks, "csr")


@dataclass(frozen=True)
class _NeighborScorer:
    stored: "StoredModel"

    def score(self, queries: "Nodes", targets: "Nodes") -> sparse.csr_array:
        if f"similar-{targets.type}" not in self.stored.array_names:
            return sparse.csr_array((len(queries), len(targets)))
        similar = self.stored.array(f"similar-{targets.type}")
        if queries.type == targets.type:
            return similar[queries.indices][:, targets.indices]
        history = self.stored.array(f"history-{queries.type}-{targets.type}")
        return (history[queries.indices] @ similar)[:, targets.indices]
