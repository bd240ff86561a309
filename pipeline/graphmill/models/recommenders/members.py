"""`blend`'s validation split, with the scores of the config's other models on it.

Those models are trained a second time without the latest period. Otherwise they would only recall it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from graphmill.config.edges import directions_between
from graphmill.config.splits import VALIDATION_SHARE
from graphmill.dataset.clicks import Clicks
from graphmill.dataset.interactions import Histories, Interactions
from graphmill.models.recommenders.validation import Validation, hold_back
from graphmill.ranking.blocks import score
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.scorers import Nodes, Scorer
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import read_ids
from graphmill.store.events import pairs_among
from graphmill.store.parts import indices_in
from graphmill.store.run import Run

MAX_CLICKS = 30  # of a session's last
_MAX_USERS, _MAX_EXAMPLES = 10_000, 20_000

MemberScores = Callable[[slice], list[Array]]


def finite(scores: Array) -> Array:
    """Where a member has no score, it gives the lowest of the row."""
    lowest = scores.min(1, keepdims=True, where=(known := np.isfinite(scores)), initial=0)
    np.copyto(scores, lowest, where=~known)
    return scores


def member_scores(scorer: Scorer, users: Nodes, items: Nodes) -> Array:
    scores = np.zeros((len(users), len(items)), np.float32)
    if (served := np.flatnonzero(users.known)).size and (listed := np.flatnonzero(items.known)).size:
        found = score(scorer, users[served], items if len(listed) == len(items) else items[listed])
        scores[np.ix_(served, listed)] = finite(found.toarray() if sparse.issparse(found) else found)
    return scores


def session_histories(clicks: Array, num_items: int) -> Histories:
    """Each row of `clicks` has items, oldest first, after a padding of -1."""
    sessions, places = np.nonzero(clicks >= 0)
    ones, shape = np.ones(len(sessions), np.float32), (len(clicks), num_items)
    return Interactions(sessions, clicks[sessions, places], ones, ones, shape, is_ordered=True).histories


def edge_validation(
    run: Run, log: Interactions, users: str, items: str, repeats: bool, members: list[str]
) -> tuple[Validation, MemberScores]:
    if not members:
        return hold_back(log, log.newest(run.config.seed), repeats, _MAX_USERS, run.config.seed), lambda _: []
    inner, models = run.view("inner"), [TrainedModel(run.view("inner"), name) for name in members]
    ids = {
        kind: read_ids(run.graph.folder, each := run.graph.output.type_named(kind), np.arange(each.count))
        for kind in (users, items)
    }
    nodes = [(model.look_up(users, ids[users]), model.look_up(items, ids[items])) for model in models]
    keys = nodes[0][0].indices[log.users] << 32 | nodes[0][1].indices[log.items]
    ways = directions_between(run.config.learnt_edges, users, items)
    late = np.isin(keys, np.concatenate([pairs_among(inner, way, inner.graph.output.held_out) for way in ways]))
    if log.is_timed and late.any():  # a holdout keeps a pair whole, and so leaves the late repeats in
        after = log.times >= log.times[late].min()
        late |= after & np.isin(keys, keys[~after])
    validation = hold_back(log, late, repeats, _MAX_USERS, run.config.seed)
    return validation, lambda some: [
        member_scores(model.scorer, its_users[validation.users[some]], its_items)
        for model, (its_users, its_items) in zip(models, nodes, strict=True)
    ]


def session_validation(run: Run, log: Interactions, members: list[str]) -> tuple[Validation, MemberScores]:
    """The examples are clicks of the newest sessions, on items that the older sessions have."""
    assert run.config.sessions
    kind, inner = run.graph.output.type_named(run.config.sessions.item_type), run.view("inner")
    count = inner.graph.output.stats["sessions"]["count"] if members else log.shape[0] * (1 - VALIDATION_SHARE)
    past, late = log.only(log.users < count), log.only(log.users >= count)
    clicks = Clicks(late.items, np.append(np.flatnonzero(np.diff(late.users, prepend=-1)), len(late.items)))
    clicks = clicks.only(np.isin(late.items, past.items))
    examples = clicks.examples(MAX_CLICKS, run.config.sessions.every_prefix)
    examples = np.random.default_rng(run.config.seed).permutation(examples)[:_MAX_EXAMPLES]
    rows, prefixes = np.arange(len(examples)), examples[:, :-1]
    truth = sparse.csr_array((np.ones(len(rows)), (rows, examples[:, -1])), (len(rows), kind.count))
    ids = read_ids(run.graph.folder, kind, np.arange(kind.count))
    models = [Recommender(TrainedModel(inner, name), kind.name) for name in members]
    rankings = [model.ranking(indices_in(ids, model.ids)) for model in models]
    validation = Validation(past, rows, session_histories(prefixes, kind.count), truth, repeats=True)
    return validation, lambda some: [finite(ranking(prefixes[some])) for ranking in rankings]
