"""A whole run with a GPU evaluates and publishes what one without does."""

import numpy as np
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.slow


def test_evaluation_and_lists_are_the_cpus(project, gpu):
    random = np.random.default_rng(0)
    users = random.integers(300, size=5000)
    items = (users + random.geometric(0.05, 5000)) % 150
    project.write("edges.csv", "".join(f"{user},{item}\n" for user, item in zip(users, items, strict=True)))
    lists = {"topk": {"best": {"from": "user", "to": "item", "k": 5, "exclude": ["link"]}}}
    models = {name: {"algorithm": name, **lists} for name in ("fastrp", "ease", "graph_filter", "blend")}
    settings = {
        "edges": {"link": {"path": "edges.csv", "src_type": "user", "dst_type": "item"}},
        "models": models,
        "evaluate": {"holdout": "link", "min_matched_auc": 0},
    }
    results = {}
    for device in ("cpu", "auto"):
        run = project.run(workdir=device, train={"device": device}, **settings)
        assert bool(gpu.count) == (device == "auto")
        assert run.train("fastrp").output.metrics["device"] == {"cpu": "cpu", "auto": "cuda"}[device]
        [version] = (project.folder / device / "job/versions").glob("*/fastrp/..")
        for name in models:
            entries = pq.read_table(version / name / "topk/best").sort_by("id")["neighbors"].to_pylist()
            results[device, name] = np.array(entries), run.evaluate(name).output.metrics["links"]["model"]
    for name in models:
        (expected, measures), (found, its_measures) = results["cpu", name], results["auto", name]
        assert (found == expected).mean() > 0.995
        assert its_measures == pytest.approx(measures, abs=2e-4)
