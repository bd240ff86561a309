"""Skip-gram training beside gensim, on the same walks and cores. `python -m benchmarks.skipgram FOLDER`

The folder holds `edges.tsv.gz`, and `labels.tsv` with a node and its space-separated classes on each line.
"""

import argparse
import datetime as dt
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import yaml
from gensim.models import Word2Vec
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import graphmill
from benchmarks.results import report
from graphmill.config.loader import load_config
from graphmill.ingest.plan import start_run
from graphmill.store.parts import Array, read_array
from graphmill.usage import usable_cores

DATE = dt.date(2026, 1, 1)


def classify(vectors: Array, classes: list[list[str]]) -> dict[str, float]:
    """DeepWalk's protocol: fit on half the nodes, and give each other node as many classes as it truly has."""
    truth, features = MultiLabelBinarizer().fit_transform(classes), 3 * vectors / np.linalg.norm(vectors, axis=1).mean()
    scores = []
    for seed in range(5):
        fit, test = np.array_split(np.random.default_rng(seed).permutation(len(truth)), 2)
        with warnings.catch_warnings(action="ignore"):
            probe = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(features[fit], truth[fit])
            odds = probe.decision_function(features[test])
            cutoffs = np.take_along_axis(np.sort(odds), -truth[test].sum(1, keepdims=True), 1)
            scores.append([f1_score(truth[test], odds >= cutoffs, average=how) for how in ("micro", "macro")])
    return dict(zip(("micro-F1", "macro-F1"), np.mean(scores, 0).round(3).tolist(), strict=True))


def timed_run(config: Path, until: str) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "graphmill", "run", str(config), f"--date={DATE}", f"--until={until}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--walks-per-node", type=int, default=40)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    labelled = dict(line.split("\t") for line in (arguments.folder / "labels.tsv").read_text().splitlines())
    classes = [each.split() for each in labelled.values()]
    model = {"algorithm": "deepwalk", "walks_per_node": arguments.walks_per_node, "walk_length": 80, "window": 10}
    edges = {"link": {"path": str(arguments.folder.resolve() / "edges.tsv.gz")}}
    with tempfile.TemporaryDirectory() as scratch:
        config, corpus = Path(scratch, "bench.yaml"), f"{scratch}/walks.txt"
        config.write_text(
            yaml.safe_dump({"name": "bench", "edges": edges, "models": {"main": model}, "train": {"device": "cpu"}})
        )
        _, ours, _ = (timed_run(config, until) for until in ("walks", "train", "publish"))
        run = start_run(load_config(config), DATE)
        embeddings, metrics = graphmill.load(run.home.url), run.train("main").output.metrics
        rows = {str(each): row for row, each in enumerate(embeddings.ids())}
        our_vectors = embeddings.vectors(ids=labelled)

        walks = read_array(run.walks("main").folder, run.walks("main").output.walks)
        np.savetxt(corpus, walks, fmt="%d")
        peer = Word2Vec(vector_size=128, window=10, min_count=0, sg=1, negative=5, sample=0, workers=usable_cores())
        peer.build_vocab(corpus_file=corpus)
        started = time.monotonic()
        peer.train(corpus_file=corpus, total_words=walks.size, epochs=1)
        theirs, their_vectors = time.monotonic() - started, peer.wv[[str(rows[each]) for each in labelled]]
    results = {
        "gensim, train() alone": (theirs, classify(their_vectors, classes)),
        "graphmill, the whole command": (ours, quality := classify(our_vectors, classes)),
        "graphmill, training alone": (metrics["seconds"], quality),
    }
    table = [
        {
            "trainer": name,
            "seconds": round(seconds, 1),
            "million pairs/s": round(metrics["pairs"] / seconds / 1e6, 1),
            "times gensim": round(theirs / seconds, 1),
            **scores,
        }
        for name, (seconds, scores) in results.items()
    ]
    report(table, arguments.json)


if __name__ == "__main__":
    main()
