"""How long `blend` takes to answer one request, at 200,000 items. `python -m benchmarks.request_time`"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
from threadpoolctl import threadpool_limits

from benchmarks.blend_size import SHOPS
from benchmarks.click_log import Shop
from benchmarks.results import report
from benchmarks.trial import Trial

_REQUESTS = 500


def publish(shop: Shop, trial: Trial, folder: Path) -> None:
    shop.write(folder / "log")
    items = np.arange(shop.items)
    pyarrow.csv.write_csv(
        pa.table({"item": items, "in_stock": items % 10 > 0, "brand": items % 500}), folder / "items.csv"
    )
    relation = {"path": "log", "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}
    rules = {"exclude": "click", "where": {"in_stock": True}, "max_per": {"brand": 3}}
    models = {"main": {"algorithm": "blend", "topk": {"for_user": {"from": "user", "to": "item", **rules}}}}
    trial.configure(
        models, edges={"click": relation}, nodes={"item": {"path": "items.csv", "id": "item"}}, id_type="int"
    )
    trial.execute()


def measure(shop: Shop, trial: Trial) -> Iterator[dict[str, Any]]:
    rows, before = shop.next_rows(), psutil.Process().memory_info().rss
    users, items, model = rows["user"].to_pylist(), rows["item"].to_pylist(), trial.load()
    requests: dict[str, Callable[[int], object]] = {
        "a cart of three": lambda at: model.recommend([items[at : at + 3]]),
        "a known user and one new click": lambda at: model.recommend([[items[at]]], users=[users[at]]),
        "a page of 50 for a known user": lambda at: model.rank(users[at], items[at : at + 50]),
    }
    for name, request in requests.items():
        times = [time.perf_counter()]
        for at in range(_REQUESTS):
            request(at)
            times.append(time.perf_counter())
        first, *others = 1000 * np.diff(times)
        yield {
            "request": name,
            "first, ms": round(first),
            "median, ms": round(float(np.median(others)), 1),
            "99th percentile, ms": round(float(np.quantile(others, 0.99)), 1),
            "MB held": round((psutil.Process().memory_info().rss - before) / 1e6),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SHOPS, default="100k", help="The users.")
    parser.add_argument("--keep", type=Path, help="A folder for the version, which is used again if it has one.")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, shop = arguments.keep or Path(temporary), SHOPS[arguments.size]
        folder.mkdir(exist_ok=True)
        if not ((trial := Trial(folder)).home / "current.json").exists():
            publish(shop, trial, folder)
        with threadpool_limits(1):  # as in a server, whose cores answer other requests
            report(list(measure(shop, trial)), arguments.json)


if __name__ == "__main__":
    main()
