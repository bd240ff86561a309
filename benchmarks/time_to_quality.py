"""Quality against seconds from file to vectors, beside every peer. `python -m benchmarks.time_to_quality DATA/cnr-2000`

Each tool is one process that is timed from outside, start-up included. gensim and MLlib cannot make walks, so they get
graphmill's for nothing. With `--json`, each result is saved as it comes, and a second run adds only what is missing.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contest import Contest
from benchmarks.peers import require_peers, run_peer
from benchmarks.results import report
from benchmarks.trial import Trial, open_run

_PEERS = {"gensim": "gensim", "grape": "GRAPE", "pecanpy": "PecanPy", "mllib": "Spark MLlib"}


def ours(contest: Contest, algorithm: str, walks: dict[str, int]) -> tuple[dict[str, float], dict[str, float]]:
    trial = contest.configure({"algorithm": algorithm, **walks})
    whole, vectors = trial.execute(), trial.load()
    return {"whole": whole, "seconds": trial.metrics()["seconds"]}, contest.score(vectors.ids(), vectors.vectors())


def theirs(contest: Contest, peer: str, walks: dict[str, int]) -> tuple[dict[str, float], dict[str, float]]:
    out = Path(tempfile.mkdtemp(dir=contest.folder), "vectors.npz")
    if peer in ("gensim", "mllib"):
        (trial := contest.configure({"algorithm": "deepwalk", **walks})).execute("walks")
        corpus = contest.write_corpus(open_run(trial.config))
        times = run_peer(peer, "train", corpus=corpus, window=walks["window"], out=out)
    else:
        times = run_peer(peer, "train", edges=contest.edges, out=out, **walks)
    return times, contest.score(**np.load(out))


def entries(arguments: argparse.Namespace) -> Iterator[tuple[str, int | None]]:
    yield from (("fastrp", None), ("prone", None))
    yield from ((tool, count) for tool in ("deepwalk", *_PEERS) for count in getattr(arguments, tool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for tool in ("deepwalk", *_PEERS):
        parser.add_argument(f"--{tool}", type=int, nargs="*", default=[1, 5], help="the walks a node to try")
    parser.add_argument("--walk-length", type=int, default=40)
    parser.add_argument("--window", type=int, default=5)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    require_peers()
    saved = arguments.json
    rows: list[dict[str, Any]] = json.loads(saved.read_text()) if saved and saved.exists() else []
    with tempfile.TemporaryDirectory() as scratch:
        contest, warm_up = Contest(arguments.folder, Path(scratch)), Trial(Path(tempfile.mkdtemp(dir=scratch)))
        models = {"main": {"algorithm": "deepwalk"}, "other": {"algorithm": "prone"}}
        warm_up.run(models, edges={"link": {"path": warm_up.write("tiny.tsv", [(0, 1), (1, 2), (2, 0), (2, 3)])}})
        for tool, count in entries(arguments):
            row = {"graph": contest.name, "tool": _PEERS.get(tool, f"graphmill {tool}"), "walks a node": count or ""}
            if any(row.items() <= each.items() for each in rows):
                continue
            walks = {"walks_per_node": count, "walk_length": arguments.walk_length, "window": arguments.window}
            times, scores = (theirs if tool in _PEERS else ours)(contest, tool, walks if count else {})
            rows.append(row | {"seconds": round(times["whole"], 1), "training": round(times["seconds"], 2), **scores})
            if saved:
                saved.write_text(json.dumps(rows))
    report(rows, saved)


if __name__ == "__main__":
    main()
