"""A session model on every test example, beside popularity, item-kNN and the previous version."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphmill.config.sessions import SESSIONS
from graphmill.dataset.clicks import Clicks
from graphmill.evaluate.holdout import learnt_from_previous, previous_graph, previous_model, previous_version
from graphmill.evaluate.ranking import count_wins
from graphmill.ranking.next_items import Recommender
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import chunks_of, read_degrees, read_ids
from graphmill.store.manifest import VersionManifest
from graphmill.store.outputs import SessionSplit, StoredGraph
from graphmill.store.parts import indices_in, read_table
from graphmill.store.run import Run
from graphmill.store.stage import Stage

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
    manifest = previous_version(run, model)
    previous, graph = _previous_recommender(run, manifest, model), previous_graph(run, manifest)
    sessions = pa.concat_tables(_sessions(run.graph, test=True))
    seen = _trained_on(run.graph, sessions, graph, items.name) if graph else np.full(len(sessions), bool(manifest))
    seen &= sessions["use"].to_numpy() != SessionSplit.test_file
    found: dict[str, Any] = {
        "relation": SESSIONS,
        "k": k,
        "published_model_saw_held_out": run.refits and not run.config.sessions.test_path,
    }
    fair = Clicks.of(sessions.filter(~seen)["items"])
    num_fair = len(fair.examples(1, run.config.sessions.every_prefix))
    if seen.any() and num_fair < run.config.evaluate.min_cases and not learnt_from_previous(run, model):
        # Too few are new to both. This model has seen none of the others, so it is measured alone.
        found["too_few_to_compare"], previous, fair = num_fair, None, Clicks.of(sessions["items"])
    else:
        found["left_out_as_trained_on"] = int(seen.sum())
    # Each model sees as many clicks as it would when it serves.
    longest = int(np.diff(fair.offsets).max(initial=1))
    width = min(max(own.max_clicks, (previous or own).max_clicks), longest)
    examples = fair.examples(width, run.config.sessions.every_prefix)
    found["cases"] = len(examples)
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


def _previous_recommender(run: Run, manifest: VersionManifest | None, model: str) -> Recommender | None:
    before = previous_model(run, manifest, model)
    return Recommender(before, before.item_type) if before and before.item_type else None


def _sessions(graph: Stage[StoredGraph], test: bool) -> Iterator[pa.Table]:
    chosen = (pc.field("use") != int(SessionSplit.train)) == test
    return (read_table(graph.folder, part).filter(chosen) for part in graph.output.sessions)


def _trained_on(graph: Stage[StoredGraph], tests: pa.Table, earlier: Stage[StoredGraph], item_type: str) -> Array:
    """Which `tests` the earlier graph trained on: those with its IDs and first items, or that ended in its time."""

    def names(stage: Stage[StoredGraph], sessions: pa.Table) -> pa.Array:
        firsts = pc.list_element(sessions["items"], 0).to_numpy()
        items = read_ids(stage.folder, stage.output.type_named(item_type), firsts).cast(pa.string())
        return pc.binary_join_element_wise(sessions["id"].combine_chunks().cast(pa.string()), items, "\n")

    def times(sessions: pa.Table) -> Array:  # the first release stored none
        timed = "ending" in sessions.column_names
        return pc.struct_field(sessions["ending"], "time").to_numpy() if timed else np.zeros(len(sessions), np.int64)

    own, own_times, seen = names(graph, tests), times(tests), np.zeros(len(tests), bool)
    for sessions in _sessions(earlier, test=False) if item_type in earlier.output.stats["nodes"] else ():
        seen |= (indices_in(own, names(earlier, sessions)) >= 0) | (
            (own_times > 0) & (own_times <= times(sessions).max(initial=0))
        )
    return seen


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
    ranking = recommender.ranking(places)
    return lambda examples: ranking(examples[:, :-1])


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
        for table in _sessions(self._run.graph, test=False):
            clicks = Clicks.of(table["items"])
            clicks = clicks.only(clicks.offsets[clicks.sessions + 1] - np.arange(len(clicks.items)) <= _KNN_CLICKS)
            entries = np.ones(len(clicks.items), np.float32), (clicks.sessions, clicks.items)
            yield sparse.csr_array(entries, (clicks.num_sessions, self._num_items)).sign()
