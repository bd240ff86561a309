"""The small model that ranks `blend`'s candidates: a mix of a logistic regression and a one-layer network."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from graphmill.errors import require_extra
from graphmill.runtime.arrays import Array

FOLDS = 3
REGRESSION_PENALTY = 50
HIDDEN, FEW_HIDDEN = 48, 16  # units of each fold's network. The few are for very many users
_ROWS_IN_CACHE = 1024  # with their hidden units
_NEGATIVES_PER_POSITIVE = 30
_ROWS_SEEN, _MAX_EPOCHS = 1_500_000, 20
_BATCH, _MAX_BATCH, _BATCHES_PER_EPOCH = 512, 2048, 50  # a large sample has larger batches, since each step is slow
_LEARNING_RATE = 0.003  # for the smallest
_NETWORK_SHARES = 0, 0.25, 0.5, 0.75, 1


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
        """As `max(x + bias, 0)` is `max(x, -bias) + bias`, the hidden units take one pass after their product."""
        weights, biases = np.ascontiguousarray(self.hidden[:-1].T), self.hidden[-1]
        logits: Array = features @ self.linear[:-1] + (self.linear[-1] + biases @ self.output)
        floors = np.repeat(-biases[:, None], min(len(features), _ROWS_IN_CACHE), 1)
        for start in range(0, len(features) if self.output.any() else 0, _ROWS_IN_CACHE):
            hidden = weights @ features[start : start + _ROWS_IN_CACHE].T
            np.maximum(hidden, floors[:, : hidden.shape[1]], out=hidden)
            logits[start : start + _ROWS_IN_CACHE] += self.output @ hidden
        return logits


def fit_folds(
    features: Array, labels: Array, weights: Array, folds: Array, seed: int, units: int = HIDDEN
) -> tuple[list[Ranker], Array]:
    """For each fold, a ranker that has not learnt from its rows, and each row's logit by that one.

    Rows of the fold -1 are left out, and the rest of each fold must have labels of both kinds. All rankers mix their
    two models alike, in the shares that best predict the unseen rows. With few labels that is mostly the regression,
    and with many the network.
    """
    require_extra("train", "sklearn")
    import sklearn.linear_model
    import sklearn.neural_network  # so that the threads do not import them, and their BLAS is there to be limited

    is_used, unseen_logits = folds >= 0, np.zeros((2, len(labels)), np.float32)

    def fit(number: int) -> tuple[Ranker, Ranker]:
        is_tested = folds == number
        models = fit_models(Sample.of(features, labels, weights, seed, is_used & ~is_tested), seed, units)
        tested = features[is_tested]
        unseen_logits[:, is_tested] = [model.logits(tested) for model in models]
        return models

    # The network stops early on purpose. Its products are tiny, and on a busy host BLAS's threads would wait for each
    # other. OpenMP's limit must be set in each thread.
    quiet = warnings.catch_warnings(action="ignore", category=sklearn.exceptions.ConvergenceWarning)
    with (
        quiet,
        threadpool_limits(1),
        ThreadPoolExecutor(FOLDS, initializer=lambda: threadpool_limits(1, "openmp")) as pool,
    ):
        pairs = list(pool.map(fit, range(FOLDS)))

    def mixed(share: float) -> Array:
        logits: Array = (1 - share) * unseen_logits[0] + share * unseen_logits[1]
        return logits

    def log_loss(share: float) -> float:
        logits = mixed(share)
        return float(weights[is_used] @ np.logaddexp(0, np.where(labels, -logits, logits)[is_used]))

    share = min(_NETWORK_SHARES, key=log_loss)
    rankers = [
        Ranker((1 - share) * regression.linear + share * network.linear, network.hidden, share * network.output)
        for regression, network in pairs
    ]
    return rankers, mixed(share)


class Sample(NamedTuple):
    """The rows to learn from: all that are true and some others. Columns are standardized, and a constant one is 0."""

    rows: Array
    labels: Array
    weights: Array
    mean: Array
    scale: Array
    logit_shift: float  # takes back what dropping negatives has added to each logit

    @classmethod
    def of(cls, features: Array, labels: Array, weights: Array, seed: int, among: Array) -> "Sample":
        is_true = labels[among]
        negative_share = min(1, _NEGATIVES_PER_POSITIVE * is_true.sum() / (~is_true).sum())
        kept = np.flatnonzero(among)[is_true | (np.random.default_rng(seed).random(len(is_true)) < negative_share)]
        rows, weights = features[kept], weights[kept]
        mean, deviation = rows.mean(0), rows.std(0)
        scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-4)
        return cls((rows - mean) * scale, labels[kept], weights / weights.mean(), mean, scale, np.log(negative_share))

    def regression(self) -> Array:
        """The weight of each standardized column, and then the bias."""
        require_extra("train", "sklearn")
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1 / REGRESSION_PENALTY, solver="newton-cholesky")
        model.fit(self.rows, self.labels, self.weights)
        return np.append(model.coef_, model.intercept_)

    def unscaled(self, coefficients: Array, bias: Array) -> Array:
        """The same layer for features that are not standardized, with its bias as the last row."""
        coefficients = coefficients * self.scale[:, None]
        return np.vstack([coefficients, bias - self.mean @ coefficients]).astype(np.float32)

    def as_ranker(self, regression: Array) -> Ranker:
        linear = self.unscaled(regression[:-1, None], regression[-1] + self.logit_shift)[:, 0]
        return Ranker.of(linear[:-1], linear[-1])


def fit_models(sample: Sample, seed: int, units: int) -> tuple[Ranker, Ranker]:
    """The regression and the network. The logits of each are those of the chance that a label is true."""
    from sklearn.neural_network import MLPClassifier

    rows_seen = _ROWS_SEEN * units // HIDDEN  # a smaller network needs fewer
    batch = int(np.clip(len(sample.rows) // _BATCHES_PER_EPOCH, _BATCH, _MAX_BATCH))
    network = MLPClassifier(
        (units,),
        alpha=500 / sample.labels.sum(),
        batch_size=min(batch, len(sample.rows)),
        learning_rate_init=_LEARNING_RATE * (batch / _BATCH) ** 0.75,
        max_iter=int(np.clip(rows_seen / len(sample.rows), 3, _MAX_EPOCHS)),
        random_state=seed % 2**32,
    )
    regression = sample.regression()
    network.fit(sample.rows, sample.labels, sample.weights)
    only_bias = Ranker.of(np.zeros(len(sample.mean)), network.intercepts_[1][0] + sample.logit_shift)
    hidden, output = sample.unscaled(network.coefs_[0], network.intercepts_[0]), network.coefs_[1][:, 0]
    return sample.as_ranker(regression), only_bias._replace(hidden=hidden, output=output.astype(np.float32))
