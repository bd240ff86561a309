"""The neural models on cards, through the real supervisor."""

import pytest
import torch

from graphmill.cli.selftest import synthetic
from neural.jobs import MODELS, make_job, quality

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.mark.parametrize("num_cards", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_cards_find_what_was_planted(tmp_path, name, num_cards):
    if torch.cuda.device_count() < num_cards:
        pytest.skip(f"needs {num_cards} cards")
    settings = {"gpus": list(range(num_cards)), "max_restarts": 0, "checkpoint_seconds": 1}
    job = make_job(tmp_path, {"dim": 16, "epochs": 10, **MODELS[name]}, settings)
    trained = synthetic.train(job)
    assert (trained.metrics["device"], trained.metrics["ranks"]) == ("cuda", num_cards)
    assert quality(job, trained) > 0.9
