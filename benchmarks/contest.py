"""A public graph on which graphmill meets its peers, and how anyone's vectors of it are scored."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.trial import Trial, read_rows
from graphmill.runtime.arrays import Array
from graphmill.store.chunks import read_ids
from graphmill.store.parts import normalize, read_array
from graphmill.store.run import Run

_HELD_OUT = 5000
_LISTED = 20


class Contest:
    """`source` holds `edges.tsv` or `edges.tsv.gz`, and perhaps `labels.tsv`. Without labels, edges are held out.

    Every contestant reads `edges`, which has each undirected edge once, with no weight and no self-loop.
    """

    def __init__(self, source: Path, folder: Path, seed: int = 0) -> None:
        self.name, self.folder, self.edges = source.name, folder, folder / "edges.tsv"
        self._seed = seed  # of the walks, the training and the labelled halves
        pairs = np.sort(np.loadtxt(next(source.glob("edges.tsv*")), np.int64, usecols=(0, 1)), axis=1)
        self._size = int(pairs.max()) + 1
        pairs = np.stack(np.divmod(np.unique(pairs[:, 0] * self._size + pairs[:, 1]), self._size), axis=1)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        self._labels = read_rows(source / "labels.tsv") if (source / "labels.tsv").exists() else None
        if not self._labels:
            drawn = np.random.default_rng(0).choice(len(pairs), _HELD_OUT, replace=False)
            held_out, pairs = pairs[drawn], np.delete(pairs, drawn, axis=0)
            self._held_out = held_out[np.isin(held_out, pairs).all(1)]
        self._pairs = pairs
        np.savetxt(self.edges, pairs, "%d", "\t")

    def configure(self, model: dict[str, Any]) -> Trial:
        """In a workdir of its own, so that it finds no stage done."""
        trial = Trial(Path(tempfile.mkdtemp(dir=self.folder)))
        edges = {"link": {"path": str(self.edges)}}
        trial.configure({"main": model}, edges=edges, train={"device": "cpu"}, seed=self._seed)
        return trial

    def write_corpus(self, run: Run) -> Path:
        """graphmill's walks as lines of IDs, for the peers that make none."""
        path, [kind] = self.folder / "walks.txt", run.graph.types
        ids = read_ids(run.dataset.folder, kind, np.arange(kind.count)).to_numpy(zero_copy_only=False).astype(np.int32)
        np.savetxt(path, ids[read_array(run.walks("main").folder, run.walks("main").output.walks)], "%d")
        return path

    def score(self, ids: Any, vectors: Array) -> dict[str, float]:
        by_id = np.zeros((self._size, vectors.shape[1]), np.float32)
        by_id[np.asarray(ids).astype(np.int64)] = vectors
        scores = self._classify(by_id) if self._labels else self._find_edges(normalize(by_id))
        return {name: round(float(score), 3) for name, score in scores.items()}

    def _classify(self, vectors: Array) -> dict[str, float]:
        """DeepWalk's protocol: fit on half the nodes, and give each other node as many classes as it truly has."""
        nodes, classes = zip(*self._labels, strict=True)
        truth, vectors = MultiLabelBinarizer().fit_transform(map(str.split, classes)), vectors[list(map(int, nodes))]
        features, scores = 3 * vectors / np.linalg.norm(vectors, axis=1).mean(), []
        for seed in range(3 * self._seed, 3 * self._seed + 3):
            fit, test = np.array_split(np.random.default_rng(seed).permutation(len(truth)), 2)
            with warnings.catch_warnings(action="ignore"):
                probe = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(features[fit], truth[fit])
                odds = probe.predict_proba(features[test])
                cutoffs = np.take_along_axis(np.sort(odds), -truth[test].sum(1, keepdims=True), 1)
                scores.append([f1_score(truth[test], odds >= cutoffs, average=how) for how in ("micro", "macro")])
        return dict(zip(("micro-F1", "macro-F1"), np.mean(scores, 0), strict=True))

    def _find_edges(self, vectors: Array) -> dict[str, float]:
        """By cosine: a held-out edge's end among all nodes but the known neighbours, and against a random node."""
        known = sparse.csr_array((np.ones(len(self._pairs), bool), self._pairs.T), (self._size,) * 2)
        known, hits = known + known.T + sparse.eye_array(self._size, dtype=bool, format="csr"), []
        for edges in np.array_split(self._held_out, len(self._held_out) // 200):
            scores = vectors[edges[:, 0]] @ vectors.T
            scores[known[edges[:, 0]].nonzero()] = -np.inf
            hits += list((scores >= scores[np.arange(len(edges)), edges[:, 1], None]).sum(1) <= _LISTED)
        sources, targets = self._held_out.T
        others = np.random.default_rng(1).choice(np.unique(self._pairs), len(sources))
        cosines = np.concatenate([(vectors[sources] * vectors[ends]).sum(1) for ends in (targets, others)])
        return {f"Recall@{_LISTED}": np.mean(hits), "AUC": roc_auc_score(np.repeat([1, 0], len(sources)), cosines)}
