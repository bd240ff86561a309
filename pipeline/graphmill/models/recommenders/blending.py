"""Learning how to rank the members' candidates, on the validation split."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from graphmill.models.recommenders.ranker import Ranker, fit_ranker
from graphmill.models.recommenders.signals import OWN, POPULAR, Candidates, Signals
from graphmill.models.recommenders.validation import MIN_USERS, K, Validation
from graphmill.ranking.blocks import BLOCK
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import rows_of

DEPTH = 40
_FOLDS = 3
_MIN_POSITIVES = 30
_NEVER = -30.0  # the logit of an own item, where nobody takes one again


class Rankers(NamedTuple):
    """Taking an item again has other causes than taking a new one."""

    new: Ranker
    own: Ranker

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Rankers":
        return cls(*(Ranker(*(arrays[f"ranker_{kind}_{name}"] for name in Ranker._fields)) for kind in cls._fields))

    def arrays(self) -> dict[str, Array]:
        by_kind = self._asdict().items()
        return {f"ranker_{kind}_{name}": each for kind, ranker in by_kind for name, each in ranker._asdict().items()}

    def chances(self, found: Candidates) -> Array:
        logits = self.new.logits(found.features)
        logits[found.is_own] = self.own.logits(found.features[found.is_own])
        chances: Array = special.expit(logits.clip(-80))
        return chances


def learn_rankers(
    signals: Signals, validation: Validation, others: Callable[[slice], list[Array]], seed: int
) -> tuple[Rankers, dict[str, Any]]:
    """The rankers, and each member's NDCG and weight. A member that beats the blend on unseen users is used alone.

    `others` gives a range of the validation's users their scores from the config's other models.
    """
    found, names = _candidates(signals, validation, others), signals.names
    width, shape = found.features.shape[1], validation.truth.shape
    even = np.zeros(width)
    even[: len(names)] = [0.02 if name == POPULAR else 1 / len(names) for name in names]
    untrained = Rankers(Ranker.of(even, -5), Ranker.of(even, -5))
    if len(validation.users) < MIN_USERS:
        return untrained, {"users": len(validation.users), "ranked_by": "the mean of the members"}

    def ndcg(values: Array, repeats: bool = validation.repeats) -> float:
        scores = sparse.csr_array((values, (found.users, found.items)), shape)
        return round(validation._replace(repeats=repeats).ndcg(lambda users: scores[users]), 4)

    truth = validation.truth
    labels = np.isin(found.users << 32 | found.items, rows_of(truth) << 32 | truth.indices)
    weights = np.minimum(np.diff(truth.indptr), K)[found.users] ** -0.5  # busy users must not outweigh the others

    def fit(among: Array) -> Rankers:
        def fit_kind(rows: Array, otherwise: Ranker) -> Ranker:
            if min(labels[rows].sum(), (~labels[rows]).sum()) < _MIN_POSITIVES:
                return otherwise
            return fit_ranker(found.features[rows], labels[rows], weights[rows], seed)

        never = Ranker.of(even, _NEVER)
        own = fit_kind(among & found.is_own, untrained.own if labels[found.is_own].any() else never)
        return Rankers(fit_kind(among & ~found.is_own, untrained.new), own)

    unseen, folds = np.zeros(len(labels), np.float32), []
    for fold in range(_FOLDS):
        folds.append(fit(~(tested := found.users % _FOLDS == fold)))
        unseen[tested] = folds[-1].chances(Candidates(*(each[tested] for each in found)))
    rankers = {"the learnt ranker": (Rankers(*map(_mean, zip(*folds, strict=True))), ndcg(unseen))}
    rankers["the mean of the members"] = untrained, ndcg(untrained.new.logits(found.features) + 100)
    for number, name in enumerate(names):
        alone = np.eye(width)[number] + 1e-3 * np.eye(width)[names.index(POPULAR)]
        single = Rankers(Ranker.of(alone, -5), Ranker.of(alone, -5))
        rankers[name] = single, ndcg(single.chances(found))
    chosen = max(rankers, key=lambda name: rankers[name][1])
    shares = _shares(rankers[chosen][0], found, len(names), validation.repeats)
    members = {
        name: {"ndcg": rankers[name][1], "weight": round(float(share), 3)}
        for name, share in zip(names, shares, strict=True)
        if name != OWN or validation.repeats
    }
    return rankers[chosen][0], {"users": shape[0], "ranked_by": chosen, "ndcg": rankers[chosen][1], "members": members}


def _candidates(signals: Signals, validation: Validation, others: Callable[[slice], list[Array]]) -> Candidates:
    everything, count, blocks = np.ones(validation.past.shape[1], bool), len(validation.users), []
    for start in range(0, max(count, 1), BLOCK):
        users = np.arange(start, min(start + BLOCK, count))
        found = signals.candidates(
            validation.histories.of(users), others(slice(start, start + BLOCK)), everything, DEPTH
        )
        blocks.append(found._replace(users=start + found.users))
    return Candidates(*map(np.concatenate, zip(*blocks, strict=True)))


def _mean(rankers: tuple[Ranker, ...]) -> Ranker:
    linear, hidden, output = zip(*rankers, strict=True)
    return Ranker(np.mean(linear, 0), np.hstack(hidden), np.concatenate(output) / len(rankers))


def _shares(rankers: Rankers, found: Candidates, num_members: int, repeats: bool) -> Array:
    """How much the chances change when a member's score is replaced by its mean, as shares of all such changes."""
    rows = np.flatnonzero(repeats | ~found.is_own)
    some = Candidates(*(each[rows[:: 1 + len(rows) // 100_000]] for each in found))
    chances, changes = rankers.chances(some), np.zeros(num_members)
    for member in range(num_members):
        features, columns = some.features.copy(), [member, *[num_members + member] * (member < num_members - 2)]
        features[:, columns] = features[:, columns].mean(0)
        changes[member] = np.abs(rankers.chances(some._replace(features=features)) - chances).sum()
    return changes / max(changes.sum(), 1e-30)
