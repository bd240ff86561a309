"""The small model that ranks `blend`'s candidates: the mean of a logistic regression and a one-layer network."""

import warnings
from typing import NamedTuple

import numpy as np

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
        empty = np.zeros((len(weights) + 1, 1), np.float32)
        return cls(np.append(weights, bias).astype(np.float32), empty, empty[0])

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

    share = min(1, _NEGATIVES_PER_POSITIVE * labels.sum() / (~labels).sum())
    kept = labels | (np.random.default_rng(seed).random(len(labels)) < share)
    rows, labels, weights = features[kept], labels[kept], weights[kept] / weights[kept].mean()
    mean, spread = rows.mean(0), rows.std(0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-4)
    rows = (rows - mean) * scale
    network = MLPClassifier(
        (_HIDDEN,),
        alpha=500 / labels.sum(),
        batch_size=min(_BATCH, len(rows)),
        learning_rate_init=0.003,
        max_iter=int(np.clip(_STEPS * _BATCH / len(rows), 3, _MAX_EPOCHS)),
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the network stops early on purpose
        line = LogisticRegression(C=0.02, solver="newton-cholesky").fit(rows, labels, weights)
        network.fit(rows, labels, weights)

    def unscaled(coefficients: Array, bias: Array) -> Array:
        coefficients = coefficients * scale[:, None]
        return np.vstack([coefficients, bias - mean @ coefficients]).astype(np.float32)

    bias = line.intercept_ + network.intercepts_[1] + 2 * np.log(share)
    hidden, output = unscaled(network.coefs_[0], network.intercepts_[0]), network.coefs_[1][:, 0].astype(np.float32)
    return Ranker(unscaled(line.coef_.T, bias)[:, 0] / 2, hidden, output / 2)
