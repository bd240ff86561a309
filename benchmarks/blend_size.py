"""`blend` from a generated log to every user's list. `python -m benchmarks.blend_size [SIZE ...]`"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.dataset

from benchmarks.click_log import Shop, ndcg
from benchmarks.results import report
from benchmarks.trial import Trial, open_run
from benchmarks.watched import Cost, Watchdog
from graphmill.config.resources import Devices, InputSize
from graphmill.runner.preflight.resources import estimate_resources

SHOPS = {
    "100k": Shop(100_000, 200_000, 2_000_000),
    "300k": Shop(300_000, 60_000, 6_000_000),
    "1m": Shop(1_000_000, 200_000, 20_000_000),
    "10m": Shop(10_000_000, 1_000_000, 200_000_000),
}


def configure(trial: Trial) -> None:
    relation = {"path": "log", "src": "user", "dst": "item", "time": "time", "src_type": "user", "dst_type": "item"}
    lists = {"for_user": {"from": "user", "to": "item", "exclude": "click"}}
    trial.configure({"main": {"algorithm": "blend", "topk": lists}}, edges={"click": relation}, id_type="int")


def quality(trial: Trial, shop: Shop) -> tuple[int, float]:
    """The number of lists, and their NDCG on the next rows."""
    later, lists = shop.next_rows(), pyarrow.dataset.dataset(trial.live / "main/topk/for_user")
    asked = lists.to_table(["id", "neighbors"], pc.field("id").isin(later["user"].unique())).to_pydict()
    return lists.count_rows(), ndcg(dict(zip(asked["id"], asked["neighbors"], strict=True)), later)


def predictions(trial: Trial, shop: Shop) -> dict[str, float]:
    """Those of `graphmill check`, from the exact counts."""
    run, stats = open_run(trial.config), trial.stats()
    nodes, edges = ({name: each["count"] for name, each in stats[key].items()} for key in ("nodes", "edges"))
    size = InputSize(nodes, edges, input_bytes=run.plan.input_bytes, rows=shop.rows, id_bytes=len(str(shop.users)))
    needs = estimate_resources(run.config, size, Devices(1, None, False, ""))
    return {
        "predicted seconds": round(needs.seconds),
        "predicted GB of memory, to fit": round(needs.train_memory / 1e9, 1),
        "predicted GB of disk": round((needs.disk + needs.scratch_disk + needs.temp_disk) / 1e9, 1),
    }


def measure(shop: Shop, folder: Path) -> dict[str, Any]:
    trial, whole = Trial(folder), Cost()
    shop.write(folder / "log")
    configure(trial)
    (watch := Watchdog(trial)).run()
    (num_lists, found), [validation] = quality(trial, shop), trial.metrics()["validation"].values()
    for cost in watch.costs.values():
        whole.include(cost)
    costs = {**watch.costs, "all": whole}
    return {
        **shop._asdict(),
        "lists": num_lists,
        "NDCG@20 on the next rows": found,
        "members": ", ".join(validation["members"]),
        **{f"seconds, {stage}": round(cost.seconds) for stage, cost in costs.items()},
        **{
            f"GB of the largest Python process, {stage}": round(costs[stage].largest_python / 1e9, 1)
            for stage in ("dataset", "baselines", "train", "export", "all")
        },
        "the same with its mapped files": round(whole.largest_resident / 1e9, 1),
        "GB of all processes, without mapped files": round(whole.unmapped / 1e9, 1),
        "GB of disk": round(whole.disk / 1e9, 1),
        **predictions(trial, shop),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["100k", "1m"], help=f"The users: {', '.join(SHOPS)}.")
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--json", type=Path)
    arguments, results = parser.parse_args(), []
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            results.append(measure(SHOPS[size], Path(folder)))
    report(results, arguments.json, sideways=True)


if __name__ == "__main__":
    main()
