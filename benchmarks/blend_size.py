"""`blend` on 20 million rows, a million users and 200,000 items, and on a tenth. `python -m benchmarks.blend_size`"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.results import report
from benchmarks.trial import Trial
from benchmarks.watched import Cost, Watchdog

_ROWS_PER_FILE = 2_000_000
_ITEMS_PER_TASTE = 1000


def write_log(folder: Path, num_users: int, num_items: int, num_rows: int) -> None:
    """Degrees follow power laws. Four rows in five are within the user's taste, whose favourites change with time."""
    folder.mkdir()
    random, tastes = np.random.default_rng(0), max(1, num_items // _ITEMS_PER_TASTE)
    for start in range(0, num_rows, _ROWS_PER_FILE):
        rows = np.arange(start, min(start + _ROWS_PER_FILE, num_rows))
        drawn = (random.random((2, len(rows))) ** [[2], [3]] * [[num_users], [num_items]]).astype(np.int64)
        users = np.where(rows % 10 == 0, rows // 10 % num_users, drawn[0])
        liked = (drawn[1] // tastes + 50 * rows // num_rows) % (num_items // tastes) * tastes + users % tastes
        table = pa.table(
            {"user": users, "item": np.where(random.random(len(rows)) < 0.8, liked, drawn[1]), "time": 10**9 + rows}
        )
        pyarrow.csv.write_csv(table, folder / f"part-{start // _ROWS_PER_FILE:03d}.csv")


def measure(scale: float, scratch: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        trial, whole = Trial(Path(folder)), Cost()
        write_log(trial.folder / "log", *(round(scale * count) for count in (1_000_000, 200_000, 20_000_000)))
        relation = {"path": "log", "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}
        lists = {"for_user": {"from": "user", "to": "item", "exclude": "click"}}
        trial.configure({"main": {"algorithm": "blend", "topk": lists}}, edges={"click": relation}, id_type="int")
        (watch := Watchdog(trial)).run()
        stats, [found] = trial.stats(), trial.metrics()["validation"].values()
        num_lists = len(pq.read_table(trial.live / "main/topk/for_user", columns=["id"]))
    for cost in watch.costs.values():
        whole.include(cost)
    costs = {**watch.costs, "all": whole}
    return {
        "edges": stats["num_edges"],
        "items": stats["nodes"]["item"]["count"],
        "lists": num_lists,
        "validation NDCG@20": found["ndcg"],
        "of the best member": max(each["ndcg"] for each in found["members"].values()),
        **{f"seconds, {stage}": round(cost.seconds) for stage, cost in costs.items()},
        **{f"GB, {stage}": round(costs[stage].memory / 1e9, 1) for stage in ("dataset", "train", "export", "all")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    report([measure(scale, arguments.scratch) for scale in arguments.scales], arguments.json, sideways=True)


if __name__ == "__main__":
    main()
