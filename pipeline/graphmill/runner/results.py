"""What a finished step came to, in lines with figures, for a task's log and the summary of a run."""

from collections.abc import Iterator
from typing import Any

from graphmill.config.sessions import SESSIONS
from graphmill.evaluate.findings import describe
from graphmill.runner.stages import STAGES, Step
from graphmill.runtime.usage import format_bytes
from graphmill.store.outputs import (
    Evaluated,
    Exported,
    ListPlan,
    StoredDataset,
    Trained,
    Validated,
    Walks,
    WarmStartMap,
)
from graphmill.store.run import Run

_VERDICTS = {True: "passed", False: "failed", None: "inconclusive"}


def describe_step(run: Run, step: Step) -> Iterator[str]:
    if not STAGES[step.stage].folder:
        version = str(run.published_version())
        folder, files = run.versions.folder(version), run.versions.manifest(version).files
        size = format_bytes(sum(each.size for each in files))
        yield f"version {version} has {len(files):,} files of {size} in {folder}"
        yield f"version {run.versions.live()} is live. Report: {folder / 'report.html'}"
        return
    stage = step.stage_in(run)
    match stage.output if stage.is_complete() else None:
        case Validated() as output:
            for name, rows in output.counts.items():
                left_out = {"dropped": sum(rows.dropped.values()), "rejected": sum(rows.rejected.values())}
                yield f"{name}: {counts({'rows read': rows.read, 'accepted': rows.accepted, **left_out})}"
            yield from (day.describe(run.config) for day in output.left_out)
        case StoredDataset():
            yield from (f"{what}: {found}" for what, found in describe_graph(run.final.graph.stats))
        case Walks() as output:
            yield f"{output.walks.rows:,} samples stored, {output.per_epoch:,} for each epoch"
        case WarmStartMap() as output:
            carried = sum(each.num_departed for each in output.parts)
            yield f"starts from {run.plan.parent}, and carries {carried:,} nodes that have left the graph"
        case Trained() as output:
            yield describe_training(output.metrics)
        case Evaluated() as output:
            yield from describe_scores(output.metrics)
            yield from (f"gate {_VERDICTS[each.passed]}: {each.rule}" for each in output.checks)
        case ListPlan() as output:
            indexed, lists = {*output.indexes, *output.member_indexes}, run.config.models[str(step.model)].topk
            yield f"{len(indexed)} of {len(lists)} lists need a faiss index"
        case Exported() as output:
            yield f"{len(output.files):,} files of {format_bytes(sum(each.size for each in output.files))} written"


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in by_name.items())


def _row_counts(rows: dict[str, int]) -> str:
    return counts({status.replace("_", " "): count for status, count in rows.items() if count})


def describe_graph(stats: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("rows", _row_counts(stats["rows"])),
        ("nodes", counts({kind: each["count"] for kind, each in stats["nodes"].items()})),
        ("edges", counts({relation: each["count"] for relation, each in stats["edges"].items()})),
    ]
    rows += [
        (f"types of {name}", f"{each['num_edge_types']:,}")
        for name, each in stats["edges"].items()
        if "edge_types" in each
    ]
    if sessions := stats.get("sessions"):
        sizes = f"{sessions['count']:,} with {sessions['num_items']:,} items and {sessions['num_examples']:,} examples"
        rows += [("clicks", _row_counts(sessions["clicks"])), ("sessions", sizes)]
    return [row for row in rows if row[1]]


def describe_training(metrics: dict[str, Any]) -> str:
    ranks = f"{metrics['ranks']} {metrics['device']} rank{'s' * (metrics['ranks'] > 1)}"
    start = f", starting from {metrics['parent']}" if metrics["parent"] else ""
    unit, seconds = next((each for each in ("pairs", "examples") if each in metrics), None), metrics["seconds"]
    return f"{metrics[unit]:,} {unit} in {seconds:.1f} s on {ranks}{start}" if unit else f"fitted in {seconds:.1f} s"


def describe_scores(metrics: dict[str, Any]) -> Iterator[str]:
    """`metrics` are those of a model's evaluation."""
    if "model" in (links := metrics.get("links", {})):
        tables = (who for who in ("model", "previous", "item_knn", "popularity") if who in links)
        recalls = ", ".join(f"{who} {links[who]['recall']:.3f}" for who in tables)
        cases = "test examples" if links["relation"] == SESSIONS else "held-out edges"
        yield f"Recall@{links['k']} on {links['cases']:,} {cases}: {recalls}"
        if "hits_at_10" in (own := links["model"]):
            yield f"Filtered MRR {own['mrr']:.3f} and Hits@10 {own['hits_at_10']:.3f}, asked both ways"
    for name, found in metrics.get("lists", {}).items():
        on_target = f", on {found['target']}" if found.get("target") else ""
        yield f"List {name}{on_target}: {describe(found)}"
    for name, found in metrics.get("live_lists", {}).items():
        yield f"List {name} of {found['version']}, on today's new edges: {describe(found)}"
    if "accuracy" in (labels := metrics.get("labels", {})):
        yield f"Accuracy on {labels['cases']:,} labelled nodes: {labels['accuracy']:.3f}"
