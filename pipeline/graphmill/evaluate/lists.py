"""A model's lists on the held-out edges, and the previous version's lists on the edges that are new today."""

from functools import partial
from typing import Any

import numpy as np

from graphmill.config.edges import directions_between
from graphmill.config.topk import TopK
from graphmill.evaluate.holdout import has_edges, learnt_from_previous, previous_graph, previous_version
from graphmill.evaluate.quality import MAX_USERS, baseline_lists, compare_lists, published_entries, sample_truth
from graphmill.ranking.lists.maker import ListMaker, Source, recent_popularity
from graphmill.ranking.lists.queries import linked, make_queries
from graphmill.ranking.lists.rules import read_rules
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import gather_vectors, read_ids
from graphmill.store.lists import list_names
from graphmill.store.outputs import Adjacency, StoredGraph
from graphmill.store.run import Run
from graphmill.store.stage import Stage

_SOURCES_READ = 20 * MAX_USERS  # most have no edge that is held out or new


def score_lists(run: Run, model: str) -> dict[str, Any]:
    """Under each list's rules. Held-out edges are new pairs, so the owner's own items never compete."""
    holdout, graph, found = run.config.evaluate.holdout, run.graph.output, {}
    if not (holdout and run.config.models[model].topk):
        return {}
    parent = None
    if learnt_from_previous(run, model) and not (parent := previous_graph(run, previous_version(run, model))):
        return {}
    for name, settings in run.config.models[model].topk.items():
        pairs = _sample_edges(run, settings, [holdout], parent, True, graph.held_out)
        if not len(pairs):
            continue
        kind, count = graph.type_named(settings.from_), graph.type_named(settings.to).count
        sources, truth = sample_truth(pairs, count, run.config.seed)
        vectors, statuses = gather_vectors(run, model, kind, sources)
        queries = make_queries(run, settings, Nodes(kind.name, sources, statuses, vectors))
        later = linked(run, settings, run.config.edges, sources, graph.held_out)
        banned = np.union1d(np.setdiff1d(queries.banned, later), linked(run, settings, [holdout], sources))
        queries, rules = queries._replace(banned=banned), read_rules(run, settings)
        stored = TrainedModel(run, model, settings.metric)
        popularity = recent_popularity(run, settings, by_session=False) if settings.fallback else None
        maker = ListMaker(settings, rules, Source(stored.scorer, partial(stored.listable, settings.to)), popularity)
        lists = {"model": maker.rank(queries)[0].indices, **baseline_lists(run, settings, rules, queries)}
        found[name] = compare_lists(lists, truth, count)
    return found


def score_live_lists(run: Run, model: str) -> dict[str, Any]:
    lists, version, found = run.config.models[model].topk, run.plan.previous, {}
    manifest = run.versions.usable(version, (f"{model}/topk/", f"{model}/defaults/")) if version and lists else None
    if not manifest or not (previous := previous_graph(run, manifest)):
        return {}
    graph = run.graph.output
    for name in (name for name in list_names(manifest, model) if name in lists):
        settings = lists[name]
        pairs = _sample_edges(
            run, settings, list(run.config.learnt_edges), previous, False, graph.adjacencies, graph.held_out
        )
        if len(pairs):
            sources, truth = sample_truth(pairs, count := graph.type_named(settings.to).count, run.config.seed)
            entries = published_entries(run, manifest, model, name, sources)
            found[name] = {"version": version, **compare_lists({"model": entries}, truth, count)}
    return found


def _sample_edges(
    run: Run,
    settings: TopK,
    relations: list[str],
    other: Stage[StoredGraph] | None,
    trained_on: bool,
    *kinds: list[Adjacency],
) -> Array:
    """All edges of some sources that the `other` graph lacks, as the source's index << 32 | the target's."""
    graph, ends = run.graph.output, (settings.from_, settings.to)
    if not directions_between({name: run.config.edges[name] for name in relations}, *ends):
        return np.empty(0, np.int64)
    src, dst = map(graph.type_named, ends)
    sources = np.sort(np.random.default_rng(run.config.seed).choice(src.count, min(src.count, _SOURCES_READ), False))
    keys = linked(run, settings, relations, sources, *kinds)
    sources, targets = sources[keys >> 32], keys & (2**32 - 1)
    pairs: Array = sources << 32 | targets
    if other:
        ids = read_ids(run.graph.folder, src, sources), read_ids(run.graph.folder, dst, targets)
        return pairs[~has_edges(other, ends, *ids, trained_on)]
    return pairs
