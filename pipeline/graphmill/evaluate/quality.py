"""Lists against what their owners went on to take, beside the baselines under the same rules."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.dataset.sources import log_behind
from graphmill.ranking.lists.maker import POPULAR_HALF_LIFE, ListMaker, Source
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.measures import margin, measure_lists
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.similarity import power, strongest
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import at_columns, from_keys, scaled
from graphmill.store.chunks import find_indices, read_ids
from graphmill.store.lists import PublishedLists
from graphmill.store.manifest import VersionManifest
from graphmill.store.run import Run

MAX_USERS = 5000
MAX_BASELINE_ROWS = 50_000_000  # the baselines hold the input rows in memory
_NEIGHBORS = 100


class _Knn(NamedTuple):
    history: sparse.csr_array
    similar: sparse.csr_array

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        return at_columns(self.history[queries.indices] @ self.similar, targets.indices)


def baseline_lists(run: Run, settings: TopK, rules: Rules, queries: Queries) -> dict[str, Array]:
    """Item-kNN by cosine, and recent popularity, on what the run has trained on."""
    rows = sum(counts.accepted for counts in run.validate.output.counts.values())
    if rows > MAX_BASELINE_ROWS or not directions_between(run.config.learnt_edges, settings.from_, settings.to):
        return {}
    log, sources = log_behind(run, settings.from_, settings.to, by_session=False), queries.nodes.indices
    matrix, popularity = log.histories.matrix(damped=False), log.popularity(POPULAR_HALF_LIFE)
    unit, needed = scaled(matrix, columns=power(matrix.sum(0), -0.5)), matrix[sources].sum(0) > 0
    knn = _Knn(matrix, strongest(scaled(unit, columns=needed), unit, _NEIGHBORS))
    items, plain = Nodes.plain(settings.to, np.arange(log.shape[1])), Nodes.plain(settings.from_, sources)
    makers = {
        "item_knn": ListMaker(settings, rules, Source(knn, lambda: [items]), popularity),
        "popularity": ListMaker(settings, rules, None, popularity),
    }
    return {name: maker.rank(queries._replace(nodes=plain))[0].indices for name, maker in makers.items()}


def sample_truth(pairs: Array, num_targets: int, seed: int) -> tuple[Array, sparse.csr_array]:
    """At most `MAX_USERS` sources, ascending, with their targets. A pair is a source << 32 | a target."""
    sources = np.sort(np.random.default_rng(seed).permutation(np.unique(pairs >> 32))[:MAX_USERS])
    pairs = np.unique(pairs[np.isin(pairs >> 32, sources)])
    keys = np.searchsorted(sources, pairs >> 32) << 32 | pairs & (2**32 - 1)
    return sources, from_keys(keys, (len(sources), num_targets))


def published_entries(run: Run, manifest: VersionManifest, model: str, name: str, sources: Array) -> Array:
    """A version's lists for some of the run's nodes, as the run's indices. A node that the run lacks is -1."""
    settings, graph = run.config.models[model].topk[name], run.graph.output
    ids = read_ids(run.graph.folder, graph.type_named(settings.from_), sources)
    rows = PublishedLists(run.versions.folder(manifest.version), manifest, model, name).rows(ids)
    lists: list[list[Any]] = [row["neighbors"][: settings.k] if row else [] for row in rows]
    listed = pa.array([str(each) for entries in lists for each in entries], pa.string())
    indices = np.full((len(sources), settings.k), -1)
    filled = np.arange(settings.k) < np.array([len(entries) for entries in lists])[:, None]
    indices[filled] = find_indices(run.graph.folder, graph.type_named(settings.to), listed)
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
