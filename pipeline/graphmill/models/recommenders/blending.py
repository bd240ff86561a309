"""Learning how to rank the signals' candidates, on the validation split."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from graphmill.models.recommenders.ranker import Ranker, fit_ranker
from graphmill.models.recommenders.signals import Candidates, Signals
from graphmill.models.recommenders.signals.base import SCORE, Column, decode_names, encode_names
from graphmill.models.recommenders.signals.items import Popular
from graphmill.models.recommenders.signals.own_history import OwnHistory
from graphmill.models.recommenders.validation import MIN_USERS, K, Validation
from graphmill.ranking.blocks import BLOCK
from graphmill.runtime.arrays import Array, pair_keys
from graphmill.runtime.sparse import rows_of

DEPTH = 40
_FOLDS = 3
_MIN_LABELS = 30  # of each value, to learn a ranker from
_UNTRAINED_BIAS = -5.0
_NEVER = -30.0  # the bias for own items, where nobody takes one again
_MIN_LOGIT = -80  # keeps a chance above 0, which in a sparse array means no score
_SAMPLED_PAIRS = 100_000  # for the members' weights
_LEARNT, _MEAN = "the learnt ranker", "the mean of the members"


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
        chances: Array = special.expit(logits.clip(_MIN_LOGIT))
        return chances


def learn_rankers(
    signals: Signals, validation: Validation, others: Callable[[slice], list[Array]], seed: int
) -> tuple[Rankers, dict[str, Any]]:
    """The rankers, and each member's NDCG and weight. A member that beats the blend on unseen users is used alone.

    `others` gives a range of the validation's users their scores from the config's other models.
    """
    candidates, num_users = _candidates(signals, validation, others), len(validation.users)
    if num_users < MIN_USERS:
        return _mean_of_members(candidates), {"users": num_users, "ranked_by": _MEAN}

    def ndcg(chances: Array) -> float:
        scores = sparse.csr_array((chances, (candidates.users, candidates.items)), validation.truth.shape)
        return round(validation.ndcg(lambda users: scores[users]), 4)

    untrained = {_MEAN: _mean_of_members(candidates)} | {name: _alone(name, candidates) for name in candidates.members}
    learnt, unseen_chances = _cross_validate(candidates, validation.truth, seed)
    ndcgs = {_LEARNT: ndcg(unseen_chances)} | {name: ndcg(each.chances(candidates)) for name, each in untrained.items()}
    best = max(ndcgs, key=lambda name: ndcgs[name])
    rankers = learnt if best == _LEARNT else untrained[best]
    members = {
        name: {"ndcg": ndcgs[name], "weight": round(weight, 3)}
        for name, weight in _member_weights(rankers, candidates, validation.repeats).items()
        if name != OwnHistory.name or validation.repeats
    }
    return rankers, {"users": num_users, "ranked_by": best, "ndcg": ndcgs[best], "members": members}


def _candidates(signals: Signals, validation: Validation, others: Callable[[slice], list[Array]]) -> Candidates:
    everything, num_users = np.ones(validation.past.shape[1], bool), len(validation.users)
    blocks = []
    for start in range(0, max(num_users, 1), BLOCK):  # even with no users, one block names the columns
        histories = validation.histories.of(np.arange(start, min(start + BLOCK, num_users)))
        block = signals.candidates(histories, others(slice(start, start + BLOCK)), everything, DEPTH)
        blocks.append(block._replace(users=start + block.users))
    return Candidates.joined(blocks)


def _mean_of_members(candidates: Candidates, bias: float = _UNTRAINED_BIAS) -> Rankers:
    """Popularity counts less than the others, since it is the same for every user."""
    weights = dict.fromkeys(candidates.members, 1 / len(candidates.members)) | {Popular.name: 0.02}
    return Rankers.untrained(candidates.columns, weights, bias)


def _alone(member: str, candidates: Candidates) -> Rankers:
    """Popularity breaks the member's ties."""
    weights = {Popular.name: 1e-3}
    weights[member] = weights.get(member, 0) + 1
    return Rankers.untrained(candidates.columns, weights)


def _cross_validate(candidates: Candidates, truth: sparse.csr_array, seed: int) -> tuple[Rankers, Array]:
    """The mean of the folds' rankers, and each candidate's chance by the fold that has not learnt from its user."""
    labels = np.isin(pair_keys(candidates.users, candidates.items), pair_keys(rows_of(truth), truth.indices))
    user_weights = np.minimum(np.diff(truth.indptr), K) ** -0.5  # busy users must not outweigh the others
    weights, is_own = user_weights[candidates.users], candidates.is_own
    untrained_new = _mean_of_members(candidates).new
    untrained_own = _mean_of_members(candidates, _UNTRAINED_BIAS if labels[is_own].any() else _NEVER).own

    def fit(rows: Array, untrained: Ranker) -> Ranker:
        if min(labels[rows].sum(), (~labels[rows]).sum()) < _MIN_LABELS:
            return untrained
        return fit_ranker(candidates.features[rows], labels[rows], weights[rows], seed)

    folds, chances = [], np.zeros(len(labels), np.float32)
    for number in range(_FOLDS):
        tested = candidates.users % _FOLDS == number
        fold = Rankers(candidates.columns, fit(~tested & ~is_own, untrained_new), fit(~tested & is_own, untrained_own))
        chances[tested] = fold.chances(candidates.at(tested))
        folds.append(fold)
    new, own = Ranker.mean([fold.new for fold in folds]), Ranker.mean([fold.own for fold in folds])
    return Rankers(candidates.columns, new, own), chances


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
