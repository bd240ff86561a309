"""The closing summary of a run."""

import json
from collections.abc import Iterator
from typing import Any

from graphmill.cli.output import print_rows, results, short_path
from graphmill.evaluate.findings import quality_warnings
from graphmill.runner.results import counts, describe_graph, describe_scores, describe_training
from graphmill.store.manifest import PublishedModel
from graphmill.store.run import Run


def summarize(run: Run, worked: bool, seconds: float) -> None:
    version = run.published_version() or ""
    folder, name = run.versions.folder(version), f"{run.config.name} {version}"
    stats = json.loads((folder / "stats.json").read())
    headline = (
        f"Published {name} in {seconds:.0f} s" if worked else f"Nothing to do: {name} has this input and these settings"
    )
    if version in run.versions.history().rolled_back:
        headline += ", and it was rolled back"
    results.print(f"\n{headline}", style="bold green")
    rows = describe_graph(stats)
    rows += [("left out", "{date} of {input}: {reason}".format(**day)) for day in stats.get("left_out_days", [])]
    for model, published in run.versions.manifest(version).models.items():
        metrics = json.loads((folder / f"{model}/metrics.json").read())
        first, *others = (
            *describe_model(published, metrics),
            *quality_warnings(run.config, model, metrics["evaluation"]["metrics"]),
        )
        rows += [(f"model {model}", first), *(("", line) for line in others)]
    failures = run.failed_shadows()
    for model, reason in run.versions.manifest(version).failed_shadows.items():
        details = failures[model].detail.splitlines() if model in failures else []
        rows += [(f"model {model}", f"a shadow, left out: {reason}"), *(("", line) for line in details)]
    rows += [("files", short_path(folder)), ("report", short_path(folder / "report.html"))]
    print_rows(("", *row) for row in rows)


def describe_model(model: PublishedModel, metrics: dict[str, Any]) -> Iterator[str]:
    kind = f"{model.algorithm}, a shadow" if model.shadow else model.algorithm
    yield f"{kind}, {f'{model.dim} dimensions' if model.dim else 'no vectors'}: {counts(model.statuses)}"
    yield describe_training(metrics)
    if refit := metrics.get("refit"):
        yield f"refitted on everything in {refit['seconds']:.1f} s"
    yield from describe_scores(metrics["evaluation"]["metrics"])
