"""The models of edge types on FB15k-237, and on a large generated graph. `python -m benchmarks.edge_types DATA`"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.peers import require_peers, run_peer
from benchmarks.power_law import write_edges
from benchmarks.results import report
from benchmarks.trial import DATE, Trial, open_run
from benchmarks.watched import Watchdog
from graphmill.config import registry
from graphmill.runtime.arrays import Array
from graphmill.store.parts import as_matrix
from graphmill.train.settings.facts import FactSettings

_FACT = {"src": "head", "dst": "tail", "edge_type": "relation", "directed": True}
_NODES, _EDGES, _TYPES = 5_000_000, 20_000_000, 200
_BLOCK = 1000
_DIM = 256


def filtered_ranks(trial: Trial, model: FactSettings, true: pd.DataFrame, asked: pd.DataFrame) -> Array:
    """Ties count against the model, and a fact with an unknown node has no rank."""
    published, types = trial.load(), pq.read_table(trial.live / "main/edge_types.parquet")
    ids, vectors, names = pd.Index(published.ids()), published.vectors(), pd.Index(types["name"].to_pylist())
    true, known = (each[each["head"].isin(ids) & each["tail"].isin(ids)] for each in (true, asked))
    ranks = [np.inf] * 2 * (len(asked) - len(known))
    for asking, answering, way in (("head", "tail", "forward"), ("tail", "head", "backward")):
        answers, by_question = ids.get_indexer(true[answering]), true.groupby([asking, "relation"]).indices
        for block in (known[start : start + _BLOCK] for start in range(0, len(known), _BLOCK)):
            edges = as_matrix(types[way])[names.get_indexer(block["relation"])]
            queries = model.query(vectors[ids.get_indexer(block[asking])], edges, np.hstack)
            cases = zip(block[asking], block["relation"], ids.get_indexer(block[answering]), strict=True)
            for scores, (node, relation, answer) in zip(queries @ vectors.T, cases, strict=True):
                own = scores[answer]
                scores[answers[by_question[node, relation]]] = -np.inf
                ranks.append(1 + np.count_nonzero(scores >= own))
    return np.array(ranks)


def read_facts(data: Path) -> dict[str, pd.DataFrame]:
    splits = "train", "valid", "test"
    return {name: pd.read_csv(data / f"fb15k-237/{name}.tsv.gz", sep="\t", dtype=str) for name in splits}


def quality(trial: Trial, data: Path, algorithm: str, split: str) -> dict[str, Any]:
    facts, settings = read_facts(data), {"algorithm": algorithm, "dim": _DIM}
    trial.run({"main": settings}, edges={"fact": {"path": str(data.absolute() / "fb15k-237/train.tsv.gz"), **_FACT}})
    model, metrics = registry.parse(settings), trial.metrics()
    assert isinstance(model, FactSettings)
    ranks = filtered_ranks(trial, model, pd.concat(facts.values()), facts[split])
    return {
        "model": algorithm,
        "MRR": round(float(np.mean(1 / ranks)), 3),
        "Hits@10": round(float(np.mean(ranks <= 10)), 3),
        "seconds": round(trial.seconds),
        "facts a second": round(metrics["examples"] / metrics["seconds"]),
    }


def with_pykeen(folder: Path, data: Path, epochs: int, split: str) -> dict[str, Any]:
    files = {}
    for name, facts in read_facts(data).items():
        files[name] = folder / f"{name}.tsv"
        facts[["head", "relation", "tail"]].to_csv(files[name], sep="\t", header=False, index=False)
    measured = run_peer("pykeen", "train", files=files, split=split, dim=_DIM, epochs=epochs)
    return {
        "model": f"PyKEEN's ComplEx, to epoch {epochs}",
        **{name: round(measured[name], 3) for name in ("MRR", "Hits@10")},
        "seconds": round(measured["seconds"]),
        "facts a second": round(measured["facts"] / measured["seconds"]),
    }


def size(trial: Trial, steps: int) -> dict[str, Any]:
    """`check` prints what it predicts, before the run."""
    write_edges(trial.folder / "pairs", _NODES, _NODES, _EDGES, seed=0)
    for number, path in enumerate(sorted((trial.folder / "pairs").iterdir())):
        names = pyarrow.csv.ReadOptions(column_names=["head", "tail"])
        pairs = pyarrow.csv.read_csv(path, names, pyarrow.csv.ParseOptions(delimiter="\t"))
        types = pa.array(np.random.default_rng(number).integers(_TYPES, size=len(pairs)))
        pq.write_table(pairs.append_column("relation", types), trial.folder / f"facts-{number}.parquet")
    model = {"algorithm": "complex", "dim": 128, "epochs": 1, "max_steps": steps}
    trial.configure({"main": model}, edges={"fact": {"path": "facts-*.parquet", **_FACT}})
    subprocess.run(trial.command("check", f"--date={DATE}"), check=True, stdout=sys.stderr)
    (watch := Watchdog(trial)).run()
    metrics = open_run(trial.config).train("main").output.metrics
    return {
        "facts a second": round(metrics["examples"] / metrics["seconds"]),
        "GB in training": round(watch.costs["train"].largest_python / 1e9, 1),
        **{f"{stage} s": round(cost.seconds) for stage, cost in watch.costs.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("algorithms", nargs="*", default=["complex", "distmult", "transe"])
    parser.add_argument("--validation", action="store_true", help="score the validation facts, and not the test facts")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--large", type=int, metavar="STEPS", help="train so many steps on the generated graph instead")
    either.add_argument("--pykeen", type=int, metavar="EPOCHS", help="also train PyKEEN's ComplEx")
    parser.add_argument("--json", type=Path)
    arguments, results = parser.parse_args(), []
    split = "valid" if arguments.validation else "test"
    if arguments.pykeen:
        require_peers()
    for algorithm in ["complex"] if arguments.large else arguments.algorithms:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder))
            results.append(
                size(trial, arguments.large) if arguments.large else quality(trial, arguments.data, algorithm, split)
            )
    if arguments.pykeen:
        with tempfile.TemporaryDirectory() as folder:
            results.append(with_pykeen(Path(folder), arguments.data, arguments.pykeen, split))
    report(results, arguments.json)


if __name__ == "__main__":
    main()
