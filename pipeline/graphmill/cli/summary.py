"""The closing summary of a run."""

import json
from collections.abc import Iterator
from typing import Any

from graphmill.cli.output import print_rows, results, short_path
from graphmill.config.sessions import SESSIONS
from graphmill.lists.findings import describe, quality_warnings
from graphmill.store.run import Run
from graphmill.store.versions import PublishedModel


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
    rows = [
        ("rows", _row_counts(stats["rows"])),
        ("nodes", _counts({kind: each["count"] for kind, each in stats["nodes"].items()})),
        ("edges", _counts({relation: each["count"] for relation, each in stats["edges"].items()})),
    ]
    rows = [row for row in rows if row[1]]
    if sessions := stats.get("sessions"):
        rows += [
            ("clicks", _row_counts(sessions["clicks"])),
            (
                "sessions",
                f"{sessions['count']:,} with {sessions['num_items']:,} items and {sessions['num_examples']:,} examples",
            ),
        ]
    for model, published in run.versions.manifest(version).models.items():
        metrics = json.loads((folder / f"{model}/metrics.json").read())
        first, *others = (
            *describe_model(published, metrics),
            *quality_warnings(run.config, model, metrics["evaluation"]["metrics"]),
        )
        rows += [(f"model {model}", first), *(("", line) for line in others)]
    rows += [("files", short_path(folder)), ("report", short_path(folder / "report.html"))]
    print_rows(("", *row) for row in rows)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def _row_counts(rows: dict[str, int]) -> str:
    return _counts({status.replace("_", " "): count for status, count in rows.items() if count})


def describe_model(model: PublishedModel, metrics: dict[str, Any]) -> Iterator[str]:
    yield f"{model.algorithm}, {f'{model.dim} dimensions' if model.dim else 'no vectors'}: {_counts(model.statuses)}"
    ranks = f"{metrics['ranks']} {metrics['device']} rank{'s' * (metrics['ranks'] > 1)}"
    start = f", starting from {metrics['parent']}" if metrics["parent"] else ""
    unit, seconds = next((each for each in ("pairs", "examples") if each in metrics), None), metrics["seconds"]
    yield f"{metrics[unit]:,} {unit} in {seconds:.1f} s on {ranks}{start}" if unit else f"fitted in {seconds:.1f} s"
    if refit := metrics.get("refit"):
        yield f"refitted on everything in {refit['seconds']:.1f} s"
    links = metrics["evaluation"]["metrics"].get("links", {})
    if "model" in links:
        recalls = ", ".join(
            f"{who} {links[who]['recall']:.3f}"
            for who in ("model", "previous", "item_knn", "popularity")
            if who in links
        )
        cases = "test examples" if links["relation"] == SESSIONS else "held-out edges"
        yield f"Recall@{links['k']} on {links['cases']:,} {cases}: {recalls}"
    for name, found in metrics["evaluation"]["metrics"].get("lists", {}).items():
        yield f"List {name}: {describe(found)}"
    for name, found in metrics["evaluation"]["metrics"].get("live_lists", {}).items():
        yield f"List {name} of {found['version']}, on today's new edges: {describe(found)}"
    if "accuracy" in (labels := metrics["evaluation"]["metrics"].get("labels", {})):
        yield f"Accuracy on {labels['cases']:,} labelled nodes: {labels['accuracy']:.3f}"
