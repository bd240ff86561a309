"""What the users take who share a feature, such as a country. They are each other's peers.

A user's chance to take an item is their peers' count of it, smoothed with everybody's popularity. Each column has its
own amount of smoothing, which is chosen on the latest period. A column that predicts nothing there is left out.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphmill.dataset.features import Column, tf_idf
from graphmill.dataset.interactions import Evidence
from graphmill.dataset.log import Log
from graphmill.dataset.worth import by_worth, mean_worth
from graphmill.errors import require_extra
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, rows_of, scaled

MAX_TOKENS = 8  # of a user in one column
MAX_ITEMS = 300  # of a token
_CLUSTERS = 16  # of a dense column
_HALF_LIVES = (0.05, 0.2, np.inf)
_SMOOTHINGS = 3.0 ** np.arange(1, 11)  # as so many votes
_MAX_TESTED, _MIN_USERS = 50_000, 10
_SURE = 3  # standard errors


class Peers(NamedTuple):
    tokens: list[sparse.csr_array]  # for each column, users by tokens. A row adds up to 1, or is empty
    settings: Array  # the half-life of a vote, and then each column's smoothing, or 0 to leave it out

    @classmethod
    def of(cls, columns: Sequence[Column], log: Log, seed: int, settings: Array | None = None) -> "Peers":
        """The settings are chosen on the log unless they are given."""
        tokens = [_tokens(column, seed) for column in columns]
        return cls(tokens, _choose_settings(tokens, log, seed) if settings is None else settings)

    def arrays(self, log: Log) -> dict[str, Any]:
        """A user's chances are in proportion to `user_tokens @ peer_items + peer_popularity`."""
        half_life, *smoothings = self.settings.tolist()
        used = [(tokens, smoothing) for tokens, smoothing in zip(self.tokens, smoothings, strict=True) if smoothing]
        if not used:
            return {}
        # One more token, which every user has, counts the popularity.
        tokens = sparse.hstack([*(each for each, _ in used), np.ones((log.shape[0], 1))], "csr", np.float32)
        means = mean_worth(log) if log.has_worth else np.empty(0)
        counts = log.total(partial(_count_by_token, half_life), tokens=tokens, means=means)
        smoothings = np.concatenate([np.full(each.shape[1], smoothing) for each, smoothing in used])
        popularity = counts[[-1]].toarray()[0]
        return {
            "user_tokens": tokens[:, :-1],
            "peer_items": scaled(keep_largest(counts[:-1], MAX_ITEMS), rows=1 / smoothings),
            "peer_popularity": popularity / popularity.sum(),
        }


def _count_by_token(half_life: float, shard: Evidence, tokens: sparse.csr_array, means: Array) -> sparse.csr_array:
    has_worth = shard.worth is not None
    votes = by_worth(shard, shard.matrix(False, half_life), means) if has_worth else shard.matrix(True, half_life)
    return tokens[shard.first_user : shard.first_user + votes.shape[0]].T.tocsr() @ votes


def _tokens(column: Column, seed: int) -> sparse.csr_array:
    matrix = _clusters(column.matrix, seed) if column.is_dense else abs(tf_idf(column))
    matrix = keep_largest(matrix[:, np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1], MAX_TOKENS)
    return scaled(matrix, rows=power(matrix.sum(1), -1))


def _clusters(matrix: sparse.csr_array, seed: int) -> sparse.csr_array:
    """Numbers become categories, as ages become age groups."""
    require_extra("train", "sklearn")
    from sklearn.cluster import MiniBatchKMeans

    present = np.flatnonzero(np.diff(matrix.indptr))
    model = MiniBatchKMeans(min(_CLUSTERS, len(present)), random_state=seed % 2**32)
    clusters = model.fit_predict(matrix[present].toarray())
    return sparse.csr_array((np.ones(len(present)), (present, clusters)), (matrix.shape[0], _CLUSTERS))


def _choose_settings(columns: list[sparse.csr_array], log: Log, seed: int) -> Array:
    """By the likelihood of the latest period. Each user counts as new there: their own earlier votes are left out."""
    past, latest = log.past.sample, log.sample.only(log.sample.is_latest).evidence.matrix(damped=False)
    chances = latest.data * min(1, _MAX_TESTED / max(latest.sum(), 1))
    is_tested = np.random.default_rng(seed).random(latest.nnz) < chances
    users, items = rows_of(latest)[is_tested], latest.indices[is_tested]
    if len(np.unique(users)) < _MIN_USERS or not len(past.users):
        return np.zeros(1 + len(columns))

    def popularity(votes: sparse.csr_array) -> Array:
        """Of each tested item. Every item has a tenth of a vote more, so that none is impossible."""
        counts = (votes.sum(0)[items] - votes[users, items]).clip(0) + 0.1
        shares: Array = counts / ((votes.sum() - votes.sum(1)[users]).clip(0) + 0.1 * votes.shape[1])
        return shares

    half_life = max(_HALF_LIVES, key=lambda each: np.log(popularity(past.evidence.matrix(half_life=each))).sum())
    votes = past.evidence.matrix(half_life=half_life)
    shares, smoothings = popularity(votes), []
    for tokens in (each[log.sample_users] for each in columns):
        counts, own, as_own_peer = tokens.T.tocsr() @ votes, tokens[users], tokens[users].power(2).sum(1)
        by_token = own.data * counts[own.indices, items[rows_of(own)]] if own.nnz else own.data
        of_item = (np.bincount(rows_of(own), by_token, len(users)) - as_own_peer * votes[users, items]).clip(0)
        of_all = (own @ counts.sum(1) - as_own_peer * votes.sum(1)[users]).clip(0)
        # Each user's gain in log-likelihood over plain popularity, for each amount of smoothing.
        gains = {each: np.bincount(users, np.log((of_item / shares + each) / (of_all + each))) for each in _SMOOTHINGS}
        best, gain = max(gains.items(), key=lambda pair: pair[1].sum())
        smoothings.append(best if gain.sum() > _SURE * np.linalg.norm(gain) else 0)
    return np.array([half_life, *smoothings])
