"""Learning how to rank the signals' candidates, on the validation split."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from graphmill.models.recommenders.details import MIN_USERS_FOR_DETAILS, learnable
from graphmill.models.recommenders.members import MemberScores, block_size
from graphmill.models.recommenders.pruning import unused_signals
from graphmill.models.recommenders.ranker import FEW_HIDDEN, FOLDS, HIDDEN, Ranker, Sample, fit_folds
from graphmill.models.recommenders.scorers import in_threads
from graphmill.models.recommenders.signals import Candidates, Signals
from graphmill.models.recommenders.signals.base import SCORE, Column, decode_names, encode_names
from graphmill.models.recommenders.signals.items import Popular
from graphmill.models.recommenders.signals.own_history import OwnHistory
from graphmill.models.recommenders.signals.target import UNTRAINED_WEIGHT_OF_WORTH, WORTH, TargetPopular
from graphmill.models.recommenders.validation import MIN_USERS, K, Validation
from graphmill.ranking.similarity import MAX_THREADS
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import keys_of
from graphmill.runtime.usage import one_blas_thread, usable_cores

DEPTH = 40
_MIN_LABELS = 30  # of each value, to learn a ranker from
_UNTRAINED_BIAS = -5.0
_NEVER = -30.0  # the bias for own items, where nobody takes one again
_MIN_LOGIT = -80  # keeps a chance above 0, which in a sparse array means no score
_SAMPLED_PAIRS = 100_000  # for the members' weights
_LEARNT, _MEAN = "the learnt ranker", "the mean of the members"
_NEW, _OWN = "new items", "repeats"


class Rankers(NamedTuple):
    """One for new items and one for the user's own, since taking an item again has other causes."""

    columns: list[Column]  # the features that both read
    new: Ranker
    own: Ranker

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Rankers":
        def ranker(kind: str) -> Ranker:
            return Ranker(*(arrays[f"ranker_{kind}_{name}"] for name in Ranker._fields))

        columns = [(signal, feature) for signal, feature in decode_names(arrays["ranker_columns"])]
        return cls(columns, ranker("new"), ranker("own"))

    @classmethod
    def untrained(cls, columns: list[Column], weights: Mapping[str, float], bias: float = _UNTRAINED_BIAS) -> "Rankers":
        """Both add up the members' scores, with these weights by name."""
        by_column = [weights.get(signal, 0) if feature == SCORE else 0 for signal, feature in columns]
        if WORTH in columns:  # most members know nothing of the target
            by_column[columns.index(WORTH)] = UNTRAINED_WEIGHT_OF_WORTH
        ranker = Ranker.of(np.array(by_column), bias)
        return cls(columns, ranker, ranker)

    def arrays(self) -> dict[str, Array]:
        arrays = {"ranker_columns": encode_names(self.columns)}
        for kind, ranker in (("new", self.new), ("own", self.own)):
            arrays |= {f"ranker_{kind}_{name}": array for name, array in ranker._asdict().items()}
        return arrays

    def chances(self, candidates: Candidates) -> Array:
        features = candidates.select(self.columns)
        logits = self.new.logits(features)
        logits[candidates.is_own] = self.own.logits(features[candidates.is_own])
        return _as_chances(logits)


def _as_chances(logits: Array) -> Array:
    chances: Array = special.expit(logits.clip(_MIN_LOGIT))
    return chances


class Examples(NamedTuple):
    """The candidates of some users at the start of a period, and what those users took in it."""

    candidates: Candidates
    truth: sparse.csr_array

    @classmethod
    def of(cls, signals: Signals, validation: Validation) -> "Examples":
        """For a blend that has none of the config's other models as members."""
        return cls(_candidates(signals, validation, lambda _: []), validation.truth)

    def followed_by(self, others: "Examples") -> "Examples":
        """With the columns that these have. The others' users are numbered after these."""
        columns, theirs = self.candidates.columns, others.candidates
        renumbered = theirs._replace(
            users=self.truth.shape[0] + theirs.users, features=theirs.select(columns), columns=columns
        )
        truth = sparse.vstack([self.truth, others.truth], "csr")
        return Examples(Candidates.joined([self.candidates, renumbered]), truth)


def learn_rankers(
    signals: Signals,
    validation: Validation,
    others: MemberScores,
    seed: int,
    earlier: Examples | None = None,
    prunes: bool = False,
) -> tuple[Rankers, dict[str, Any]]:
    """The rankers, and each member's NDCG and weight. A member that beats the blend on unseen users is used alone.

    Wherever the learnt ranker is not used, the findings have a `reason`, in sentences for the log and the report.
    `others` gives a range of the validation's users their scores from the config's other models.
    The rankers also learn from the `earlier` examples, but are tested only on the validation's users.
    If it `prunes`, the findings name the signals that are `left_out`, and the rankers have small networks.
    """
    num_users = len(validation.users)

    @lru_cache(1)
    def without(*left_out: str) -> Candidates:
        return learnable(_candidates(signals.without(left_out), validation, others), num_users)

    candidates = without()
    if num_users < MIN_USERS:
        reason = f"Learning a ranker takes {MIN_USERS} lists to test on, and the latest period gives {num_users}."
        return _mean_of_members(candidates), {"users": num_users, "ranked_by": _MEAN, "reason": reason}

    def ndcg(ranked: Candidates, chances: Array) -> float:
        indptr = np.searchsorted(ranked.users, np.arange(num_users + 1))
        scores = sparse.csr_array((chances, ranked.items, indptr), validation.truth.shape)
        return validation.ndcg(lambda users: scores[users])

    left_out = []
    if prunes and num_users >= MIN_USERS_FOR_DETAILS and (samples := _samples(candidates, validation, seed)):
        left_out = unused_signals(candidates, samples, signals.costs, ndcg, lambda names: without(*names))
        candidates = without(*left_out) if left_out else candidates

    untrained = {_MEAN: _mean_of_members(candidates)} | {name: _alone(name, candidates) for name in candidates.members}
    latest = Examples(candidates, validation.truth)
    examples, units = latest.followed_by(earlier) if earlier else latest, FEW_HIDDEN if prunes else HIDDEN
    learnt, unseen_chances, unlearnt = _cross_validate(*examples, seed, units)
    unseen_chances = unseen_chances[: len(candidates.users)]
    ndcgs = {_LEARNT: round(ndcg(candidates, unseen_chances), 4)}
    with one_blas_thread(), ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        measured = list(pool.map(lambda each: ndcg(candidates, each.chances(candidates)), untrained.values()))
    ndcgs |= {name: round(each, 4) for name, each in zip(untrained, measured, strict=True)}
    best = max(ndcgs, key=lambda name: ndcgs[name])
    rankers = learnt if best == _LEARNT else untrained[best]
    members = {
        name: {"ndcg": ndcgs[name], "weight": round(weight, 3)}
        for name, weight in _member_weights(rankers, candidates, validation.repeats).items()
        if name != OwnHistory.name or validation.repeats
    }
    found = {"users": num_users, "ranked_by": best, "ndcg": ndcgs[best], "members": members}
    found |= {"left_out": left_out} if left_out else {}
    # Where nobody takes an item again, there is nothing to learn about repeats.
    has_repeats = validation.repeats and validation.truth.multiply(validation.histories.weights).nnz > 0
    return rankers, found | _explain(best, ndcgs, unlearnt, has_repeats)


def _explain(best: str, ndcgs: Mapping[str, float], unlearnt: list[str], repeats: bool) -> dict[str, str]:
    """The findings that say why the learnt ranker is not used, or not for all items."""
    kinds = [_NEW, _OWN] if repeats else [_NEW]
    lacking = [kind for kind in kinds if kind in unlearnt]
    too_few = f"The latest period has too few examples to learn how to rank {' and '.join(lacking)}"
    if best != _LEARNT:
        rival = _MEAN if lacking == kinds else _LEARNT
        lead = f"Its NDCG@{K} in the latest period is {ndcgs[best]:.4f}, and that of {rival} is {ndcgs[_LEARNT]:.4f}."
        return {"reason": f"{lead} {too_few}." if lacking else lead}
    if lacking == kinds:
        return {"ranked_by": _MEAN, "reason": f"{too_few}."}
    return {"reason": f"{too_few}, so these go by {_MEAN}."} if lacking else {}


def _candidates(signals: Signals, validation: Validation, others: MemberScores) -> Candidates:
    everything, num_users = np.ones(validation.past.shape[1], bool), len(validation.users)

    def some_candidates(first: int, scores: list[Any], rows: Array) -> Candidates:
        users = first + rows
        histories, of_others = validation.histories.of(users), [each[rows] for each in scores]
        found = signals.candidates(histories, of_others, everything, DEPTH, validation.users[users])
        return found._replace(users=users[found.users])

    size = block_size(len(everything)) if signals.has_other_models else max(num_users, 1)
    blocks = []
    for start in range(0, max(num_users, 1), size):  # even with no users, one block names the columns
        work = partial(some_candidates, start, others(slice(start, start + size)))
        blocks += in_threads(work, min(size, num_users - start))
    return Candidates.joined(blocks)


def _labels(candidates: Candidates, truth: sparse.csr_array) -> tuple[Array, Array]:
    """Whether each candidate was taken, and its weight."""
    labels = np.isin(pair_keys(candidates.users, candidates.items), keys_of(truth))
    user_weights = np.minimum(np.diff(truth.indptr), K) ** -0.5  # busy users must not outweigh the others
    weights = user_weights[candidates.users]
    if labels.any():  # a label counts by what it is worth to the target
        weights[labels] *= truth[candidates.users[labels], candidates.items[labels]] / truth.data.mean(dtype=np.float64)
    return labels, weights


def _samples(candidates: Candidates, validation: Validation, seed: int) -> dict[bool, Sample]:
    """Of the new items and of the repeats, where those count. There are none if the new items have too few labels."""
    labels, weights = _labels(candidates, validation.truth)
    samples = {}
    for is_own in (False, True):
        rows = candidates.is_own == is_own
        if np.bincount(labels[rows], minlength=2).min() < _MIN_LABELS:
            break
        samples[is_own] = Sample.of(candidates.features, labels, weights, seed, rows)
    return samples


def _mean_of_members(candidates: Candidates, bias: float = _UNTRAINED_BIAS) -> Rankers:
    """Popularity counts less than the others, since it is the same for every user."""
    weights = dict.fromkeys(candidates.members, 1 / len(candidates.members)) | dict.fromkeys(
        (Popular.name, TargetPopular.name), 0.02
    )
    return Rankers.untrained(candidates.columns, weights, bias)


def _alone(member: str, candidates: Candidates) -> Rankers:
    """Popularity breaks the member's ties."""
    weights = {Popular.name: 1e-3}
    weights[member] = weights.get(member, 0) + 1
    return Rankers.untrained(candidates.columns, weights)


def _cross_validate(
    candidates: Candidates, truth: sparse.csr_array, seed: int, units: int
) -> tuple[Rankers, Array, list[str]]:
    """The mean of the folds' rankers, and each candidate's chance by the fold that has not learnt from its user.

    Also the kinds of candidate that have too few labels, and so go by the mean of the members.
    """
    (labels, weights), is_own = _labels(candidates, truth), candidates.is_own
    folds = candidates.users % FOLDS
    tested = [folds == number for number in range(FOLDS)]
    unlearnt, logits = [], np.zeros(len(labels), np.float32)

    def fit_kind(kind: str, rows: Array, bias: float) -> list[Ranker]:
        if min(np.bincount(labels[rows & ~each], minlength=2).min() for each in tested) < _MIN_LABELS:
            unlearnt.append(kind)
            untrained = _mean_of_members(candidates, bias).new
            logits[rows] = untrained.logits(candidates.features[rows])
            return [untrained] * FOLDS
        rankers, unseen = fit_folds(candidates.features, labels, weights, np.where(rows, folds, -1), seed, units)
        logits[rows] = unseen[rows]
        return rankers

    new = fit_kind(_NEW, ~is_own, _UNTRAINED_BIAS)
    own = fit_kind(_OWN, is_own, _UNTRAINED_BIAS if labels[is_own].any() else _NEVER)
    return Rankers(candidates.columns, Ranker.mean(new), Ranker.mean(own)), _as_chances(logits), unlearnt


def _member_weights(rankers: Rankers, candidates: Candidates, repeats: bool) -> dict[str, float]:
    """How much the chances change when a member's columns are replaced by their means, as shares of all changes."""
    rows = np.flatnonzero(repeats | ~candidates.is_own)
    sample = candidates.at(rows[:: 1 + len(rows) // _SAMPLED_PAIRS])
    chances = rankers.chances(sample)
    changes = {}
    for member in sample.members:
        its_columns = [signal == member for signal, _ in sample.columns]
        features = sample.features.copy()
        features[:, its_columns] = features[:, its_columns].mean(0)
        changed = rankers.chances(sample._replace(features=features))
        changes[member] = float(np.abs(changed - chances).sum())
    total = max(sum(changes.values()), 1e-30)
    return {member: change / total for member, change in changes.items()}
