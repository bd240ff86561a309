"""A model's lists on the held-out edges, and the previous version's lists on the edges that are new today."""

from functools import partial
from typing import Any

import numpy as np

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.evaluate.holdout import has_edges, learnt_from_previous, previous_dataset, previous_version
from graphmill.evaluate.quality import MAX_USERS, baseline_lists, compare_lists, published_entries, sample_truth
from graphmill.ranking.lists.maker import ListMaker, Source, recent_popularity
from graphmill.ranking.lists.queries import linked, make_queries
from graphmill.ranking.lists.rules import read_rules
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.store.lists import PublishedLists, list_names
from graphmill.store.outputs import Adjacency
from graphmill.store.run import Run

_SOURCES_READ = 20 * MAX_USERS  # most have no edge that is held out or new


def score_lists(run: Run, model: str) -> dict[str, Any]:
    """Under each list's rules. Held-out edges are new pairs, so the owner's own items never compete."""
    dataset, holdout, found = Dataset.of(run), run.config.evaluate.holdout, {}
    if not (holdout and run.config.models[model].topk):
        return {}
    parent = None
    if learnt_from_previous(run, model) and not (parent := previous_dataset(run, previous_version(run, model))):
        return {}
    for name, settings in run.config.models[model].topk.items():
        pairs = _sample_edges(dataset, settings, [holdout], parent, True, dataset.graph.held_out)
        if not len(pairs):
            continue
        stored, count = TrainedModel(run, model, settings.metric), dataset.counts[settings.to]
        sources, truth = sample_truth(pairs, count, run.config.seed)
        queries = make_queries(dataset, settings, stored.at(settings.from_, sources))
        later = linked(dataset, settings, run.config.edges, sources, dataset.graph.held_out)
        banned = np.union1d(np.setdiff1d(queries.banned, later), linked(dataset, settings, [holdout], sources))
        queries, rules = queries._replace(banned=banned), read_rules(run, settings)
        popularity = recent_popularity(dataset, settings, by_session=False) if settings.fallback else None
        maker = ListMaker(settings, rules, Source(stored.scorer, partial(stored.listable, settings.to)), popularity)
        lists = {"model": maker.rank(queries)[0].indices, **baseline_lists(dataset, settings, rules, queries)}
        found[name] = compare_lists(lists, truth, count)
    return found


def score_live_lists(run: Run, model: str) -> dict[str, Any]:
    lists, version, found = run.config.models[model].topk, run.plan.previous, {}
    manifest = run.versions.usable(version, (f"{model}/topk/", f"{model}/defaults/")) if version and lists else None
    if not manifest or not (previous := previous_dataset(run, manifest)):
        return {}
    dataset, relations = Dataset.of(run), list(run.config.learnt_edges)
    graph, folder = dataset.graph, run.versions.folder(manifest.version)
    for name in (name for name in list_names(manifest, model) if name in lists):
        settings, count = lists[name], dataset.counts[lists[name].to]
        pairs = _sample_edges(dataset, settings, relations, previous, False, graph.adjacencies, graph.held_out)
        if len(pairs):
            sources, truth = sample_truth(pairs, count, run.config.seed)
            entries = published_entries(dataset, settings, PublishedLists(folder, manifest, model, name), sources)
            found[name] = {"version": version, **compare_lists({"model": entries}, truth, count)}
    return found


def _sample_edges(
    dataset: Dataset,
    settings: TopK,
    relations: list[str],
    other: Dataset | None,
    trained_on: bool,
    *kinds: list[Adjacency],
) -> Array:
    """All edges of some sources that the `other` dataset lacks, as keys of the source's and the target's index."""
    src, dst = ends = settings.from_, settings.to
    if not directions_between({name: dataset.config.edges[name] for name in relations}, src, dst):
        return np.empty(0, np.int64)
    count = dataset.counts[src]
    sampled = np.sort(np.random.default_rng(dataset.seed).choice(count, min(count, _SOURCES_READ), False))
    places, targets = split_keys(linked(dataset, settings, relations, sampled, *kinds))
    pairs = pair_keys(sampled[places], targets)
    if other:
        return pairs[~has_edges(other, ends, dataset.ids(src, sampled[places]), dataset.ids(dst, targets), trained_on)]
    return pairs
