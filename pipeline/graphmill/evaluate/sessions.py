"""A session model on every test example, beside popularity, item-kNN and the previous version."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from graphmill.config.sessions import SESSIONS
from graphmill.evaluate.holdout import previous_model, previous_version
from graphmill.evaluate.ranking import count_wins
from graphmill.ranking.stored import TrainedModel
from graphmill.sessions.recommender import Recommender
from graphmill.sessions.stored import Clicks
from graphmill.store.chunks import chunks_of, read_degrees
from graphmill.store.outputs import SessionSplit
from graphmill.store.parts import Array, indices_in, read_table
from graphmill.store.run import Run

_SCORES_AT_ONCE = 1 << 23
_MATCHED = 256  # other examples, whose answers are as popular as an example's own
_KNN_CLICKS = 200  # of a session's last, so that one endless session does not pair all items
_KNN_QUERIES = 4096  # items whose neighbours one pass over the sessions counts

# From some examples to their scores for every item. An item that cannot be recommended scores -inf.
Ranking = Callable[[Array], Array]


def score_sessions(run: Run, model: str) -> dict[str, Any]:
    """Every item competes, the session's own too. MRR is cut at K, as in the literature, and ties count half."""
    assert run.config.sessions
    k, items = run.config.evaluate.k, run.graph.output.type_named(run.config.sessions.item_type)
    own = Recommender(TrainedModel(run, model), items.name)
    previous, tests = _previous_recommender(run, model), list(_sessions(run, test=True))
    # Each model sees as many clicks as it would when it serves.
    longest = max(int(np.diff(each.offsets).max(initial=1)) for each in tests)
    width = min(max(own.max_clicks, (previous or own).max_clicks), longest)
    examples = np.concatenate([each.examples(width, run.config.sessions.every_prefix) for each in tests])
    found: dict[str, Any] = {"relation": SESSIONS, "k": k, "cases": len(examples)}
    if not len(examples):
        return found
    # In this order item-kNN needs few items' neighbours at a time.
    examples = examples[np.argsort(examples[:, -2], kind="stable")]
    degrees = np.concatenate([read_degrees(run.graph.folder, chunk) for chunk in chunks_of(run, items)])
    rankings: dict[str, Ranking] = {
        "model": _encoded(own, np.arange(len(own.ids))),
        "item_knn": _ItemKnn(run, np.unique(examples[:, -2]), len(degrees)),
        "popularity": lambda some: np.broadcast_to(degrees.astype(np.float32), (len(some), len(degrees))),
    }
    if previous:
        found["previous_version"] = run.plan.previous
        rankings["previous"] = _encoded(previous, indices_in(own.ids, previous.ids))
    candidates = np.random.default_rng(run.config.seed).choice(examples[:, -1], _MATCHED)
    return found | {
        name: _measure(ranking, examples, candidates, len(degrees), k) for name, ranking in rankings.items()
    }


def _previous_recommender(run: Run, model: str) -> Recommender | None:
    before = previous_model(run, previous_version(run, model), model)
    return Recommender(before, before.item_type) if before and before.item_type else None


def _sessions(run: Run, test: bool) -> Iterator[Clicks]:
    for part in run.graph.output.sessions:
        chosen = (pc.field("use") != int(SessionSplit.train)) == test
        yield Clicks.of(read_table(run.graph.folder, part, ["use", "items"]).filter(chosen)["items"])


def _measure(ranking: Ranking, examples: Array, candidates: Array, num_items: int, k: int) -> dict[str, float]:
    sums, step = np.zeros(4), max(1, _SCORES_AT_ONCE // num_items)
    for start in range(0, len(examples), step):
        some = examples[start : start + step]
        scores = ranking(some)
        own = scores[np.arange(len(some)), some[:, -1], None]
        rank, served = count_wins(scores, own) - 0.5, own[:, 0] > -np.inf  # less the tie with itself
        hits = served & (rank < k)
        auc, matched = 1 - rank / max(num_items - 1, 1), 1 - count_wins(scores[:, candidates], own) / len(candidates)
        sums += np.sum([hits, hits / (1 + rank), np.where(served, auc, 0.5), np.where(served, matched, 0.5)], 1)
    return dict(zip(("recall", "mrr", "auc", "matched_auc"), (sums / len(examples)).round(4).tolist(), strict=True))


def _encoded(recommender: Recommender, places: Array) -> Ranking:
    """`places` has the recommender's number for each of today's items, or -1."""
    known, items = recommender.is_known(places), recommender.items[places]
    barred = np.flatnonzero(~(known & items.listable))

    def score(examples: Array) -> Array:
        clicks = np.where((examples[:, :-1] >= 0) & known[examples[:, :-1]], places[examples[:, :-1]], -1)
        clicks = np.take_along_axis(clicks, np.argsort(clicks >= 0, axis=1, kind="stable"), 1)
        queries = recommender.scorer.sessions(clicks[:, -recommender.max_clicks :], recommender.items)
        scores: Array = recommender.scorer.score(queries, items)
        scores[:, barred], scores[clicks[:, -1] < 0] = -np.inf, -np.inf
        return scores

    return score


class _ItemKnn:
    """Scores an item by its cosine with the last click, as sets of training sessions. So the last click comes first."""

    def __init__(self, run: Run, queries: Array, num_items: int) -> None:
        self._run, self._queries, self._num_items = run, queries, num_items
        self._roots = np.sqrt(np.maximum(sum(each.sum(0) for each in self._incidences()), 1))
        self._first, self._together = 0, sparse.csr_array((0, num_items))

    def __call__(self, examples: Array) -> Array:
        places = np.searchsorted(self._queries, examples[:, -2])
        if places[-1] >= self._first + self._together.shape[0]:
            self._first = places[0]
            items = self._queries[self._first : max(places[-1] + 1, self._first + _KNN_QUERIES)]
            self._together = sparse.csr_array(sum(each[:, items].T @ each for each in self._incidences()))
        scores: Array = self._together[places - self._first].toarray() / self._roots
        return scores

    def _incidences(self) -> Iterator[sparse.csr_array]:
        for clicks in _sessions(self._run, test=False):
            clicks = clicks.only(clicks.offsets[clicks.sessions + 1] - np.arange(len(clicks.items)) <= _KNN_CLICKS)
            entries = np.ones(len(clicks.items), np.float32), (clicks.sessions, clicks.items)
            yield sparse.csr_array(entries, (clicks.num_sessions, self._num_items)).sign()
