"""A session model's lists, under their rules, on one click of each test session."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.config.sessions import SESSION, SESSIONS
from graphmill.config.topk import TopK
from graphmill.dataset.clicks import Clicks, last_clicks
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import find_bursts
from graphmill.evaluate.evidence import measure_lead, measure_signal
from graphmill.evaluate.quality import MAX_USERS, UNSTEERED, baseline_lists, compare_lists, model_lists, nearest_items
from graphmill.evaluate.session_cases import SessionCases
from graphmill.ranking.baselines import read_fallback
from graphmill.ranking.lists.from_catalogue import read_rules
from graphmill.ranking.lists.maker import ListMaker, Source
from graphmill.ranking.lists.queries import make_queries
from graphmill.ranking.scorers import Nodes
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import from_keys, ranges
from graphmill.store.parts import indices_in
from graphmill.store.run import Run

_BASELINE_CLICKS = 20_000_000  # of a larger log, the baselines learn from a sample of the sessions


class _Examples(NamedTuple):
    prefixes: Clicks
    answers: Array

    @property
    def last_items(self) -> Array:
        items: Array = self.prefixes.items[self.prefixes.offsets[1:] - 1]
        return items


class _PreviousScorer(NamedTuple):
    """The previous version's model, in today's numbers."""

    ranking: Callable[[Array], Array]
    clicks: Array  # a row for each query

    def score(self, queries: Nodes, targets: Nodes) -> Any:
        return self.ranking(self.clicks[queries.indices])[:, targets.indices]


def score_next_items(run: Run, model: str, cases: SessionCases) -> dict[str, Any]:
    lists, found = run.config.models[model].topk, {}
    if not lists:
        return {}
    incidence, popularity = _sample_of_log(Dataset.of(run), cases.item_type)
    for name, settings in lists.items():
        examples = _draw_examples(cases, settings, run.config.seed)
        if len(examples.answers):
            found[name] = _score_list(run, model, name, cases, examples, incidence, popularity)
    return found


def _draw_examples(cases: SessionCases, settings: TopK, seed: int) -> _Examples:
    """One from each session, whose answer the list could hold."""
    clicks = cases.clicks(one_for_each_user=True)
    places, sessions = np.arange(len(clicks.items)), clicks.sessions
    is_asked = places > clicks.offsets[sessions]
    if not cases.every_prefix:
        is_asked &= places == clicks.offsets[sessions + 1] - 1
    is_first = np.isin(places, np.unique(pair_keys(sessions, clicks.items), return_index=True)[1])
    if settings.exclude or settings.from_ == settings.to:
        is_asked &= is_first
    elif settings.only:
        is_asked &= ~is_first
    shuffled = np.random.default_rng(seed).permutation(places[is_asked])
    drawn = shuffled[np.unique(sessions[shuffled], return_index=True)[1]][:MAX_USERS]
    starts = clicks.offsets[sessions[drawn]]
    return _Examples(
        Clicks(clicks.items[ranges(starts, drawn)], np.append(0, np.cumsum(drawn - starts))), clicks.items[drawn]
    )


def _sample_of_log(dataset: Dataset, item_type: str) -> tuple[sparse.csr_array, Array]:
    """For the baselines: the items of some training sessions, and how popular each item is in the latest."""
    parts, is_latest, num_clicks = [], [], 0
    for table in dataset.sessions():
        clicks = Clicks.of(table["items"])
        keys = np.unique(pair_keys(clicks.sessions, clicks.items))
        parts.append(from_keys(keys, (clicks.num_sessions, dataset.counts[item_type])))
        is_latest.append(dataset.is_latest(table["split"].to_numpy()))
        if (num_clicks := num_clicks + len(keys)) > _BASELINE_CLICKS:
            break
    incidence = sparse.vstack(parts, "csr")
    return incidence, (np.where(np.concatenate(is_latest), 1, 0.05) @ incidence).astype(np.float32)


def _score_list(
    run: Run,
    model: str,
    name: str,
    cases: SessionCases,
    examples: _Examples,
    incidence: sparse.csr_array,
    popularity: Array,
) -> dict[str, Any]:
    settings = run.config.models[model].topk[name]
    dataset, rules = Dataset.of(run), read_rules(run, settings)
    rows, num_items = np.arange(len(examples.answers)), dataset.counts[settings.to]
    stored, by_session = TrainedModel(run, model, settings.metric), settings.from_ != settings.to
    if by_session:
        queries, query_of = cases.own.queries(examples.prefixes, settings), rows
        history = from_keys(pair_keys(rows, examples.last_items), (len(rows), num_items))
    else:  # the similar items of the last click
        owners, query_of = np.unique(examples.last_items, return_inverse=True)
        queries = make_queries(dataset, settings, stored.at(settings.to, owners))
        history = sparse.eye_array(num_items, dtype=np.float32, format="csr")
    fallback = read_fallback(run, model, name)
    maker = ListMaker(settings, rules, Source(stored.scorer, partial(stored.listable, settings.to)), fallback)
    similar = nearest_items(incidence, history[queries.nodes.indices].sum(0) > 0)
    baselines = baseline_lists(
        settings, rules, queries, {"history": history, "similar": similar, "popularity": popularity}
    )
    lists = {table: each[query_of] for table, each in (model_lists(maker, queries) | baselines).items()}
    unsteered = lists.pop(UNSTEERED)

    truth = from_keys(pair_keys(rows, examples.answers), (len(rows), num_items))
    allowed, bursts = rules.allows(examples.answers), find_bursts(dataset, cases.earlier, settings.to, examples.answers)
    found: dict[str, Any] = {"relation": SESSIONS, "from": settings.from_, "for_users": by_session}
    found |= compare_lists(lists, truth, num_items) | measure_signal(
        lists | {"model": unsteered}, truth, allowed, bursts
    )
    if cases.previous and by_session:
        offsets = examples.prefixes.offsets
        width = min(cases.previous.max_clicks, int(np.diff(offsets).max()))
        clicks = last_clicks(examples.prefixes.items, offsets[:-1], offsets[1:], width)
        scorer = _PreviousScorer(cases.previous.ranking(indices_in(cases.own.ids, cases.previous.ids)), clicks)
        before = ListMaker(
            settings,
            rules.unsteered(),
            Source(scorer, lambda: [Nodes.plain(settings.to, np.arange(num_items))]),
            fallback,
        )
        entries = before.rank(queries._replace(nodes=Nodes.plain(SESSION, rows)))[0].indices
        counted = allowed & bursts.is_usual
        found["against_live"] = {"version": run.plan.previous, **measure_lead(unsteered, entries, truth, counted)}
    return found
