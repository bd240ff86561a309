"""A model's lists on the held-out edges, and the previous version's lists on the edges that are new today."""

from functools import partial
from typing import Any

import numpy as np

from graphmill.config.edges import Direction
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import degrees_in, find_bursts
from graphmill.evaluate.cases import CaseFinder
from graphmill.evaluate.evidence import measure_lead, measure_signal
from graphmill.evaluate.holdout import learnt_from_previous
from graphmill.evaluate.live import Live
from graphmill.evaluate.quality import UNSTEERED, baseline_lists, compare_lists, model_lists
from graphmill.ranking.baselines import read_baselines, read_fallback
from graphmill.ranking.edge_types import scorer_of_list
from graphmill.ranking.lists.from_catalogue import read_rules
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.queries import linked, make_queries
from graphmill.ranking.lists.rules import Rules
from graphmill.ranking.stored import TrainedModel
from graphmill.ranking.topk import Queries
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import rows_of
from graphmill.store.run import Run


def score_lists(run: Run, model: str, live: Live | None) -> dict[str, Any]:
    """By list: its measures, the baselines', and the figures for the gates."""
    if learnt_from_previous(run, model) and not live:
        return {}  # there is no telling which edges the parent trained on
    lists = run.config.models[model].topk
    # Held-out edges are new pairs, and a list with `only` holds none of those.
    ways = {name: way for name, way in _ways(run, model).items() if not lists[name].only}
    found = {name: _score_list(run, model, name, way, live) for name, way in ways.items()}
    return {name: each for name, each in found.items() if each}


def score_live_lists(run: Run, model: str, live: Live | None) -> dict[str, Any]:
    dataset, found = Dataset.of(run.final), {}
    for name, way in _ways(run, model).items():
        settings, finder = run.config.models[model].topk[name], CaseFinder(dataset, way)
        if not (live and live.has_list(name, settings)):
            continue
        may_repeat = way.src_type == settings.from_ and way.relation not in settings.exclude
        target = run.config.holdout.target_on(run.config.models[model], way.relation)
        pairs = finder.new_since(live.dataset, may_repeat, settings.exclude)
        cases = finder.cases_since(live.dataset, pairs, settings.from_, target)
        if len(cases.users):
            lists = {"model": live.entries(name, settings, dataset, cases.owners)}
            found[name] = {"version": live.version, "relation": way.relation, "target": target.title(run.config.edges)}
            found[name] |= compare_lists(lists, cases.truth, dataset.counts[settings.to])
    return found


def _ways(run: Run, model: str) -> dict[str, Direction]:
    settings = run.config.models[model]
    ways = {name: run.config.holdout.way_of_list(settings, each) for name, each in settings.topk.items()}
    return {name: way for name, way in ways.items() if way}


def _score_list(run: Run, model: str, name: str, way: Direction, live: Live | None) -> dict[str, Any] | None:
    dataset, settings = Dataset.of(run), run.config.models[model].topk[name]
    finder, asks_users = CaseFinder(dataset, way), way.src_type == settings.from_
    pairs = finder.held_out()
    if live and learnt_from_previous(run, model):
        pairs = pairs[~finder.are_in(live.dataset, pairs)]
    target = run.config.holdout.target_on(run.config.models[model], way.relation)
    cases = finder.held_out_cases(pairs, settings.from_, target)
    if not len(cases.users):
        return None

    owners, owner_of = np.unique(cases.owners, return_inverse=True)
    stored, rules = TrainedModel(run, model, settings.metric), read_rules(run, settings)
    queries = make_queries(dataset, settings, stored.at(settings.from_, owners))
    if asks_users:
        queries = _with_own_items_banned(dataset, settings, queries)
    popularity = read_fallback(run, model, name)
    maker = ListMaker(
        settings,
        rules,
        Source(scorer_of_list(stored.scorer, settings), partial(stored.listable, settings.to)),
        popularity,
    )
    baselines = baseline_lists(settings, rules, queries, read_baselines(run, model, name))
    lists = {table: each[owner_of] for table, each in (model_lists(maker, queries) | baselines).items()}
    unsteered = lists.pop(UNSTEERED)

    truth = cases.truth
    allowed = rules.allows(truth.indices)
    bursts = find_bursts(dataset, live.dataset if live else None, settings.to, truth.indices)
    found: dict[str, Any] = {"relation": way.relation, "target": target.title(run.config.edges)}
    found |= {"from": settings.from_, "for_users": asks_users}
    found |= compare_lists(lists, truth, dataset.counts[settings.to]) | measure_signal(
        lists | {"model": unsteered}, truth, allowed, bursts
    )
    if live and live.has_list(name, settings):
        entries = _under_rules(live.entries(name, settings, dataset, owners), rules, queries)[owner_of]
        is_new = ~finder.are_in(live.dataset, pair_keys(cases.users[rows_of(truth)], truth.indices))
        has_own_list = degrees_in(live.dataset, dataset, settings.from_, cases.owners) > 0
        counted = allowed & bursts.is_usual & is_new & has_own_list[rows_of(truth)]
        found["against_live"] = {"version": live.version, **measure_lead(unsteered, entries, truth, counted)}
    return found


def _with_own_items_banned(dataset: Dataset, settings: TopK, queries: Queries) -> Queries:
    """Held-out edges are new pairs, so the owner's own items never compete, and the answers always do."""
    owners, graph = queries.nodes.indices, dataset.graph
    later = linked(dataset, settings, dataset.config.edges, owners, graph.held_out)
    own = linked(dataset, settings, dataset.config.learnt_edges, owners)
    return queries._replace(banned=np.union1d(np.setdiff1d(queries.banned, later), own))


def _under_rules(entries: Array, rules: Rules, queries: Queries) -> Array:
    """Without the entries that today's lists could not have either. The others move up."""
    keys = pair_keys(np.arange(len(entries))[:, None], entries)
    is_kept = (entries >= 0) & rules.allows(entries) & ~np.isin(keys, queries.banned)
    order = np.argsort(~is_kept, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_kept, entries, -1), order, 1)
