"""Algorithms from another package: the two on the page about adding one, and mistakes in writing one."""

import json
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import graphmill
from graphmill.config import registry
from graphmill.errors import InputError
from graphmill.models import Fitted
from graphmill.store.run import Run
from graphmill.train.local import _problem_with
from models.test_conformance import planted_log

PAGE = (Path(__file__).parents[2] / "docs/adding-an-algorithm.md").read_text()
BROKEN = {
    "lost": "shop_models.lost:Lost",
    "other": "shop_models.paths:PathScorer",
    "bare": "graphmill.models:LocalAlgorithm",
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def package(project, monkeypatch):
    """Installed as pip would leave it. Returns the file of its entry points."""
    for code in blocks("python"):
        project.write(f"site/{code.split()[1]}", code)
    [(group, entries)] = tomllib.loads(blocks("toml")[0])["project"]["entry-points"].items()
    project.write("site/shop_models-0.1.dist-info/METADATA", "Name: shop-models\nVersion: 0.1\n")
    lines = "".join(f"{name} = {target}\n" for name, target in (entries | BROKEN).items())
    monkeypatch.syspath_prepend(project.folder / "site")
    yield project.write("site/shop_models-0.1.dist-info/entry_points.txt", f"[{group}]\n{lines}")
    for name in [name for name in sys.modules if name.startswith("shop_models")]:
        del sys.modules[name]


@pytest.mark.slow
def test_the_pages_algorithms_are_evaluated_published_and_read_without_their_package(project, package):
    project.write("clicks.csv", planted_log().replace("user,item", "user_id,sku"))
    config = yaml.safe_load(blocks("yaml")[0]) | {"name": "job"}
    config["models"]["paths"] = {"algorithm": "paths", "topk": config["models"]["main"]["topk"]}
    project.run(**config)
    for name in config["models"]:
        links = json.loads((project.live / f"{name}/metrics.json").read_text())["evaluation"]["metrics"]["links"]
        assert links["model"]["recall"] > 2 * links["popularity"]["recall"]
        assert len(pq.read_table(project.live / f"{name}/topk/for_user")) == 160
    assert {int(item[1:]) % 4 for item, _ in graphmill.load(project.home, "paths").similar("i1", "item", 5)} == {1}

    package.unlink()
    assert graphmill.load(project.home, "main").vectors("item").shape == (80, 8)
    with pytest.raises(InputError, match=r'unknown algorithm "paths"(.|\n)*Install the package'):
        graphmill.load(project.home, "paths").similar("i1", "item")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"algorithm": "svb"}, 'models.main: unknown algorithm "svb". Did you mean "svd"'),
        ({"algorithm": "svd", "relaton": "a"}, 'models.main.relaton: unknown key. Did you mean "relation"'),
        ({"algorithm": "svd", "dim": 0}, "models.main.dim: got 0"),
        ({"algorithm": "svd"}, 'models.main: relation is "click". Name a relation that joins two types'),
        ({"algorithm": "paths", "topk": {"a": {"method": "faiss"}}}, "paths has no vectors to compare or index"),
        ({"algorithm": "lost"}, "cannot be imported from shop_models.lost:Lost"),
        ({"algorithm": "other"}, "no subclass of LocalAlgorithm"),
        ({"algorithm": "bare"}, "does not define fit or scorer"),
    ],
)
def test_a_plugins_config_is_checked_like_any_other(project, package, model, message):
    with pytest.raises(InputError, match=message):
        project.configure(models={"main": model}).start()


def test_a_plugin_cannot_replace_a_built_in_algorithm(package):
    package.write_text("[graphmill.algorithms]\ndeepwalk = shop_models.svd:Svd\n")
    assert registry.load("deepwalk").__module__ == "graphmill.models.skipgram.deepwalk"


@pytest.mark.parametrize(
    ("fitted", "dim", "problem"),
    [
        (Fitted(), 2, "no vectors"),
        (Fitted(vectors={"item": np.ones((3, 2))}), 0, "no setting dim"),
        (Fitted(vectors={"item": np.ones((2, 2))}), 2, r"\(2, 2\), not \(3, 2\)"),
        (Fitted(known={"items": np.ones(3)}), 0, 'known for "items"'),
        (Fitted({"../a": np.ones(1)}), 0, "an array named"),
        (Fitted({"a": np.array(["text"])}), 0, "not an array of numbers"),
        (Fitted({"a": 3}), 0, "not an array of numbers"),
    ],
)
def test_a_fit_that_cannot_be_stored_is_named(fitted, dim, problem):
    assert re.search(problem, _problem_with(fitted, {"item": 3}, dim))


def test_a_change_to_a_plug_ins_code_trains_it_again_and_nothing_else(project, package):
    project.write("edges.csv", "1,2\n")
    project.configure(models={"main": {"algorithm": "popular"}, "paths": {"algorithm": "paths"}})
    before = project.start()
    assert project.start().folder == before.folder
    project.write("site/shop_models/helpers.py", "RATE = 2\n")
    after = project.start()
    assert after.train("paths").folder != before.train("paths").folder
    assert after.train("main").folder == before.train("main").folder
    assert Run.open(before.folder.url).train("paths").folder == before.train("paths").folder


def test_the_code_of_a_lone_module_includes_those_that_it_imports(project, package):
    package.write_text(package.read_text() + "lone = shop_models_lone:Lone\n")
    code = "from shop_models.paths import Paths\n\nclass Lone(Paths):\n    def fit(self, _):\n        import rates\n"
    project.write("site/shop_models_lone.py", code)
    seen = []
    for name in ("rates", "unrelated", "rates"):
        project.write(f"site/{name}.py", f"RATE = {len(seen)}\n")
        seen.append(registry.code_of("lone"))
    assert seen[0] == seen[1] != seen[2]
