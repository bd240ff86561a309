"""Checkpoints that the first release wrote after three steps, with the vectors that it went on to train."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from benchmarks import synthetic

from graphmill.train.skipgram.trainer import train_skipgram
from neural.jobs import lone_group, make_job, train_here, vectors_of

FROZEN = Path(__file__).parent / "format_1_checkpoints"


@pytest.mark.parametrize("kind", ["walks", "graph", "sessions"])
def test_training_goes_on_from_a_released_checkpoint_to_the_released_result(kind, tmp_path):
    shutil.copytree(FROZEN / kind / "checkpoints", tmp_path / "checkpoints")
    if kind == "walks":
        model = {"algorithm": "deepwalk", "dim": 4, "walks_per_node": 2, "walk_length": 10}
        job, _ = synthetic.make_job(tmp_path, model, {}, 40)
        trained = train_skipgram(job, lone_group(job, tmp_path))
    else:
        job = make_job(tmp_path, {"algorithm": "graphsage" if kind == "graph" else "srgnn", "dim": 4, "epochs": 1})
        trained = train_here(job, tmp_path)
    assert trained.metrics["resumes"] == 1
    assert vectors_of(job, trained) == pytest.approx(np.load(FROZEN / kind / "vectors.npy"), abs=2e-3)
