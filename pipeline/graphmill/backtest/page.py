"""The backtest's page."""

from dataclasses import replace

from graphmill.backtest.day import MODEL
from graphmill.backtest.replay import Backtest
from graphmill.backtest.scoreboard import ListResult
from graphmill.backtest.segments import ALL, SEGMENTS
from graphmill.backtest.timelines import DAY
from graphmill.backtest.verdict import RIVALS
from graphmill.report.charts import Chart, trend_chart
from graphmill.report.page import render

_MEASURES = {"ndcg": "NDCG", "recall": "Recall"}


def render_backtest(backtest: Backtest) -> str:
    lists = backtest.result.lists
    return render(
        "backtest.html",
        backtest=backtest,
        titles={name: _titles(each) for name, each in lists.items()},
        charts={name: _charts(each) for name, each in lists.items()},
        segments=SEGMENTS,
        one_day=DAY,
    )


def _titles(found: ListResult) -> dict[str, str]:
    return {name: title for name, title in {MODEL: "graphmill", **RIVALS}.items() if name in found.segments[ALL]}


def _charts(found: ListResult) -> list[Chart]:
    """None for a single day."""
    charts = []
    for measure, label in _MEASURES.items():
        series = {
            title: {date + DAY: day[name][measure] for date, day in found.by_date.items()}
            for name, title in _titles(found).items()
        }
        if chart := trend_chart(f"{label}@{found.k} by day", series):
            charts.append(replace(chart, x_title="the day that was scored", y_title=f"{label}@{found.k}"))
    return charts
