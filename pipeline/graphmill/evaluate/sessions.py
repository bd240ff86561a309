"""A session model on every test example, beside popularity, item-kNN and the previous version."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.sessions import SESSIONS
from graphmill.dataset.clicks import Clicks
from graphmill.dataset.view import Dataset
from graphmill.evaluate.holdout import only_in_refit
from graphmill.evaluate.ranking import count_wins
from graphmill.evaluate.session_cases import SessionCases
from graphmill.runtime.arrays import Array
from graphmill.store.parts import indices_in
from graphmill.store.run import Run

_SCORES_AT_ONCE = 1 << 23
_MATCHED = 256  # other examples, whose answers are as popular as an example's own
_KNN_CLICKS = 200  # of a session's last, so that one endless session does not pair all items
_KNN_QUERIES = 4096  # items whose neighbours one pass over the sessions counts

# From the clicks of some examples to their scores for every item. An item that cannot be recommended scores -inf.
Ranking = Callable[[Array], Array]


def score_sessions(run: Run, model: str, cases: SessionCases) -> dict[str, Any]:
    """Every item competes, the session's own too. MRR is cut at K, as in the literature, and ties count half."""
    assert run.config.sessions
    dataset, k, item_type = Dataset.of(run), run.config.evaluate.k, cases.item_type
    own, previous, fair = cases.own, cases.previous, cases.clicks()
    found: dict[str, Any] = {
        "relation": SESSIONS,
        "k": k,
        "published_model_saw_held_out": run.config.refits and not run.config.sessions.test_path,
        "users": int(np.count_nonzero(np.diff(cases.clicks(one_for_each_user=True).offsets) > 1)),
        **cases.notes,
    }
    # Each model sees as many clicks as it would when it serves.
    longest = int(np.diff(fair.offsets).max(initial=1))
    width = min(max(own.max_clicks, (previous or own).max_clicks), longest)
    examples = fair.examples(width, run.config.sessions.every_prefix)
    found["cases"] = len(examples)
    if not len(examples):
        return found
    # In this order item-kNN needs few items' neighbours at a time.
    examples = examples[np.argsort(examples[:, -2], kind="stable")]
    degrees, competing = dataset.degrees(item_type), ~only_in_refit(run, item_type)
    rankings: dict[str, Ranking] = {
        "model": own.ranking(np.arange(len(own.ids))),
        "item_knn": _ItemKnn(dataset, np.unique(examples[:, -2]), len(degrees)),
        "popularity": lambda some: np.broadcast_to(degrees.astype(np.float32), (len(some), len(degrees))),
    }
    if previous:
        found["previous_version"] = run.plan.previous
        rankings["previous"] = previous.ranking(indices_in(own.ids, previous.ids))
    candidates = np.random.default_rng(run.config.seed).choice(examples[:, -1], _MATCHED)
    return found | {name: _measure(ranking, examples, candidates, competing, k) for name, ranking in rankings.items()}


def _measure(ranking: Ranking, examples: Array, candidates: Array, competing: Array, k: int) -> dict[str, float]:
    sums, step, num_items = np.zeros(4), max(1, _SCORES_AT_ONCE // len(competing)), int(competing.sum())
    for start in range(0, len(examples), step):
        some = examples[start : start + step]
        scores = ranking(some[:, :-1])
        own = scores[np.arange(len(some)), some[:, -1], None]
        rivals = scores if competing.all() else scores[:, competing]
        rank, served = count_wins(rivals, own) - 0.5, own[:, 0] > -np.inf  # less the tie with itself
        hits = served & (rank < k)
        auc, matched = 1 - rank / max(num_items - 1, 1), 1 - count_wins(scores[:, candidates], own) / len(candidates)
        sums += np.sum([hits, hits / (1 + rank), np.where(served, auc, 0.5), np.where(served, matched, 0.5)], 1)
    return dict(zip(("recall", "mrr", "auc", "matched_auc"), (sums / len(examples)).round(4).tolist(), strict=True))


class _ItemKnn:
    """Scores an item by its cosine with the last click, as sets of training sessions. So the last click comes first."""

    def __init__(self, dataset: Dataset, queries: Array, num_items: int) -> None:
        self._dataset, self._queries, self._num_items = dataset, queries, num_items
        self._roots = np.sqrt(np.maximum(sum(each.sum(0) for each in self._incidences()), 1))
        self._first, self._together = 0, sparse.csr_array((0, num_items))

    def __call__(self, clicks: Array) -> Array:
        places = np.searchsorted(self._queries, clicks[:, -1])
        if places[-1] >= self._first + self._together.shape[0]:
            self._first = places[0]
            items = self._queries[self._first : max(places[-1] + 1, self._first + _KNN_QUERIES)]
            self._together = sparse.csr_array(sum(each[:, items].T @ each for each in self._incidences()))
        scores: Array = self._together[places - self._first].toarray() / self._roots
        return scores

    def _incidences(self) -> Iterator[sparse.csr_array]:
        for table in self._dataset.sessions():
            clicks = Clicks.of(table["items"])
            clicks = clicks.only(clicks.offsets[clicks.sessions + 1] - np.arange(len(clicks.items)) <= _KNN_CLICKS)
            entries = np.ones(len(clicks.items), np.float32), (clicks.sessions, clicks.items)
            yield sparse.csr_array(entries, (clicks.num_sessions, self._num_items)).sign()
