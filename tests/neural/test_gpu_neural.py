"""The neural models on cards, through the real supervisor."""

import numpy as np
import pytest

from graphmill.cli.selftest import synthetic
from graphmill.train.settings.placement import GraphSize
from neural.jobs import MODELS, make_job, quality, vectors_of
from shortcuts import train_here

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.mark.parametrize("num_ranks", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_cards_find_what_was_planted(tmp_path, on_cards, name, num_ranks):
    job = make_job(tmp_path, {"dim": 16, "epochs": 10, **MODELS[name]}, on_cards(num_ranks) | {"checkpoint_seconds": 1})
    trained = synthetic.train(job)
    assert (trained.metrics["device"], trained.metrics["ranks"]) == ("cuda", num_ranks)
    assert quality(job, trained) > 0.9


@pytest.mark.parametrize("name", ["niser", "gatne"])
def test_a_table_sharded_over_cards_resumes_and_learns_what_the_cpu_does(tmp_path, on_cards, sabotage, name):
    model = {"dim": 8, **MODELS[name], "epochs": 4, **({} if name == "gatne" else {"dropout": 0})}
    alone = make_job(tmp_path / "alone", model)
    expected = vectors_of(alone, train_here(alone, tmp_path))
    table_gb = alone.model.table_bytes(GraphSize(alone.num_nodes, 0, 3)) / 1e9
    settings = on_cards(2) | {"memory_gb": 0.6 * table_gb, "checkpoint_seconds": 0, "max_restarts": 1}
    job = synthetic.retarget(alone, tmp_path / "sharded", settings)
    sabotage("die")
    trained = synthetic.train(job)
    assert [trained.metrics[key] for key in ("device", "partitions", "resumes")] == ["cuda", 2, 1]
    np.testing.assert_allclose(vectors_of(job, trained), expected, atol=5e-3)
