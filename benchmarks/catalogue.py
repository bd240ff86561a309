"""`blend` on Amazon Beauty, with and without the items' titles and attributes. `python -m benchmarks.catalogue DATA`"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.recommenders import K, by_time, measure
from benchmarks.results import report
from benchmarks.trial import Trial, read_rows

_LAST_ITEM_K = 10


def next_period(trial: Trial, log: list[list[str]], features: dict[str, Any]) -> dict[str, float]:
    """The lists are made from the first 90% of the log, in no order, and scored on the rest."""
    case = by_time([(user, item, int(at)) for user, item, at, *_ in log])
    path = trial.write("log.tsv", np.random.default_rng(0).permutation(case.past).tolist())
    edges = {"did": {"path": path, "src_type": "user", "dst_type": "item", "time": 2}}
    lists = {"for_user": {"from": "user", "to": "item", "k": K, "exclude": ["did"]}}
    trial.run({"main": {"algorithm": "blend", "topk": lists}}, edges=edges, features=features)
    return measure(case, trial.lists("for_user"))


def last_item(trial: Trial, log: list[list[str]], features: dict[str, Any]) -> dict[str, float]:
    """The papers' test. The model learns from all but each user's last two items, and is asked for the last."""
    by_user = defaultdict(list)
    for user, item, *_ in sorted(log, key=lambda row: int(row[3])):
        by_user[user].append(item)
    sequences = list(by_user.values())
    path = trial.write("train.txt", [[" ".join(items[:-2])] for items in sequences])
    trial.run({"main": {"algorithm": "blend"}}, sessions={"path": path, "format": "lines"}, features=features)
    lists = trial.load().recommend([items[:-1] for items in sequences], _LAST_ITEM_K, exclude_seen=True)
    places = np.array(
        [
            place
            for items, found in zip(sequences, lists, strict=True)
            for place, (item, _) in enumerate(found)
            if str(item) == items[-1]
        ]
    )
    return {
        f"Recall@{_LAST_ITEM_K}": round(len(places) / len(sequences), 4),
        f"NDCG@{_LAST_ITEM_K}": round(float(np.sum(1 / np.log2(places + 2))) / len(sequences), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    folder, rows = arguments.data.resolve() / "amazon-beauty", []
    log = read_rows(folder / "log.tsv.gz")[1:]
    catalogue = {"item": {"path": str(folder / "items.tsv.gz"), "id": "item", "text": "title", "bags": "attributes"}}
    for case in (next_period, last_item):
        for name, features in (("none", {}), ("titles and attributes", catalogue)):
            with tempfile.TemporaryDirectory() as scratch:
                trial = Trial(Path(scratch))
                figures = ", ".join(f"{key} {value}" for key, value in case(trial, log, features).items())
                rows.append(
                    {"case": case.__name__, "features": name, "quality": figures, "seconds": round(trial.seconds)}
                )
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
