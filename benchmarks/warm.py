"""A warm day against a cold one, through the real pipeline. `python -m benchmarks.warm CLICKS`

The clicks are cut, in order of time, into days of equal size. The last day is trained three ways on one graph, and
each is scored on the same held-out edges.
"""

import argparse
import datetime as dt
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import csv

from benchmarks.results import report
from graphmill.config.loader import make_config
from graphmill.runner.plan import start_run
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of

_MODELS = {"cold": {}, "cold_short": {"walks_per_node": 3}, "warm": {"warm_start": True}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clicks", help="tab-separated, with no header: user, item, and the time in the last column")
    parser.add_argument("--window", type=int, default=7)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    table = csv.read_csv(
        arguments.clicks, csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(delimiter="\t")
    )
    table = table.select([0, 1, table.num_columns - 1]).rename_columns(["user", "item", "time"]).sort_by("time")
    days = [dt.date(2026, 1, 1) + dt.timedelta(day) for day in range(arguments.window + 1)]
    click = {"path": "{date}.csv", "time": "time", "src_type": "user", "dst_type": "item"}
    document: dict[str, Any] = {
        "name": "warm",
        "window_days": arguments.window,
        "edges": {"click": click},
        "evaluate": {"holdout": "click", "min_matched_auc": 0},
    }
    with tempfile.TemporaryDirectory() as scratch:
        for day, places in zip(days, np.array_split(np.arange(len(table)), len(days)), strict=True):
            csv.write_csv(table.take(places), f"{scratch}/{day}.csv")
        for day, names in zip(days[-2:], (["warm"], list(_MODELS)), strict=True):
            models = {name: {"algorithm": "deepwalk", **_MODELS[name]} for name in names}
            run = start_run(make_config({**document, "models": models}, Path(scratch), "benchmark"), day)
            with Runner(run) as runner:
                for step in steps_of(run):
                    runner.execute(step)
        rows = []
        for name in _MODELS:
            links, pairs = run.evaluate(name).output.metrics["links"], run.train(name).output.metrics["pairs"]
            rows.append(
                {"start": name, "million pairs": round(pairs / 1e6, 1), "cases": links["cases"], **links["model"]}
            )
        rows.append({**rows[-1], "start": "popularity", "million pairs": 0, **links["popularity"]})
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
