"""Whether the items that a user took today go with each other, and with the user's past.

The judge is item-kNN on the data of the live version. That is the same for every model, so a fall is the
fault of the day. Every row counts, and not only the top of a list, so a few dozen users are enough.
"""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.edges import Direction, directions
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import degrees_in, find_bursts
from graphmill.evaluate.cases import CaseFinder
from graphmill.evaluate.live import Live
from graphmill.evaluate.quality import nearest_items
from graphmill.ranking.measures import margin
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import from_keys, keep_largest, rows_of, with_data
from graphmill.store.run import Run

_ITEMS_OF_ONE = 30  # user, as cases and as what those are compared with
_RIVALS = 20  # for each case
_ROUNDING = 1e-4
_TAKEN_BEFORE = 100  # the score of such an item, above any sum of cosines


def measure_days(run: Run, model: str, live: Live | None) -> dict[str, Any]:
    """For each relation that the model is judged on, and each daily one that it learns from."""
    holdout, settings, found = run.config.holdout, run.config.models[model], {}
    daily = [name for name, relation in holdout.learnt_by(settings).items() if relation.is_daily]
    for name in sorted({*holdout.judged_on(settings), *daily}):
        way = directions(name, run.config.edges[name])[0]
        if live and live.dataset.graph.shards_of(way):
            age = (run.plan.date - live.date).days
            found[name] = {"version": live.version, "age": age, **_measure(Dataset.of(run.final), live.dataset, way)}
    return found


def _measure(dataset: Dataset, earlier: Dataset, way: Direction) -> dict[str, Any]:
    finder, random = CaseFinder(dataset, way), np.random.default_rng(dataset.seed)
    users, _, new = finder.cases(finder.new_since(earlier, repeats=True), way.src_type)
    is_known = degrees_in(earlier, dataset, way.dst_type, new.indices) > 0
    is_usual = find_bursts(dataset, earlier, way.dst_type, new.indices).is_usual
    cases = _sample(with_data(new, is_known & is_usual), random)
    if not cases.nnz:
        return {key: {"users": 0, "cases": 0} for key in ("with_past", "within_day")}

    before = earlier.indices(way.src_type, dataset.ids(way.src_type, users))
    past = _past_edges(dataset, earlier, way, before[before >= 0])
    taken = past[before]  # the last row, for a new user, is empty
    history = _sample(taken, random)
    cosines = nearest_items(past, history.sum(0) + cases.sum(0) > 0)

    # Each case meets some rivals, which are the items of other cases.
    rows, items = rows_of(cases).repeat(_RIVALS), cases.indices.repeat(_RIVALS)
    rivals = random.choice(cases.indices, len(rows))
    by_past, by_day = history @ cosines + _TAKEN_BEFORE * taken, cases @ cosines
    leads = {
        "with_past": _at(by_past, rows, items) - _at(by_past, rows, rivals),
        # A case's own item does nothing for its own score, so it must do nothing for its rivals' either.
        "within_day": _at(by_day, rows, items) - _at(by_day, rows, rivals) + _at(cosines, items, rivals),
    }
    return {key: {"cases": cases.nnz, **_lift(rows, each)} for key, each in leads.items()}


def _lift(users: Array, leads: Array) -> dict[str, Any]:
    """How often a case scores higher for its user than a rival does, less one half. Ties are not counted."""
    # With sparse scores a user has many narrow losses or one great win, so the ratio is that of the users' sums.
    signs, counts = np.sign(leads) * (abs(leads) > _ROUNDING), np.bincount(users).clip(1)
    net_wins, decided = np.bincount(users, signs) / counts, np.bincount(users, abs(signs)) / counts
    net_wins, decided = net_wins[decided > 0], decided[decided > 0]
    if len(decided) < 2:
        return {"users": len(decided)}
    lift = float(net_wins.sum() / decided.sum() / 2)
    errors = (net_wins / 2 - lift * decided) / decided.mean()
    return {"users": len(decided), "value": round(lift, 4), "margin": round(margin(errors), 4)}


def _at(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    matrix.sum_duplicates()  # which sorts each row, so that SciPy can search it
    values: Array = matrix[rows, columns]
    return values


def _sample(items: sparse.csr_array, random: np.random.Generator) -> sparse.csr_array:
    """Some of each row's entries that are not 0."""
    return keep_largest(with_data(items, items.data * (1 + random.random(items.nnz))), _ITEMS_OF_ONE).sign()


def _past_edges(dataset: Dataset, earlier: Dataset, way: Direction, needed: Array) -> sparse.csr_array:
    """Those of the `needed` users of the earlier dataset and of a sample, to the items in today's numbers."""
    finder, count = CaseFinder(earlier, way), earlier.counts[way.src_type]
    users, items = split_keys(finder.learnt(np.union1d(needed, finder.some_users(count))))
    distinct, places = np.unique(items, return_inverse=True)
    items = dataset.indices(way.dst_type, earlier.ids(way.dst_type, distinct))[places]
    return from_keys(pair_keys(users, items)[items >= 0], (count + 1, dataset.counts[way.dst_type]))
