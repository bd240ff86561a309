"""A model's `metrics.json`."""

from typing import Any

from graphmill.store.run import Run

METRICS_VERSION = 1
_REFIT_KEYS = ("seconds", "cpu_seconds", "pairs", "examples", "resumes")


def model_metrics(run: Run, model: str) -> dict[str, Any]:
    lists = run.config.models[model].topk
    indexes = run.list_plan(model).output.indexes if lists else {}
    metrics = {"format_version": METRICS_VERSION, **run.gated.train(model).output.metrics}
    if run.config.refits:
        refit = run.train(model).output.metrics
        drift = refit["drift"] if run.parent_of(model) else {}  # a cold model's refit has moved from no version
        metrics |= {"refit": {key: refit[key] for key in _REFIT_KEYS if key in refit}, "drift": drift}
    faiss = {name: {"method": "faiss", **index.model_dump(exclude={"files"})} for name, index in indexes.items()}
    methods = {name: faiss.get(name, {"method": "exact"}) for name in lists}
    return metrics | {"evaluation": run.evaluation(model).model_dump(), "topk": methods}
