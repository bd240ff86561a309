"""The recommenders on public data, beside `implicit`. `python -m benchmarks.recommenders DATA [NAME ...]`"""

import argparse
import csv
import datetime as dt
import gzip
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.results import report
from benchmarks.trial import Trial, open_run, read_rows

K = 20
OURS = ("blend", "graph_filter", "ease", "item_knn", "popular")
Lists = dict[str, list[str]]


class Case(NamedTuple):
    past: list[tuple]  # user, item and perhaps time
    later: list[tuple]
    repeats: bool = False
    algorithms: tuple[str, ...] = OURS


def by_time(log: list[tuple], repeats: bool = False) -> Case:
    cut = np.quantile([row[2] for row in log], 0.9)
    return Case([row for row in log if row[2] < cut], [row for row in log if row[2] >= cut], repeats)


def amazon(data: Path) -> Case:
    return by_time([(user, item, int(at)) for user, item, _, at in read_rows(data / "amazon-hin/user_item.tsv.gz")])


def retail(data: Path, repeats: bool = False) -> Case:
    with gzip.open(data / "online-retail/purchases.csv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["CustomerID"] and int(row["Quantity"]) > 0]
    times = (int(dt.datetime.fromisoformat(f"{row['InvoiceDate']}Z").timestamp()) for row in rows)
    return by_time([(row["CustomerID"], row["StockCode"], at) for row, at in zip(rows, times, strict=True)], repeats)


def retail_again(data: Path) -> Case:
    return retail(data, repeats=True)


def gowalla(data: Path) -> Case:
    train, test = (
        [(user, item) for user, items in read_rows(data / f"gowalla/{name}.tsv.gz") for item in items.split()]
        for name in ("train", "test")
    )
    return Case(train, test, algorithms=("blend", "graph_filter", "item_knn"))


def ours(case: Case) -> Iterator[tuple[str, Lists, float]]:
    """One run after another, on the same graph. The seconds are for fitting and for making every user's list."""
    with tempfile.TemporaryDirectory() as folder:
        trial, timed = Trial(Path(folder)), {"time": 2} if len(case.past[0]) > 2 else {}
        edges = {"did": {"path": trial.write("log.tsv", case.past), "src_type": "user", "dst_type": "item", **timed}}
        lists = {"for_user": {"from": "user", "to": "item", "k": K, "exclude": [] if case.repeats else ["did"]}}
        gates = {"accept": ["low_coverage"]}  # or `popular` could not follow a personal model
        for algorithm in case.algorithms:
            models = {"main": {"algorithm": algorithm, "topk": lists}}
            trial.run(models, edges=edges, evaluate=gates, export={"shards": 1})
            run = open_run(trial.config)
            stages = run.train("main"), run.baselines("main"), run.list_plan("main"), run.export(0)
            yield (
                algorithm,
                trial.lists("for_user"),
                sum(stage.manifest.seconds for stage in stages if stage.is_complete()),
            )


def peers(case: Case) -> Iterator[tuple[str, Lists, float]]:
    """Each at several settings, of which the table shows the best on the test part."""
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import CosineRecommender

    users, rows = np.unique([row[0] for row in case.past], return_inverse=True)
    items, columns = np.unique([row[1] for row in case.past], return_inverse=True)
    matrix = sparse.csr_matrix((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32)))).sign()
    with threadpool_limits(1, "blas"):  # as implicit asks
        models = [("implicit's item-kNN", CosineRecommender(K=count)) for count in (50, 200)] + [
            ("implicit's ALS", AlternatingLeastSquares(128, regularization=penalty, alpha=alpha, random_state=0))
            for penalty, alpha in ((20, 3), (40, 10), (100, 30))
        ]
        for name, model in models:
            started = time.monotonic()
            model.fit(matrix, show_progress=False)
            best, _ = model.recommend(np.arange(len(users)), matrix, K, filter_already_liked_items=not case.repeats)
            seconds = time.monotonic() - started
            yield name, {user: items[row[row >= 0]].tolist() for user, row in zip(users, best, strict=True)}, seconds


def measure(case: Case, lists: Lists) -> dict[str, float]:
    seen, wanted = defaultdict(set), defaultdict(set)
    for user, item, *_ in case.past:
        seen[user].add(item)
    for user, item, *_ in case.later:
        if user in seen and (case.repeats or item not in seen[user]):
            wanted[user].add(item)
    gains, recalls, ndcgs = 1 / np.log2(np.arange(2, K + 2)), [], []
    for user, items in wanted.items():
        hits = [place for place, item in enumerate(lists.get(user, [])) if item in items]
        recalls.append(len(hits) / len(items))
        ndcgs.append(gains[hits].sum() / gains[: len(items)].sum())
    return {f"NDCG@{K}": round(float(np.mean(ndcgs)), 4), f"Recall@{K}": round(float(np.mean(recalls)), 4)}


def main() -> None:
    cases = {each.__name__: each for each in (amazon, retail, retail_again, gowalla)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(cases)}; by default, all")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.names or cases:
        case, best = cases[name](arguments.data), {}
        for model, lists, seconds in (*ours(case), *peers(case)):
            row = {"data": name, "model": model, **measure(case, lists), "seconds": round(seconds, 1)}
            best[model] = max(row, best.get(model, row), key=lambda each: each[f"NDCG@{K}"])
        rows += best.values()
    report(rows, arguments.json)


if __name__ == "__main__":
    main()
