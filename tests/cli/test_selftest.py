import json
import os

import pytest

from graphmill.cli.selftest import suite, synthetic
from graphmill.cli.selftest.host import Host, problems_of

SOUND = Host("2.13.0", "13.0", "580.65", "3.7.1", "3.7.1", "/usr/bin/gcc", ["NVIDIA H100"], [(9, 0)], [])


@pytest.mark.slow
def test_it_passes_on_a_host_that_has_only_the_trainers_packages(project):
    for name in ("pyspark", "airflow", "great_expectations", "faiss", "pandas"):
        project.write(f"hidden/{name}.py", f"raise ModuleNotFoundError(name={name!r})\n")
    hidden = {"PYTHONPATH": str(project.folder / "hidden"), "CUDA_VISIBLE_DEVICES": ""}
    done = project.command("selftest", "--json", "--processes=1", env=os.environ | hidden)
    assert done.returncode == 0, done.stderr
    passed = [test["name"] for test in json.loads(done.stdout)["tests"] if test["passed"] and test["rate"] > 0]
    assert passed == ["deepwalk", "line", "lightgcn", "graphsage", "complex", "srgnn", "topk"]


@pytest.mark.slow
def test_a_model_that_learns_nothing_and_a_card_that_is_not_there_both_fail(tmp_path):
    job, graph = synthetic.make_job(tmp_path, {"algorithm": "deepwalk", "learning_rate": 1e-9}, {}, 500)
    idle = suite._train(tmp_path, job, graph, 0.9, "cpu", {"device": "cpu"})
    missing = suite._train(tmp_path, job, graph, 0.9, "cuda:99", {"device": "cuda", "gpus": [99]})
    assert (idle.passed, missing.passed) == (False, False)
    assert "must be 0.83" in idle.problem
    assert "train.gpus" in missing.problem


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cards": [], "capabilities": [], "cuda": None}, "Install torch's CUDA build"),
        ({"cards": [], "capabilities": []}, "Upgrade the driver"),
        ({"unsupported": ["Tesla V100"]}, "no kernels for the Tesla V100"),
        ({"capabilities": [(6, 1)]}, "capability 6.1. Triton needs compute capability 7.0"),
        ({"triton": "3.2.0"}, "pip install triton==3.7.1"),
        ({"triton": None}, "Triton is missing"),
        ({"compiler": None}, "Install gcc"),
    ],
)
def test_what_does_not_fit_is_named_with_its_fix(change, words, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert list(problems_of(SOUND)) == []
    [problem] = problems_of(SOUND._replace(**change))
    assert words in problem
