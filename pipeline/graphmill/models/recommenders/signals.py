"""The members that `blend` brings, and the features that it ranks their candidates by."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import RECENT, Histories, Interactions, decay
from graphmill.ranking import similarity
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, rows_of, scaled, with_data, without

MAX_EASE_ITEMS = 4000  # the most popular ones
MAX_NEIGHBORS = 200
_PRODUCTS = 3e9  # bounds the neighbours: what one member may cost for all users
_LOW_RANK, _LOW_RANK_PRODUCTS = 256, 1e12
_HALF_LIVES = (0.01, 0.04, 0.15, None)
# Views of a user's history: an item counts half with so many newer ones, and at most so many items count.
_VIEWS = {"whole": (None, 500), "recent": (8, 100), "last": (1, 40)}

# Each member's matrix, and which of a user's items it is applied to.
MEMBERS = {
    "item_knn": ("similar", "whole"),
    "item_knn on recent items": ("similar", "recent"),
    "trending item_knn": ("trending", "whole"),
    "transitions": ("transitions", "last"),
    "ease": ("ease", "whole"),
    "ease on recent items": ("ease", "recent"),
    "trending ease": ("ease_trending", "whole"),
    "low rank": ("factors", "whole"),
}
POPULAR, OWN = "popular", "own history"


def fit_signals(log: Interactions, seed: int, timed: bool) -> dict[str, Any]:
    """The arrays that `Signals` reads."""
    pairs = log.histories
    matrix, num_items = pairs.matrix(damped=False), log.shape[1]
    degrees, unit = matrix.sum(0), similarity.normalized(matrix)
    k = int(np.clip(_PRODUCTS / max(matrix.nnz, 1) / 2, 50, MAX_NEIGHBORS))
    popularity = np.column_stack([log.popularity(half_life) for half_life in _HALF_LIVES])
    busiest = np.argsort(-popularity[:, -2], kind="stable")[: np.count_nonzero(degrees)]
    head, wide = (
        np.sort(busiest[:MAX_EASE_ITEMS]),
        np.sort(busiest[: int(_LOW_RANK_PRODUCTS / _LOW_RANK / max(log.shape[0], 1))]),
    )
    products = similarity.gram(known := matrix[:, head], known)
    penalty = similarity.ease_penalty(products, 30)
    vectors = similarity.singular_vectors(unit[:, wide], min(_LOW_RANK, 1 + len(wide) // 50), seed)
    left, right = scaled(unit, columns=power(degrees, -0.3)), scaled(unit, columns=power(degrees, 0.3))
    arrays = {
        "similar": similarity.strongest(left, right, k),
        "ease": similarity.ease(products, penalty),
        "ease_items": head,
        "factors": vectors * power(degrees[wide], -0.3)[:, None],
        "factors_out": vectors * power(degrees[wide], 0.3)[:, None],
        "factors_items": wide,
    }
    if timed:
        lately = pairs.matrix(False, RECENT)
        trending = with_data(right, np.where(lately.data > 0.01, right.data * lately.data, 0))
        arrays["trending"] = similarity.strongest(left, trending, k)
        arrays["ease_trending"] = similarity.ease(products, 2 * penalty, similarity.gram(known, lately[:, head]))
        arrays["transitions"] = similarity.transitions(log, k)
    shares = popularity / np.maximum(popularity.sum(0) / max(len(busiest), 1), 1e-30)
    again = np.bincount(matrix.indices, pairs.weights.data > 1, num_items) / (degrees + 3)
    first = np.zeros(num_items, np.float32)
    np.maximum.at(first, log.items, log.ages)
    arrays["items"] = np.column_stack([np.log(shares + 0.02), again, np.log(first + 0.02)]).astype(np.float32)
    arrays["popularity"] = popularity[:, 1]
    return arrays


class Candidates(NamedTuple):
    """Pairs of a user and an item, by user. The first columns of `features` are the members' scores."""

    users: Array
    items: Array
    is_own: Array
    features: Array


class _Scores(NamedTuple):
    """One member's, for some users. Dense ones are for `items` only."""

    values: Any
    items: Array | None = None


class Signals:
    """Only which pairs are candidates depends on the items that are allowed. A pair's features do not."""

    def __init__(self, arrays: Mapping[str, Any], others: list[str]) -> None:
        """`others` names the config's models whose scores are passed to `candidates`."""
        self._arrays = arrays
        self._members = {name: each for name, each in MEMBERS.items() if each[0] in arrays}
        self.names = [*self._members, *others, POPULAR, OWN]
        self._by_popularity = np.argsort(-arrays["popularity"], kind="stable")

    def candidates(self, histories: Histories, others: list[Array], allowed: Array, depth: int) -> Candidates:
        """Each member's best `depth` new items among the `allowed` ones, and each user's own."""
        own, width = histories.weights, len(allowed)
        owners = rows_of(own)
        members = [*self._scores(histories), *(_Scores(each, np.arange(width)) for each in others)]
        depths = [depth] * len(self._members) + [3 * depth] * len(others)
        new = [_without_own(each, owners, own.indices, width) for each in members]
        popular = self._by_popularity[allowed[self._by_popularity]][:depth]
        habits = keep_largest(with_data(own, (histories.lately + own.data / 20) * allowed[own.indices]), 3 * depth)
        found = [_best(each, allowed, count) for each, count in zip(new, depths, strict=True)]
        found += [(np.arange(own.shape[0])[:, None] << 32 | popular).ravel(), rows_of(habits) << 32 | habits.indices]
        keys = np.sort(np.concatenate(found))
        keys = keys[np.diff(keys, prepend=-1) != 0]
        users, items = keys >> 32, keys & (2**32 - 1)

        indptr = np.searchsorted(users, np.arange(own.shape[0] + 1)).astype(np.int32)
        cells = sparse.csr_array((np.ones(len(keys), np.float32), items.astype(np.int32), indptr), own.shape)
        count = len(self._members)
        values = [_values_at(each, cells, keys) for each in members]
        columns = [_relative(each, scores.values, users) for each, scores in zip(values[:count], new, strict=False)]
        companions = [np.sqrt(each.clip(0)) for each in columns]
        for each, scores in zip(values[count:], others, strict=True):
            # Another model's scores have no natural zero or unit.
            scale = power(3 * scores[:, :: 1 + width // 4096].std(1), -1)[users]
            columns.append((each - scores.mean(1)[users]) * scale)
            companions.append((each - scores.max(1)[users]) * scale)

        def per_pair(data: Array) -> Array:
            values = np.zeros(len(keys), np.float32)
            values[places[is_candidate]] = data[is_candidate]
            return values

        places = np.searchsorted(keys, own_keys := owners << 32 | own.indices)
        is_candidate = np.append(keys, -1)[places] == own_keys
        weights, about_items = per_pair(own.data), self._arrays["items"][items]
        sizes, idle = np.diff(own.indptr), np.ones(own.shape[0], np.float32)
        np.minimum.at(idle, owners, histories.ages)
        features = [
            *columns,
            about_items[:, 1],
            np.log1p(weights),
            *companions,
            *np.delete(about_items, 1, 1).T,
            np.log1p(per_pair(histories.lately)),
            per_pair(np.log(histories.ages + 0.01)),
            per_pair(1 / (1 + histories.ranks)),
            per_pair(np.log1p(histories.ranks)),
            np.log1p(sizes)[users],
            np.log((own.sum(1) + 1) / (sizes + 1))[users],
            np.log(idle + 0.01)[users],
        ]
        return Candidates(users, items, weights > 0, np.array(features, np.float32).T)

    def _scores(self, histories: Histories) -> Iterator[_Scores]:
        arrays = self._arrays
        newest = 1 - histories.ages / 1000  # which wins a tie
        views = {
            name: keep_largest(with_data(histories.weights, newest * decay(histories.ranks, last)), most)
            for name, (last, most) in _VIEWS.items()
        }
        for name, view in self._members.values():
            if sparse.issparse(matrix := arrays[name]):
                yield _Scores(views[view] @ matrix)
            else:
                items = arrays[f"{name.partition('_')[0]}_items"]
                scores = views[view][:, items] @ matrix
                yield _Scores(scores @ arrays["factors_out"].T if name == "factors" else scores, items)


def _places(items: Array, among: Array, width: int) -> Array:
    places = np.full(width, -1, np.int32)
    places[among] = np.arange(len(among))
    found: Array = places[items]
    return found


def _without_own(scores: _Scores, users: Array, items: Array, width: int) -> _Scores:
    if scores.items is None:
        return _Scores(without(scores.values, users, items))
    values, places = scores.values.copy(), _places(items, scores.items, width)
    values[users[places >= 0], places[places >= 0]] = 0
    return _Scores(values, scores.items)


def _best(scores: _Scores, allowed: Array, depth: int) -> Array:
    """The keys of each user's best allowed items."""
    if scores.items is None:
        kept = keep_largest(scaled(scores.values, columns=allowed), depth)
        return np.asarray(rows_of(kept) << 32 | kept.indices)
    values, items = scores.values, scores.items
    if not (wanted := allowed[items]).all():
        values, items = values.compress(wanted, 1), items[wanted]
    top = np.argpartition(values, -depth, axis=1)[:, -depth:] if len(items) > depth else np.indices(values.shape)[1]
    keys: Array = (np.arange(len(values))[:, None] << 32 | items[top])[np.take_along_axis(values, top, 1) != 0]
    return keys


def _values_at(scores: _Scores, cells: sparse.csr_array, keys: Array) -> Array:
    values = np.zeros(len(keys), np.float32)
    if scores.items is None:
        shared = scores.values.multiply(cells)
        values[np.searchsorted(keys, rows_of(shared) << 32 | shared.indices)] = shared.data
    else:
        places = _places(cells.indices, scores.items, cells.shape[1])
        values[places >= 0] = scores.values[keys[places >= 0] >> 32, places[places >= 0]]
    return values


def _relative(values: Array, scores: Any, users: Array) -> Array:
    """In units of the user's top scores, which the sum of the fourth powers stands for."""
    squares = np.square(scores.data if sparse.issparse(scores) else scores)
    totals = with_data(scores, np.square(squares)).sum(1) if sparse.issparse(scores) else np.vecdot(squares, squares)
    relative: Array = np.clip(values * power(totals / 20, -0.25)[users], -3, 10)
    return relative
