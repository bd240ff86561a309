"""The baselines stage: what a model's lists need from the whole log, besides the model.

That is the popularity that a `fallback` goes by, and the two baselines beside which the evaluation measures a list.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from scipy import sparse

from graphmill.config.edges import directions_between
from graphmill.config.schema import Config
from graphmill.config.target import Target
from graphmill.config.topk import TopK
from graphmill.dataset.interactions import Evidence
from graphmill.dataset.log import Log
from graphmill.dataset.sources import LogSpec
from graphmill.dataset.view import Dataset
from graphmill.dataset.worth import popularity_by_worth
from graphmill.ranking.neighbors import log_neighbors
from graphmill.ranking.similarity import power
from graphmill.runtime import progress
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import scaled
from graphmill.spark.workers import Workers
from graphmill.store.mapped import map_array, open_weights
from graphmill.store.outputs import Baselines, StoredArray
from graphmill.store.run import Run
from graphmill.store.weights import write_weights

NEIGHBORS = 100
_POPULAR_HALF_LIFE = 0.05


def recent_popularity(log: Log) -> Array:
    return popularity_by_worth(log, _POPULAR_HALF_LIFE)


def log_of_baselines(config: Config, settings: TopK, target: Target | None) -> LogSpec | None:
    """None where nothing joins a list's two types, or the items of a list of similar ones."""
    spec = LogSpec.behind(config, settings.from_, settings.to, False, target)
    is_joined = any(directions_between(config.learnt_edges, kind, settings.to) for kind in spec.users)
    return spec if is_joined and (spec.users == (settings.from_,) or settings.from_ == settings.to) else None


def fit_baselines(log: Log, by_history: bool) -> dict[str, Any]:
    """Item-kNN's `similar` items by cosine, the `popularity`, and if it is wanted each user's `history`."""

    def unit_columns(shard: Evidence, factors: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
        unit = scaled(shard.histories.matrix(damped=False), columns=factors)
        return unit, unit

    factors = power(log.total(lambda shard: shard.by_item(shard.histories.relevance)), -0.5)
    arrays = {
        "popularity": recent_popularity(log),
        "similar": log_neighbors(log, unit_columns, NEIGHBORS, factors=factors),
    }
    return arrays | ({"history": log.stack(lambda shard: shard.histories.matrix(damped=False))} if by_history else {})


def store_baselines(run: Run, name: str, workers: Workers, attempt: str) -> Baselines:
    config, dataset, root = run.config, Dataset.of(run), run.baselines(name).folder
    model, stored = config.models[name], Baselines()
    by_session, log_of = model.inputs().data == "sessions", lru_cache(1)(lambda spec: spec.read(dataset, workers))

    @cache
    def fallback(spec: LogSpec) -> StoredArray:
        arrays = {"fallback": recent_popularity(log_of(spec))}
        return write_weights(root, f"{attempt}/fallback-{len(stored.fallbacks)}", arrays)["fallback"]

    @cache
    def baselines(spec: LogSpec, by_history: bool) -> dict[str, StoredArray]:
        return write_weights(root, f"{attempt}/{len(stored.arrays)}", fit_baselines(log_of(spec), by_history))

    for done, (list_name, each) in enumerate(model.topk.items()):
        progress.report(done / len(model.topk), f"for {list_name}")
        if each.fallback:
            target = config.holdout.target_of_list(model, each)
            stored.fallbacks[list_name] = fallback(LogSpec.behind(config, each.from_, each.to, by_session, target))
        if (tested_on := run.target_of_test(name, each)) and (spec := log_of_baselines(config, each, tested_on)):
            stored.arrays[list_name] = baselines(spec, spec.users == (each.from_,))
    return stored


def read_fallback(run: Run, model: str, name: str) -> Array | None:
    if not run.config.models[model].topk[name].fallback:
        return None
    stage = run.baselines(model)
    return map_array(stage.folder, stage.output.fallbacks[name])


def read_baselines(run: Run, model: str, name: str) -> Mapping[str, Any]:
    """What `fit_baselines` gave for a list, if it has any."""
    stage = run.baselines(model)
    return open_weights(stage.folder, stage.output.arrays.get(name, {}), ["history"])
