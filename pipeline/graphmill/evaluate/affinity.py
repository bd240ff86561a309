"""Whether what each user took today goes together, by the data of the live version.

It needs no model, so a fall is the fault of the day. It uses whole scores and new users too, and so it can tell on a
day with too few users to judge a list by.
"""

from typing import Any

import numpy as np
from scipy import sparse

from graphmill.config.edges import Direction, directions
from graphmill.dataset.view import Dataset
from graphmill.evaluate.bursts import degrees_in, in_burst
from graphmill.evaluate.cases import CaseFinder
from graphmill.evaluate.live import live_version
from graphmill.evaluate.quality import nearest_items
from graphmill.ranking.measures import margin
from graphmill.runtime.arrays import Array, pair_keys, split_keys
from graphmill.runtime.sparse import from_keys, keep_largest, rows_of, with_data
from graphmill.store.run import Run

_PAST_EDGES = 5_000_000
_ITEMS_OF_ONE = 30  # user, as cases and as what those are compared with
_RIVALS = 20  # for each case
_ROUNDING = 1e-4
_TAKEN_BEFORE = 100  # the score of such an item, above any sum of cosines


def measure_days(run: Run, model: str) -> dict[str, Any]:
    """For each relation that the model is judged on."""
    holdout, settings, live, found = run.config.holdout, run.config.models[model], live_version(run, model), {}
    for name in holdout.judged_on(settings):
        way = directions(name, run.config.edges[name])[0]
        if live and live.dataset.graph.shards_of(way):
            age = (run.plan.date - live.date).days
            found[name] = {"version": live.version, "age": age, **_measure(Dataset.of(run.final), live.dataset, way)}
    return found


def _measure(dataset: Dataset, earlier: Dataset, way: Direction) -> dict[str, Any]:
    """The lift: how often a new row's item scores higher for its user than another row's item does, less one half."""
    finder, random = CaseFinder(dataset, way), np.random.default_rng(dataset.seed)
    users, _, new = finder.cases(finder.new_since(earlier, repeats=True), way.src_type)
    is_known = degrees_in(earlier, dataset, way.dst_type, new.indices) > 0
    cases = _sample(with_data(new, is_known & ~in_burst(dataset, earlier, way.dst_type, new.indices)), random)
    if not cases.nnz:
        return {"users": 0, "cases": 0}

    # An item scores by its cosines with the user's other items, and highest if the user has taken it before.
    pairs = finder.learnt(users)
    keys = pair_keys(np.searchsorted(users, split_keys(pairs)[0]), split_keys(pairs)[1])
    context = _sample(from_keys(keys, new.shape), random).maximum(cases)
    cosines = nearest_items(_past_edges(dataset, earlier, way), context.sum(0) > 0)
    taken = from_keys(keys[finder.are_in(earlier, pairs, trained_on=False)], new.shape)
    scores = context @ cosines + _TAKEN_BEFORE * taken

    # A case's own item does nothing for its own score, so it must do nothing for its rivals' either.
    rows, items = rows_of(cases).repeat(_RIVALS), cases.indices.repeat(_RIVALS)
    rivals = random.choice(cases.indices, len(rows))
    leads = _at(scores, rows, items) - _at(scores, rows, rivals) + _at(cosines, items, rivals)
    wins, decided = np.bincount(rows, leads > _ROUNDING), np.bincount(rows, abs(leads) > _ROUNDING)
    lifts = wins[decided > 0] / decided[decided > 0] - 0.5
    found = {"users": len(lifts), "cases": cases.nnz}
    return (
        found | {"value": round(float(lifts.mean()), 4), "margin": round(margin(lifts), 4)} if len(lifts) > 1 else found
    )


def _at(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    matrix.sum_duplicates()  # which sorts each row, so that SciPy can search it
    values: Array = matrix[rows, columns]
    return values


def _sample(items: sparse.csr_array, random: np.random.Generator) -> sparse.csr_array:
    """Some of each row's entries that are not 0."""
    return keep_largest(with_data(items, items.data * (1 + random.random(items.nnz))), _ITEMS_OF_ONE).sign()


def _past_edges(dataset: Dataset, earlier: Dataset, way: Direction) -> sparse.csr_array:
    """Those of some of the earlier dataset's users, to the items in today's numbers."""
    finder, count = CaseFinder(earlier, way), earlier.counts[way.src_type]
    num_edges = sum(shard.neighbors.rows for shard in earlier.graph.shards_of(way))
    users, items = split_keys(finder.learnt(finder.some_users(1 + count * _PAST_EDGES // max(num_edges, 1))))
    distinct, places = np.unique(items, return_inverse=True)
    items = dataset.indices(way.dst_type, earlier.ids(way.dst_type, distinct))[places]
    return from_keys(pair_keys(users, items)[items >= 0], (count, dataset.counts[way.dst_type]))
