"""The small model that ranks `blend`'s candidates: the mean of a logistic regression and a one-layer network."""

import warnings
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from graphmill.errors import require_extra
from graphmill.runtime.arrays import Array

_HIDDEN = 48
_NEGATIVES_PER_POSITIVE = 30
_STEPS, _BATCH, _MAX_EPOCHS = 3000, 512, 20


class Ranker(NamedTuple):
    """The last row of `linear` and of `hidden` is the bias."""

    linear: Array
    hidden: Array
    output: Array

    @classmethod
    def of(cls, weights: Array, bias: float = 0) -> "Ranker":
        """A linear one. Its network has one unit, which is always 0."""
        linear = np.append(weights, bias).astype(np.float32)
        return cls(linear, np.zeros((len(linear), 1), np.float32), np.zeros(1, np.float32))

    @classmethod
    def mean(cls, rankers: list["Ranker"]) -> "Ranker":
        """One whose logits are the mean of theirs. It has the hidden units of them all."""
        linear, hidden, output = zip(*rankers, strict=True)
        return cls(np.mean(linear, 0), np.hstack(hidden), np.concatenate(output) / len(rankers))

    def logits(self, features: Array) -> Array:
        hidden = np.maximum(features @ self.hidden[:-1] + self.hidden[-1], 0)
        logits: Array = features @ self.linear[:-1] + self.linear[-1] + hidden @ self.output
        return logits


def fit_ranker(features: Array, labels: Array, weights: Array, seed: int) -> Ranker:
    """Its logits are those of the chance that a label is true. There must be labels of both kinds."""
    require_extra("train", "sklearn")
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    negative_share = min(1, _NEGATIVES_PER_POSITIVE * labels.sum() / (~labels).sum())
    kept = labels | (np.random.default_rng(seed).random(len(labels)) < negative_share)
    rows, labels, weights = features[kept], labels[kept], weights[kept]
    weights = weights / weights.mean()

    # Each column is standardized, and a constant one becomes 0.
    mean, deviation = rows.mean(0), rows.std(0)
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-4)
    rows = (rows - mean) * scale

    network = MLPClassifier(
        (_HIDDEN,),
        alpha=500 / labels.sum(),
        batch_size=min(_BATCH, len(rows)),
        learning_rate_init=0.003,
        max_iter=int(np.clip(_STEPS * _BATCH / len(rows), 3, _MAX_EPOCHS)),
        random_state=seed % 2**32,
    )
    # The network stops early on purpose. Its products are tiny, and on a busy host threads would wait for each other.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        regression = LogisticRegression(C=0.02, solver="newton-cholesky").fit(rows, labels, weights)
        network.fit(rows, labels, weights)

    def unscaled(coefficients: Array, bias: Array) -> Array:
        """The same layer for features that are not standardized, with its bias as the last row."""
        coefficients = coefficients * scale[:, None]
        return np.vstack([coefficients, bias - mean @ coefficients]).astype(np.float32)

    # The two models' logits are added and halved. Dropping negatives has raised each by -log(negative_share).
    bias = regression.intercept_ + network.intercepts_[1] + 2 * np.log(negative_share)
    linear = unscaled(regression.coef_.T, bias)[:, 0]
    hidden = unscaled(network.coefs_[0], network.intercepts_[0])
    output = network.coefs_[1][:, 0].astype(np.float32)
    return Ranker(linear / 2, hidden, output / 2)
