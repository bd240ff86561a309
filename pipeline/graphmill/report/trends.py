"""This run beside the good versions of earlier days."""

import datetime as dt
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphmill.report.charts import Chart, trend_chart
from graphmill.report.numbers import amount, change, number_at, score
from graphmill.store.history import order_of
from graphmill.store.location import Location
from graphmill.store.run import Run

_DAYS = 30


@dataclass(frozen=True)
class Day:
    date: dt.date
    stats: Any  # as in stats.json
    metrics: dict[str, Any]  # by model, as in its metrics.json

    def stat(self, *keys: str) -> float | None:
        return number_at(self.stats, *keys)

    def measure(self, model: str, *keys: str) -> float | None:
        return number_at(self.metrics, model, "evaluation", "metrics", *keys)


class Figure(NamedTuple):
    """One of the numbers at the top of the page."""

    label: str
    value: str
    note: str


def earlier_days(run: Run) -> list[Day]:
    """Oldest first. The last good version of a date stands for it."""
    by_date = {order_of(version)[0]: version for version in run.versions.history().good(before=run.plan.date)}

    def read(date: dt.date) -> Day:
        folder = run.versions.folder(by_date[date])
        metrics = {model: _read_json(folder / f"{model}/metrics.json") for model in run.config.models}
        return Day(date, _read_json(folder / "stats.json"), metrics)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(read, list(by_date)[-_DAYS:]))


def _read_json(file: Location) -> Any:
    """A file that has expired or is damaged leaves a gap in the charts."""
    try:
        return json.loads(file.read())
    except (OSError, ValueError):
        return None


def graph_trends(days: list[Day], types: list[str]) -> list[Chart]:
    rows = {"rows read": ("rows", "read"), "edges": ("num_edges",)}
    nodes = {kind: ("nodes", kind, "count") for kind in types}
    charts = [
        trend_chart(title, {name: {day.date: day.stat(*keys) for day in days} for name, keys in lines.items()})
        for title, lines in (("Rows and edges by day", rows), ("Nodes by day", nodes))
    ]
    return [chart for chart in charts if chart]


def model_trends(days: list[Day], model: str, types: list[str]) -> list[Chart]:
    """The last day is this run's. Scores on another relation are left out, and so is recall at another K."""

    def links(day: Day) -> Any:
        found = day.metrics
        for key in (model, "evaluation", "metrics", "links"):
            found = found[key] if isinstance(found, dict) and isinstance(found.get(key), dict) else {}
        return found

    def held_out(name: str, *settings: str) -> dict[str, dict[dt.date, float | None]]:
        alike = [day for day in days if all(links(day).get(key) == links(days[-1]).get(key) for key in settings)]
        return {
            table: {day.date: day.measure(model, "links", table, name) for day in alike}
            for table in ("model", "popularity")
        }

    accuracy = {
        name: {day.date: day.measure(model, "labels", key) for day in days}
        for name, key in (("model", "accuracy"), ("commonest label", "majority_accuracy"))
    }
    drift = {
        kind: {day.date: number_at(day.metrics, model, "drift", kind, "median_cosine") for day in days}
        for kind in types
    }
    charts = [
        trend_chart(f"Recall@{links(days[-1]).get('k')} by day", held_out("recall", "relation", "k")),
        trend_chart("Matched AUC by day", held_out("matched_auc", "relation")),
        trend_chart("Label accuracy by day", accuracy),
        trend_chart("Cosine to the parent", drift),
    ]
    return [chart for chart in charts if chart]


def key_figures(days: list[Day], k: int) -> list[Figure]:
    today, figures = days[-1], []
    for label, keys in (("Rows read", ("rows", "read")), ("Nodes", ("num_nodes",)), ("Edges", ("num_edges",))):
        if (value := today.stat(*keys)) is not None:
            since = change(value, days[-2].stat(*keys)) if len(days) > 1 else ""
            figures.append(Figure(label, amount(value), since and f"{since} since {days[-2].date:%m-%d}"))
    for model in today.metrics:
        whose = f", {model}" if len(today.metrics) > 1 else ""
        for label, own, baseline, other in (
            (f"Recall@{k}", ("links", "model", "recall"), "popularity", ("links", "popularity", "recall")),
            ("Matched AUC", ("links", "model", "matched_auc"), "popularity", ("links", "popularity", "matched_auc")),
            ("Label accuracy", ("labels", "accuracy"), "commonest label", ("labels", "majority_accuracy")),
        ):
            if (value := today.measure(model, *own)) is not None:
                figures.append(Figure(label + whose, score(value), f"{baseline} {score(today.measure(model, *other))}"))
    return figures
