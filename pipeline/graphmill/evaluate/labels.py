"""Node classification: by a supervised model itself, or else by a linear probe on the vectors."""

from typing import Any

import numpy as np

from graphmill.config.lists import Labels
from graphmill.ingest.labels import read_labels
from graphmill.ranking.stored import TrainedModel
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import class_probabilities
from graphmill.store.outputs import LabelSplit
from graphmill.store.parts import normalize
from graphmill.store.run import Run

MAX_NODES = 100_000


def score_labels(run: Run, model: str, settings: Labels) -> dict[str, Any]:
    """A node may have several rows. A guess is right if it is among the node's labels."""
    kind, supervised = run.graph.type_named(settings.type), run.config.models[model].inputs().labels
    classes, labels = read_labels(run, settings)
    random = np.random.default_rng(run.config.seed)
    nodes = np.sort(random.permutation(np.unique(labels[:, 0]))[:MAX_NODES])
    if len(nodes) < 2:
        return {"cases": 0}
    labels = labels[np.isin(labels[:, 0], nodes)]
    places = np.searchsorted(nodes, labels[:, 0])
    truth, splits = np.zeros((len(nodes), len(classes)), np.float32), np.zeros(len(nodes), np.int64)
    truth[places, labels[:, 1]], splits[places] = 1, labels[:, 2]
    if not supervised and settings.split is None:
        splits[:] = LabelSplit.train
        splits[np.array_split(random.permutation(len(nodes)), 2)[1]] = LabelSplit.test
    fit, validation, test = (splits == split for split in LabelSplit)

    vectors = TrainedModel(run, model).at(kind.name, nodes - kind.first_row).vectors
    guesses = (class_probabilities(run, model, vectors) if supervised else _probe(vectors, truth, fit)).argmax(1)
    right = truth[np.arange(len(nodes)), guesses]
    found = {
        "accuracy": right[test],
        "majority_accuracy": truth[test, truth[fit].sum(0).argmax()],
        "validation_accuracy": right[validation],
    }
    return {"cases": int(test.sum())} | {
        name: round(float(hits.mean()), 4) for name, hits in found.items() if len(hits)
    }


def _probe(vectors: Array, truth: Array, fit: Array) -> Array:
    features = np.hstack([normalize(vectors), np.ones((len(vectors), 1), np.float32)])
    ridge = features[fit].T @ features[fit] + np.eye(features.shape[1])
    scores: Array = features @ np.linalg.solve(ridge, features[fit].T @ truth[fit])
    return scores
