"""The whole pipeline at 8 and 13 million nodes. `python -m benchmarks.size [line metapath fastrp graphsage]`

`line` runs at a tenth of its size first, to show how each stage grows. The scratch folder needs 60 GB.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.power_law import write_edges
from benchmarks.results import report
from benchmarks.trial import DATE, Trial, open_run
from benchmarks.watched import Cost, Watchdog
from graphmill.store.parts import as_matrix
from graphmill.store.tables import read_rows

_CHECKPOINT_SECONDS = 60  # at full size, until the kill
_NEURAL_STEPS = 30
_FORETOLD = r"memory about (.+?) to train and up to (.+?) for a .*?disk about (.+?) for a run.*?scratch about (.+?) for"
_STAGES = ("validate", "dataset", "walks", "train", "evaluate", "export", "publish")
_UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}


def line(trial: Trial, scale: float) -> Watchdog:
    """Every process is killed after the first checkpoint, and the run is started again."""
    num_nodes = round(8_428_196 * scale)
    write_edges(trial.folder / "link", num_nodes, num_nodes, round(40_000_000 * scale), 0)
    models, settings = {"main": {"algorithm": "line", "epochs": 5}}, {"edges": {"link": {"path": "link"}}}
    settings["max_id"], watch = num_nodes - 1, Watchdog(trial)
    trial.configure(models, **settings, train={"processes": 2, "checkpoint_seconds": _CHECKPOINT_SECONDS * scale})
    _require(watch.run(lambda: any(trial.home.glob("checkpoints/main/*/manifest.json"))), "no checkpoint was written")
    trial.configure(models, **settings, train={"processes": 2})
    watch.run()
    _require(trial.metrics()["resumes"] == 1, "training did not resume")
    _require_whole(trial, {"node": num_nodes})
    return watch


def _write_shop(trial: Trial, scale: float) -> tuple[dict[str, int], dict[str, Any]]:
    """The nodes' counts, and the config's `edges`."""
    counts = {"user": round(9_806_619 * scale), "item": round(4_000_000 * scale)}
    relations = {"click": 20_000_000, "cart": 10_000_000, "buy": 10_000_000}
    for seed, (name, rows) in enumerate(relations.items()):
        write_edges(trial.folder / name, *counts.values(), round(rows * scale), seed)
    return counts, {name: {"path": name, "src_type": "user", "dst_type": "item"} for name in relations}


def graphsage(trial: Trial, scale: float) -> Watchdog:
    """On the graph of `metapath`, for some steps. Every node's vector is then computed and exported."""
    counts, edges = _write_shop(trial, scale)
    model = {"algorithm": "graphsage", "max_steps": round(_NEURAL_STEPS * scale)}
    trial.configure({"main": model}, edges=edges, id_type="int", train={"device": "cpu"})
    (watch := Watchdog(trial)).run()
    _require_whole(trial, counts)
    return watch


def metapath(trial: Trial, scale: float) -> Watchdog:
    """Two types of node and three relations, with one walk from each node."""
    counts, edges = _write_shop(trial, scale)
    paths = ["user -click-> item -click-> user", "item -click-> user -cart-> item -buy-> user -click-> item"]
    model = {"algorithm": "metapath2vec", "walk_length": 24, "window": 3, "negatives": 10, "walks_per_node": 1}
    trial.configure({"main": {**model, "metapaths": paths}}, edges=edges, id_type="int")
    (watch := Watchdog(trial)).run()
    _require_whole(trial, counts)
    return watch


def fastrp(trial: Trial, scale: float) -> Watchdog:
    """On the graph of `line`."""
    num_nodes = round(8_428_196 * scale)
    write_edges(trial.folder / "link", num_nodes, num_nodes, round(40_000_000 * scale), 0)
    trial.configure({"main": {"algorithm": "fastrp"}}, edges={"link": {"path": "link"}}, max_id=num_nodes - 1)
    (watch := Watchdog(trial)).run()
    _require_whole(trial, {"node": num_nodes})
    return watch


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"failed: {otherwise}")


def _require_whole(trial: Trial, counts: dict[str, int]) -> None:
    """`verify` passes, each ID is exported once, and each exported row equals the one that training saved last."""
    subprocess.run(trial.command("verify"), check=True, stdout=sys.stderr)
    run = open_run(trial.config)
    trained = run.train("main")
    for kind in run.graph.types:
        row, ids = kind.first_row, []
        for path in sorted((trial.live / "main/embeddings" / kind.name).glob("*.parquet")):
            part = pq.read_table(path)
            saved = read_rows(trained.folder, trained.output.tables, *trained.output.vectors, row, row + len(part))
            _require(np.array_equal(as_matrix(part["vector"]), saved), f"{path} differs from the trained table")
            row += len(part)
            ids.append(part["id"].to_numpy())
        _require(np.array_equal(np.sort(np.concatenate(ids)), np.arange(counts[kind.name])), "IDs are missing")


def _foretold(trial: Trial) -> list[float]:
    said = subprocess.run(trial.command("check", f"--date={DATE}"), stdout=subprocess.PIPE, text=True).stdout
    print(said, file=sys.stderr)
    found = re.search(_FORETOLD, " ".join(said.split()))
    assert found, said
    return [float(number) * _UNITS[unit] for number, unit in map(str.split, found.groups())]


def _compile_kernels() -> None:
    """Otherwise the run at a tenth would pay for compiling them, and every stage would seem to grow less."""
    with tempfile.TemporaryDirectory() as folder:
        write_edges(Path(folder) / "link", 1000, 1000, 5000, 0)
        Trial(Path(folder), ranks=2).run(
            {"main": {"algorithm": "line"}, "other": {"algorithm": "fastrp"}}, edges={"link": {"path": "link"}}
        )


def measure(name: str, scale: float, scratch: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        trial, whole = Trial(Path(folder)), Cost()
        costs = {"line": line, "metapath": metapath, "fastrp": fastrp, "graphsage": graphsage}[name](trial, scale).costs
        stats, stored = trial.stats(), sum(path.stat().st_size for path in trial.home.rglob("*"))
        train_memory, spark_memory, disk, scratch_disk = _foretold(trial)
        metrics = trial.metrics()
    for cost in costs.values():
        whole.include(cost)
    in_spark = [costs[stage] for stage in ("validate", "dataset", "walks")]
    sizes = {
        "Spark, all processes": max(each.memory for each in in_spark),
        "Spark, foretold": spark_memory,
        "Spark, the driver's Python": max(each.own_memory for each in in_spark),
        "train": costs["train"].memory,
        "train, without mapped files": costs["train"].unmapped,
        "train, foretold": train_memory,
        "export": costs["export"].memory,
        "stored": stored,
        "stored, foretold": disk,
        "scratch, peak": max(each.scratch for each in in_spark),
        "scratch, foretold": scratch_disk,
        "disk, peak in Spark": max(each.disk for each in in_spark),
        "disk, peak in training": costs["train"].disk,
        "disk, peak": whole.disk,
    }
    return {
        "run": name,
        "nodes": stats["num_nodes"],
        "rows": stats["rows"]["read"],
        "million pairs": round(metrics.get("pairs", 0) / 1e6),
        "seconds, the fit alone": round(metrics["seconds"]),
        **{f"seconds, {stage}": round(costs[stage].seconds, 1) for stage in _STAGES},
        "seconds, all": round(whole.seconds),
        **{f"GB, {what}": round(size / 1e9, 2) for what, size in sizes.items()},
    }


def main() -> None:
    runs = {"line": (0.1, 1), "metapath": (1,), "fastrp": (1,), "graphsage": (1,)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(runs), help=" or ".join(runs))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the nodes and the rows")
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    _compile_kernels()
    rows = [measure(name, each * arguments.scale, arguments.scratch) for name in arguments.runs for each in runs[name]]
    report(rows, arguments.json, sideways=True)


if __name__ == "__main__":
    main()
