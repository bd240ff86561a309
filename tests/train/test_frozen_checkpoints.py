"""Checkpoints that the first release wrote after three steps, with the vectors that it went on to train."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from graphmill.cli.selftest import synthetic
from neural.jobs import make_job, vectors_of
from shortcuts import train_here

FROZEN = Path(__file__).parent / "format_1_checkpoints"


@pytest.mark.parametrize("kind", ["walks", "graph", "sessions"])
def test_a_released_checkpoint_and_the_released_rates_give_the_released_result(kind, tmp_path, monkeypatch):
    shutil.copytree(FROZEN / kind / "checkpoints", tmp_path / "checkpoints")
    if kind == "walks":
        # The rates and the embedding of the first release.
        monkeypatch.setattr("graphmill.train.skipgram.rates.MAX_FACTOR", 1)
        monkeypatch.setattr("graphmill.train.skipgram.rates._CONTEXT_RATE", 1)
        monkeypatch.setattr("graphmill.models.skipgram.base.WalkModel.context_share", 0)
        model = {"algorithm": "deepwalk", "dim": 4, "walks_per_node": 2, "walk_length": 10}
        job, _ = synthetic.make_job(tmp_path, model, {}, 40)
    else:
        job = make_job(tmp_path, {"algorithm": "graphsage" if kind == "graph" else "srgnn", "dim": 4, "epochs": 1})
    trained = train_here(job, tmp_path)
    assert trained.metrics["resumes"] == 1
    assert vectors_of(job, trained) == pytest.approx(np.load(FROZEN / kind / "vectors.npy"), abs=2e-3)
