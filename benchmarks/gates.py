"""How often the default gates stop an ordinary day, and how often a planted fault. `python -m benchmarks.gates DATA`

A real log is replayed day by day through the pipeline, with no setting for any gate. Nothing is accepted by hand. On
some days, each fault is tried before the true input, as far as the last gate.
"""

import argparse
import datetime as dt
import json
import logging
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.results import report
from graphmill.config.loader import make_config
from graphmill.errors import InputError
from graphmill.runner.plan import start_run
from graphmill.runner.runner import Runner
from graphmill.runner.stages import steps_of

_WARM_UP = 7  # days before the first fault


def retail(data: Path) -> pd.DataFrame:
    log = pd.read_csv(data / "online-retail/purchases.csv.gz", dtype=str).dropna()
    log = log[log["Quantity"].astype(int) > 0]
    log = pd.DataFrame(
        {"user": log["CustomerID"], "item": log["StockCode"], "time": pd.to_datetime(log["InvoiceDate"])}
    )
    return log.assign(day=log["time"].dt.date)


def beauty(data: Path) -> pd.DataFrame:
    log = pd.read_csv(data / "amazon-beauty/log.tsv.gz", sep="\t", dtype={"user": str, "item": str})
    log = log[["user", "item"]].assign(time=pd.to_datetime(log["time"], unit="s"))
    return log.assign(day=log["time"].dt.date)


def amazon(data: Path) -> pd.DataFrame:
    """It has a few dozen rows a day, so each month stands for a day."""
    names = ["user", "item", "stars", "time"]
    log = pd.read_csv(data / "amazon-hin/user_item.tsv.gz", sep="\t", names=names, dtype={"user": str, "item": str})
    log = log[["user", "item"]].assign(time=pd.to_datetime(log["time"], unit="s"))
    months = 12 * log["time"].dt.year + log["time"].dt.month
    return log.assign(day=[dt.date(2020, 1, 1) + dt.timedelta(month) for month in months - months.min()])


LOGS: dict[str, Callable[[Path], pd.DataFrame]] = {"retail": retail, "beauty": beauty, "amazon": amazon}


class Shop:
    """A folder with a file for each day, a catalogue, and the pipeline's workdir."""

    def __init__(self, folder: Path, log: pd.DataFrame, algorithm: str, window: int) -> None:
        self._folder, self._algorithm, self._window = folder, algorithm, window
        self.days = {day: rows.drop(columns="day") for day, rows in log.groupby("day")}
        self.items = np.sort(log["item"].unique())
        for day, rows in self.days.items():
            self.save(day, rows)
        self.save_stock(len(self.items))

    def save(self, day: dt.date, rows: pd.DataFrame) -> None:
        rows.to_csv(self._folder / f"{day}.csv", index=False)

    def save_stock(self, count: int) -> None:
        stock = np.where(np.random.default_rng(0).permutation(len(self.items)) < count, "yes", "no")
        pd.DataFrame({"sku": self.items, "in_stock": stock}).to_csv(self._folder / "items.csv", index=False)

    def run(self, day: dt.date, until: str = "publish", algorithm: str | None = None) -> dict[str, Any]:
        """What stopped the run, if anything did, and the model's evaluation."""
        rules = {"exclude": "bought", "where": {"in_stock": "yes"}, "fallback": "popular"}
        model = {
            "algorithm": algorithm or self._algorithm,
            "topk": {"for_user": {"from": "user", "to": "item", **rules}},
        }
        document = {
            "name": "replay",
            "window_days": self._window,
            "edges": {"bought": {"path": "{date}.csv", "time": "time", "src_type": "user", "dst_type": "item"}},
            "nodes": {"item": {"path": "items.csv", "id": "sku"}},
            "models": {"main": model},
            "export": {"shards": 1},
        }
        run, stopped_by = start_run(make_config(document, self._folder, "benchmark"), day), None
        try:
            with Runner(run) as runner:
                for step in steps_of(run, until):
                    runner.execute(step)
        except InputError as error:
            gates = re.findall(r"(?m)^  (\w+) is .*, and the rule is", str(error))
            stopped_by = ", ".join(dict.fromkeys(gates)) or f"{step.stage}: {str(error).splitlines()[0]}"
        evaluation = run.evaluation("main").model_dump() if run.evaluate("main").is_complete() else None
        return {"day": str(day), "stopped_by": stopped_by, "evaluation": evaluation}

    def try_faults(self, day: dt.date) -> dict[str, dict[str, Any]]:
        rows, random, found = self.days[day], np.random.default_rng(day.toordinal()), {}
        users, user_of = np.unique(rows["user"], return_inverse=True)
        wrong_rows = {
            "items shuffled among the rows": rows.assign(item=random.permutation(rows["item"])),
            "user IDs mixed up": rows.assign(user=random.permutation(users)[user_of]),
            "item IDs mixed up": rows.assign(
                item=random.permutation(self.items)[self.items.searchsorted(rows["item"])]
            ),
        }
        for fault, changed in wrong_rows.items():
            self.save(day, changed)
            found[fault] = self.run(day, "compare")
        self.save(day, rows)
        found["model replaced by popular"] = self.run(day, "compare", "popular")
        self.save_stock(len(self.items) // 100)
        found["99% out of stock"] = self.run(day, "compare")
        self.save_stock(len(self.items))
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--log", choices=LOGS, default="retail")
    parser.add_argument("--algorithm", default="blend")
    parser.add_argument("--window", type=int, default=28)
    parser.add_argument("--days", type=int, default=120, help="how many of the log's last days to replay")
    parser.add_argument("--skip", type=int, default=0, help="leave out so many days at the end")
    parser.add_argument("--faults-every", type=int, default=10)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    tried, stopped = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        shop = Shop(Path(scratch), LOGS[arguments.log](arguments.data), arguments.algorithm, arguments.window)
        days = list(shop.days)[: len(shop.days) - arguments.skip][-arguments.days :]
        for number, day in enumerate(days):
            has_faults = number >= _WARM_UP and number % arguments.faults_every == 0
            outcomes = (shop.try_faults(day) if has_faults else {}) | {"an ordinary day": shop.run(day)}
            for kind, outcome in outcomes.items():
                tried[kind] += 1
                stopped[kind] += bool(outcome["stopped_by"])
                print(json.dumps({"input": kind, **outcome}), file=sys.stderr, flush=True)
    report([{"input": kind, "runs": tried[kind], "stopped": stopped[kind]} for kind in tried], arguments.json)


if __name__ == "__main__":
    main()
