"""`blend` beside the ALS of `implicit` and of Spark, from a file to every user's list. `python -m benchmarks.als`

The settings are chosen on a tenth of the users, by the newest of their rows in the log. That is not timed. Both tools
fit the same model, and Spark takes minutes for each try, so it starts from `implicit`'s choice and tunes its penalty.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import blend_size
from benchmarks.click_log import FIRST_TIME, K, Shop, ndcg
from benchmarks.results import report
from benchmarks.trial import Trial
from graphmill.models.recommenders.validation import choose

# With a half-life, as a share of the log, a row's confidence fades with its age.
CHOICES = {"half_life": (None, 0.1, 0.02), "alpha": (30, 300), "rank": (64, 128), "penalty": (10, 100)}
_SPARK_PENALTIES = 0.1, 0.01  # which it multiplies by each row's number of ratings
_VALIDATION_SHARE = 0.003
_SPARE_ENTRIES = 30  # that Spark ranks, since it cannot leave out a user's own items

# From the log's files, the users whose lists are wanted or else all, a folder for those lists, and the settings.
Peer = Callable[..., None]


def implicit_als(
    log: pyarrow.dataset.Dataset, users: Any, out: Path, half_life: float | None, alpha: int, rank: int, penalty: float
) -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    rows, columns, times = (each.to_numpy() for each in log.to_table(["user", "item", "time"]).columns)
    ages = (times.max() - times) / np.ptp(times)
    confidences = alpha * np.exp2(-ages / (half_life or np.inf))
    matrix = sparse.csr_matrix((confidences, (rows.astype(np.int32), columns.astype(np.int32))), dtype=np.float32)
    matrix.data += 1  # as in the paper, and in Spark
    users = np.unique(rows) if users is None else np.intersect1d(users, rows)
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(rank, regularization=penalty, random_state=0)
        model.fit(matrix, show_progress=False)
    best, _ = model.recommend(users, matrix[users], K)
    out.mkdir()
    pq.write_table(
        pa.table({"user": users, "items": pa.FixedSizeListArray.from_arrays(best.ravel(), K)}), out / "all.parquet"
    )


def spark_session() -> Any:
    from pyspark.sql import SparkSession

    conf = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": "8", "spark.ui.enabled": "false"}
    conf |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    conf |= {"spark.ui.showConsoleProgress": "false"}
    return SparkSession.builder.master("local[*]").config(map=dict(conf)).getOrCreate()


def spark_als(
    log: pyarrow.dataset.Dataset, users: Any, out: Path, half_life: float | None, alpha: int, rank: int, penalty: float
) -> None:
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import functions as sql

    session = spark_session()
    rows = session.read.csv(log.files, "user int, item int, time long", header=True).cache()
    first, last = rows.agg(sql.min("time"), sql.max("time")).first()
    fading = sql.pow(0.5, (last - sql.col("time")) / (last - first) / half_life) if half_life else sql.lit(1.0)
    pairs = rows.groupBy("user", "item").agg(sql.sum(fading).alias("rating")).cache()
    settings = {"rank": rank, "regParam": penalty, "alpha": float(alpha), "numUserBlocks": 4, "numItemBlocks": 4}
    model = ALS(implicitPrefs=True, seed=0, **settings).fit(pairs)  # type: ignore[arg-type]
    if users is None:
        best = model.recommendForAllUsers(K + _SPARE_ENTRIES)
    else:
        best = model.recommendForUserSubset(
            session.createDataFrame([[each] for each in users.tolist()], "user int"), K + _SPARE_ENTRIES
        )
    own = pairs.groupBy("user").agg(sql.collect_set("item").alias("own"))
    items = sql.slice(sql.array_except("recommendations.item", "own"), 1, K)
    best.join(own, "user").select("user", items.alias("items")).write.parquet(str(out))
    session.catalog.clearCache()


def read_lists(folder: Path) -> dict[int, list[int]]:
    lists = pq.read_table(folder).to_pydict()
    return dict(zip(lists["user"], lists["items"], strict=True))


def choose_settings(peer: Peer, choices: Mapping[str, Sequence[Any]], shop: Shop, folder: Path) -> dict[str, Any]:
    """The tenth of the users have the same items, and are numbered without gaps."""
    rows = pyarrow.dataset.dataset(folder / "log", format="csv").to_table()
    rows = rows.filter(np.random.default_rng(0).random(shop.users)[rows["user"].to_numpy()] < 0.1)
    rows = rows.set_column(0, "user", pc.subtract(pc.rank(rows["user"], tiebreaker="dense").cast(pa.int64()), 1))
    is_later = pc.field("time") >= FIRST_TIME + round(shop.rows * (1 - _VALIDATION_SHARE))
    pyarrow.csv.write_csv(rows.filter(~is_later), folder / "tenth.csv")
    past, later = pyarrow.dataset.dataset(folder / "tenth.csv", format="csv"), rows.filter(is_later)

    def quality(**settings: Any) -> float:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            peer(past, later["user"].unique().to_numpy(), Path(out) / "lists", **settings)
            print(peer.__name__, settings, found := ndcg(read_lists(Path(out) / "lists"), later), flush=True)
        return found

    return choose(choices, quality)[0]


def measure(shop: Shop, folder: Path, names: list[str]) -> Iterator[dict[str, Any]]:
    shop.write(folder / "log")
    if "blend" in names:
        blend_size.configure(trial := Trial(folder))
        seconds = trial.execute()
        yield {
            "tool": "blend",
            "settings": "",
            "seconds": round(seconds),
            "NDCG@20": blend_size.quality(trial, shop)[1],
        }
    choices: dict[str, Sequence[Any]] = dict(CHOICES)
    for name, peer in (("implicit", implicit_als), ("spark", spark_als)):
        if name in names:
            own = choices | {"penalty": _SPARK_PENALTIES} if name == "spark" else choices
            settings, started = choose_settings(peer, own, shop, folder), time.monotonic()
            choices = {key: (value,) for key, value in settings.items()}
            peer(pyarrow.dataset.dataset(folder / "log", format="csv"), None, folder / name, **settings)
            seconds, found = time.monotonic() - started, ndcg(read_lists(folder / name), shop.next_rows())
            yield {"tool": name, "settings": settings, "seconds": round(seconds), "NDCG@20": found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=["blend", "implicit", "spark"])
    parser.add_argument("--size", choices=blend_size.SHOPS, default="300k")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(list(measure(blend_size.SHOPS[arguments.size], Path(folder), arguments.tools)), arguments.json)


if __name__ == "__main__":
    main()
