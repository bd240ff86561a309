"""Lists against what their owners went on to take, beside the baselines under the same rules."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.ranking.baselines import NEIGHBORS
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.measures import margin, measure_lists
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.similarity import power, strongest
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import at_columns, from_keys, scaled
from graphmill.store.lists import PublishedLists

MAX_USERS = 5000
UNSTEERED = "unsteered"


class _Knn(NamedTuple):
    history: Any  # sparse rows by the queries' indices, or None where each query is an item
    similar: sparse.csr_array

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        rows = queries.indices
        return at_columns(
            self.similar[rows] if self.history is None else self.history[rows] @ self.similar, targets.indices
        )


def model_lists(maker: ListMaker, queries: Queries) -> dict[str, Array]:
    """Under the rules, and without any that name a column or an ID, which shows what those cost.

    The gates judge the `UNSTEERED` lists, with no boosts and pins, so that a promotion stops no run.
    """
    lists, rules = {"model": maker.rank(queries)[0].indices}, maker.rules
    lists[UNSTEERED] = maker.with_rules(rules.unsteered()).rank(queries)[0].indices if rules.steers else lists["model"]
    if maker.settings.columns or rules.steers:
        lists["without_rules"] = maker.with_rules(Rules()).rank(queries)[0].indices
    return lists


def baseline_lists(settings: TopK, rules: Rules, queries: Queries, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """Item-kNN and recent popularity, from arrays like those of `fit_baselines`. With no arrays there are none."""
    if not arrays:
        return {}
    knn, popularity = _Knn(arrays.get("history"), arrays["similar"]), arrays["popularity"]
    items, plain = (
        Nodes.plain(settings.to, np.arange(len(popularity))),
        Nodes.plain(settings.from_, queries.nodes.indices),
    )
    makers = {
        "item_knn": ListMaker(settings, rules, Source(knn, lambda: [items]), popularity),
        "popularity": ListMaker(settings, rules, None, popularity),
    }
    return {name: maker.rank(queries._replace(nodes=plain))[0].indices for name, maker in makers.items()}


def nearest_items(matrix: sparse.csr_array, needed: Array) -> sparse.csr_array:
    """For each of the `needed` columns, its highest cosines with the others."""
    unit = scaled(matrix, columns=power(matrix.sum(0), -0.5))
    return strongest(scaled(unit, columns=needed), unit, NEIGHBORS)


def sample_truth(pairs: Array, num_targets: int, seed: int) -> tuple[Array, sparse.csr_array]:
    """At most `MAX_USERS` sources, ascending, with their targets. `pairs` has keys of a source and a target."""
    sources, targets = split_keys(np.unique(pairs))
    chosen = np.sort(np.random.default_rng(seed).permutation(np.unique(sources))[:MAX_USERS])
    is_chosen = np.isin(sources, chosen)
    keys = pair_keys(np.searchsorted(chosen, sources[is_chosen]), targets[is_chosen])
    return chosen, from_keys(keys, (len(chosen), num_targets))


def published_entries(dataset: Dataset, settings: TopK, published: PublishedLists, sources: Array) -> Array:
    """A version's lists for some of the dataset's nodes, as its indices. A node that it lacks is -1."""
    rows = published.rows(dataset.ids(settings.from_, sources))
    lists: list[list[Any]] = [row["neighbors"][: settings.k] if row else [] for row in rows]
    listed = pa.array([str(each) for entries in lists for each in entries], pa.string())
    indices = np.full((len(sources), settings.k), -1)
    filled = np.arange(settings.k) < np.array([len(entries) for entries in lists])[:, None]
    indices[filled] = dataset.indices(settings.to, listed)
    return indices


def compare_lists(lists: dict[str, Array], truth: sparse.csr_array, num_targets: int) -> dict[str, Any]:
    """The measures of `lists["model"]` and of each baseline. A margin is half of a 95% interval."""
    measures = {name: measure_lists(each, truth) for name, each in lists.items()}
    found: dict[str, Any] = {"users": truth.shape[0], "k": lists["model"].shape[1]}
    for name, (recall, ndcg) in measures.items():
        values = {
            "recall": recall.mean(),
            "recall_margin": margin(recall),
            "ndcg": ndcg.mean(),
            "ndcg_margin": margin(ndcg),
            "coverage": np.count_nonzero(np.unique(lists[name]) >= 0) / num_targets,
        }
        if name != "model":
            lead = measures["model"].ndcg - ndcg
            values |= {"lead": lead.mean(), "lead_margin": margin(lead)}
        found[name] = {key: round(float(value), 4) for key, value in values.items()}
    return found
