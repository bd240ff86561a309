"""Node classification: a linear probe fitted on half of the labelled nodes, and scored on the other half."""

from typing import Any

import numpy as np
import pyarrow as pa

from graphmill.config.lists import Labels
from graphmill.errors import InputError
from graphmill.ingest.read import plan_splits
from graphmill.ingest.read.ids import read_listed
from graphmill.store.parts import unit
from graphmill.store.pieces import find_indices, gather_vectors
from graphmill.store.run import Run

MAX_NODES = 100_000
MAX_CLASSES = 1000


def score_labels(run: Run, model: str, settings: Labels) -> dict[str, Any]:
    """A node may have several rows. The probe is right if its one guess is among the node's labels."""
    kind, columns = run.graph.output.type_named(settings.type), {"id": settings.id, "label": settings.label}
    splits = [
        split for file in run.plan.lists["labels"] for split in plan_splits(file, settings, columns, 1 << 62).splits
    ]
    batches = [
        batch.select(["id", "label"]).drop_null() for split in splits for batch in read_listed(split, kind.integer)
    ]
    if not batches:
        return {"cases": 0}
    rows = pa.Table.from_batches(batches)
    labels = rows["label"].combine_chunks().dictionary_encode()
    if len(labels.dictionary) > MAX_CLASSES:
        raise InputError(
            f"labels has {len(labels.dictionary):,} classes, and the limit is {MAX_CLASSES:,}. Check labels.label."
        )
    indices = find_indices(run.graph.folder, kind, rows["id"].combine_chunks())
    random = np.random.default_rng(run.config.seed)
    nodes = np.sort(random.permutation(np.unique(indices[indices >= 0]))[:MAX_NODES])
    if len(nodes) < 2:
        return {"cases": 0}
    used = np.isin(indices, nodes)
    truth = np.zeros((len(nodes), len(labels.dictionary)), np.float32)
    truth[np.searchsorted(nodes, indices[used]), labels.indices.to_numpy()[used]] = 1
    features = np.hstack([unit(gather_vectors(run, model, kind, nodes)[0]), np.ones((len(nodes), 1), np.float32)])

    fit, test = np.array_split(random.permutation(len(nodes)), 2)
    ridge = features[fit].T @ features[fit] + np.eye(features.shape[1])
    guesses = (features[test] @ np.linalg.solve(ridge, features[fit].T @ truth[fit])).argmax(1)
    return {
        "cases": len(test),
        "accuracy": round(float(truth[test, guesses].mean()), 4),
        "majority_accuracy": round(float(truth[test, truth[fit].sum(0).argmax()].mean()), 4),
    }
