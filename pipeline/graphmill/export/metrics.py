"""A model's `metrics.json`."""

from typing import Any

import numpy as np

from graphmill.ranking.stored import TrainedModel, VersionModel
from graphmill.store.chunks import describe_drift, read_ids, spread
from graphmill.store.outputs import Status
from graphmill.store.run import Run

METRICS_VERSION = 1
_REFIT_KEYS = ("seconds", "cpu_seconds", "pairs", "examples", "resumes")
_DRIFT_SAMPLE = 20_000


def model_metrics(run: Run, model: str) -> dict[str, Any]:
    lists = run.config.models[model].topk
    indexes = run.list_plan(model).output.indexes if lists else {}
    metrics = {"format_version": METRICS_VERSION, **run.gated.train(model).output.metrics}
    if run.config.refits:
        refit = run.train(model).output.metrics
        metrics |= {"refit": {key: refit[key] for key in _REFIT_KEYS if key in refit}, "drift": _drift(run, model)}
    faiss = {name: {"method": "faiss", **index.model_dump(exclude={"files"})} for name, index in indexes.items()}
    methods = {name: faiss.get(name, {"method": "exact"}) for name in lists}
    return metrics | {"evaluation": run.evaluation(model).model_dump(), "topk": methods}


def _drift(run: Run, model: str) -> dict[str, Any]:
    """From the parent version to what is published. Each of the two trainings has measured only its own step."""
    if not (version := run.parent_of(model)):
        return {}
    parent, cosines = VersionModel(run.versions.folder(version), run.versions.manifest(version), model), {}
    for kind in (kind for kind in run.graph.types if kind.name in parent.types):
        now = TrainedModel(run, model).at(kind.name, spread(kind.count, _DRIFT_SAMPLE))
        before = parent.look_up(kind.name, read_ids(run.dataset.folder, kind, now.indices))
        both = before.known & (now.statuses == Status.trained)
        cosines[kind.name] = np.vecdot(now.unit_vectors, before.unit_vectors)[both].tolist()
    return describe_drift(cosines)
