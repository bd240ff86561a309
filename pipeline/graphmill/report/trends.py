"""This run beside the good versions of earlier days."""

import datetime as dt
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphmill.config.evaluate import MIN_USERS
from graphmill.config.schema import Config
from graphmill.evaluate.findings import BASELINES
from graphmill.report.charts import Chart, trend_chart
from graphmill.report.numbers import amount, change, number_at, score
from graphmill.store.location import Location
from graphmill.store.versions import Versions

_DAYS = 30
_ROWS, _EDGES = ("rows", "read"), ("num_edges",)
_CLICKS, _SESSIONS, _EXAMPLES = ("sessions", "clicks", "read"), ("sessions", "count"), ("sessions", "num_examples")


@dataclass(frozen=True)
class Day:
    date: dt.date
    stats: Any  # as in stats.json
    metrics: dict[str, Any]  # by model, as in its metrics.json
    rows: dict[str, int] = field(default_factory=dict)  # by input with a date: of this day alone, and not its window
    volume_accepted: str | None = None

    def stat(self, *keys: str) -> float | None:
        return number_at(self.stats, *keys)

    def measure(self, model: str, *keys: str) -> float | None:
        return number_at(self.metrics, model, "evaluation", "metrics", *keys)

    def measures(self, model: str, kind: str) -> dict[str, Any]:
        found = self.metrics
        for key in (model, "evaluation", "metrics", kind):
            found = found[key] if isinstance(found.get(key), dict) else {}
        return found


class Figure(NamedTuple):
    """One of the numbers at the top of the page."""

    label: str
    value: str
    note: str


def read_days(versions: Versions, by_date: dict[dt.date, str], models: list[str]) -> list[Day]:
    """The latest of these versions, oldest first."""

    def read(date: dt.date) -> Day:
        folder = versions.folder(by_date[date])
        metrics = {model: _read_json(folder / f"{model}/metrics.json") for model in models}
        manifest = _read_json(folder / "manifest.json")
        volume = (manifest.get("day_rows", {}), manifest.get("volume_accepted")) if isinstance(manifest, dict) else ()
        return Day(date, _read_json(folder / "stats.json"), metrics, *volume)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(read, list(by_date)[-_DAYS:]))


def _read_json(file: Location) -> Any:
    """A file that has expired or is damaged leaves a gap in the charts."""
    try:
        return json.loads(file.read())
    except (OSError, ValueError):
        return None


def volume_trends(days: list[Day]) -> list[Chart]:
    """Each input has a chart of its own, or a large one would flatten the others."""
    notes = {
        day.date: f"the volume gate was overridden. The reason given: {day.volume_accepted}"
        for day in days
        if day.volume_accepted
    }
    charts = [
        trend_chart(f"Rows of each day: {name}", {name: {day.date: day.rows.get(name) for day in days}}, "rows", notes)
        for name in (days[-1].rows if days else ())
    ]
    return [chart for chart in charts if chart]


def graph_trends(days: list[Day], config: Config) -> list[Chart]:
    span = f"in the window of {config.window_days} days" if config.window_days > 1 else "by day"

    def chart(what: str, unit: str, lines: dict[str, tuple[str, ...]]) -> Chart | None:
        series = {name: {day.date: day.stat(*keys) for day in days} for name, keys in lines.items()}
        return trend_chart(f"{what} {span}", series, unit)

    clicks = {"read": _CLICKS, "examples": _EXAMPLES, "sessions": _SESSIONS}
    charts = [
        chart("Rows and edges", "rows or edges", {"rows read": _ROWS, "edges": _EDGES}) if config.edges else None,
        chart("Clicks", "count", clicks) if config.sessions else None,
        chart("Nodes", "nodes", {kind: ("nodes", kind, "count") for kind in config.node_types}),
    ]
    return [each for each in charts if each]


def model_trends(days: list[Day], model: str, types: list[str]) -> list[Chart]:
    """The last day is this run's. Scores on another target are left out, and so is recall at another K."""

    def links(day: Day) -> Any:
        return day.measures(model, "links")

    def list_quality(name: str) -> Chart | None:
        k = days[-1].measure(model, "lists", name, "k")
        targets = [day.measures(model, "lists").get(name, {}).get("target") for day in days]
        alike = [
            day
            for day, target in zip(days, targets, strict=True)
            if target == targets[-1] and day.measure(model, "lists", name, "k") == k
        ]
        series = {
            label: {day.date: day.measure(model, "lists", name, table, "ndcg") for day in alike}
            for table, label in {"model": "model", **BASELINES}.items()
        }
        return trend_chart(f"NDCG@{k} of the list {name} by day", series, f"NDCG@{k}")

    def held_out(name: str, *settings: str) -> dict[str, dict[dt.date, float | None]]:
        alike = [day for day in days if all(links(day).get(key) == links(days[-1]).get(key) for key in settings)]
        tables = {"model": "model", "popularity": "popularity"}
        if "item_knn" in links(days[-1]):
            tables["item-kNN"] = "item_knn"
        return {
            label: {day.date: day.measure(model, "links", table, name) for day in alike}
            for label, table in tables.items()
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
        *map(list_quality, days[-1].measures(model, "lists")),
        trend_chart(
            f"Recall@{links(days[-1]).get('k')} by day", held_out("recall", "relation", "target", "k"), "recall"
        ),
        trend_chart(f"MRR@{links(days[-1]).get('k')} by day", held_out("mrr", "relation", "k"), "MRR")
        if _is_next_item(days[-1], model)
        else trend_chart("Matched AUC by day", held_out("matched_auc", "relation", "target"), "matched AUC"),
        trend_chart("Label accuracy by day", accuracy, "accuracy"),
        trend_chart("Cosine to the parent", drift, "median cosine"),
    ]
    return [chart for chart in charts if chart]


def direction(days: list[Day], model: str) -> str:
    """Which way the last day's quality has moved. Only scores on the same cases can tell."""
    today = days[-1]
    if any("against_live" in each for each in today.measures(model, "lists").values()):
        return " ".join(_list_direction(name, each) for name, each in today.measures(model, "lists").items())
    now, before = (today.measure(model, "links", table, "recall") for table in ("model", "previous"))
    links, cases = today.measures(model, "links"), today.measure(model, "links", "cases")
    if (now is None or not cases) and today.measures(model, "lists"):
        return "No earlier version could be scored on the same users."
    if now is None or not cases:
        return "Its recall was not measured, so which way it moves is not known."
    if before is None:
        return f"Recall@{links.get('k')} is {score(now)}. No earlier version could be scored on the same cases."
    noise = 1.96 * ((now * (1 - now) + before * (1 - before)) / cases) ** 0.5
    verdict = "about the same as" if abs(now - before) <= noise else "better than" if now > before else "worse than"
    moved = "rose" if now > before else "fell" if now < before else "went"
    return (
        f"It is {verdict} version {links.get('previous_version')}: on the same {amount(cases)} cases, "
        f"Recall@{links.get('k')} {moved} from {score(before)} to {score(now)}, and up to {score(noise)} may be noise. "
        "That version was scored again on these newer cases, so its figure differs from its own point in the chart."
    )


def _list_direction(name: str, found: dict[str, Any]) -> str:
    live = found.get("against_live", {})
    if live.get("users", 0) < MIN_USERS:
        return f"Too few users tell how list {name} compares with the version before."
    now, before = live["ndcg"], live["other_ndcg"]
    verdict = (
        "about the same as" if abs(now - before) <= live["margin"] else "better than" if now > before else "worse than"
    )
    return (
        f"List {name} is {verdict} that of version {live['version']}: on the same {amount(live['users'])} users, "
        f"NDCG@{found['k']} is {score(now)} against {score(before)}, and up to {score(live['margin'])} may be noise."
    )


def _is_next_item(day: Day, model: str) -> bool:
    return day.measure(model, "links", "item_knn", "recall") is not None


def key_figures(days: list[Day], config: Config) -> list[Figure]:
    counts: dict[str, tuple[str, ...]] = {}
    if config.edges:
        counts |= {"Rows read": _ROWS, "Nodes": ("num_nodes",), "Edges": _EDGES}
    if config.sessions:
        counts |= {"Clicks read": _CLICKS, "Sessions": _SESSIONS, "Items": ("sessions", "num_items")}
    today, figures = days[-1], []
    before = days[-2] if len(days) > 1 else Day(today.date, None, {})
    values = {label: (today.stat(*keys), before.stat(*keys)) for label, keys in counts.items()}
    if config.window_days > 1:  # whose total would hide a thin day
        own = {f"Day's rows, {name}": (rows, before.rows.get(name)) for name, rows in today.rows.items()}
        values = own | {label.replace(" read", " in the window"): pair for label, pair in values.items()}
    for label, (value, earlier) in values.items():
        if value is not None:
            since = change(value, earlier)
            figures.append(Figure(label, amount(value), since and f"{since} since {before.date:%m-%d}"))
    for model in today.metrics:
        whose = f", {model}" if len(today.metrics) > 1 else ""
        figures += [each._replace(label=each.label + whose) for each in _scores(today, model, config.evaluate.k)]
    return figures


def _scores(today: Day, model: str, k: int) -> Iterator[Figure]:
    if _is_next_item(today, model):
        measures, baseline, table = {f"Recall@{k}": "recall", f"MRR@{k}": "mrr"}, "item-kNN", "item_knn"
    else:
        measures, baseline, table = {f"Recall@{k}": "recall", "Matched AUC": "matched_auc"}, "popularity", "popularity"
    for label, name in measures.items():
        if (value := today.measure(model, "links", "model", name)) is not None:
            yield Figure(label, score(value), f"{baseline} {score(today.measure(model, 'links', table, name))}")
    for name, found in () if today.measures(model, "links") else today.measures(model, "lists").items():
        popularity = number_at(found, "popularity", "ndcg")
        yield Figure(f"NDCG@{found['k']} of {name}", score(found["model"]["ndcg"]), f"popularity {score(popularity)}")
    if (value := today.measure(model, "labels", "accuracy")) is not None:
        commonest = today.measure(model, "labels", "majority_accuracy")
        yield Figure("Label accuracy", score(value), f"commonest label {score(commonest)}")
