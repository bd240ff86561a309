"""A shadow model that fails is left out of the version, and holds nothing up."""

import json

import pytest

import graphmill
from graphmill.errors import InputError
from graphmill.runner.alerts import Alerter
from graphmill.runner.runner import Runner
from graphmill.runner.stages import Step, steps_of
from graphmill.runtime.terminal import Terminated
from project import DATE, TINY
from webhook import webhook

MAIN = {"algorithm": "fastrp", "dim": 8, "topk": {"similar": {"k": 3}}}
TRIAL = {**TINY, "shadow": True, "topk": {"similar": {"k": 3}}}
STRICT = {"evaluate": {"min_cases": 1, "min_auc": 1, "min_mrr": 1}}
PLUGIN = """
import os, signal
from graphmill.models import LocalAlgorithm

class Crash(LocalAlgorithm):
    def fit(self, dataset):
        os.kill(os.getpid(), signal.SIGKILL)

    def scorer(self, stored):
        raise NotImplementedError
"""


@pytest.fixture
def project(project):
    project.write("edges.csv", "".join(f"{a},{b}\n" for a in range(40) for b in range(a) if a % 4 == b % 4))
    return project.configure(models={"trial": TRIAL, "main": MAIN}, export={"shards": 2})


def failing(error, real=None):
    """A stage's work that fails for the model "trial"."""

    def work(run, model, *others):
        if model == "trial":
            raise error
        return real(run, model, *others)

    return work


def failed_shadows(project):
    """Also checks that the live version's folder has just what its manifest lists, and nothing of those."""
    manifest = json.loads((project.live / "manifest.json").read_text())
    stored = {str(file.relative_to(project.live)) for file in project.live.rglob("*") if file.is_file()}
    assert stored == {"manifest.json", *(file["path"] for file in manifest["files"])}
    for model in manifest["failed_shadows"]:
        assert model not in manifest["models"]
        assert not [path for path in stored if model in path]
    return manifest["failed_shadows"]


def test_a_shadow_that_passes_is_published_and_is_not_the_default(project):
    project.run()
    assert failed_shadows(project) == {}
    assert graphmill.load(project.home).model == "main"
    assert len(graphmill.load(project.home, "trial").get_list(0)) == 3
    assert (project.live / "configs/trial.yaml").exists()


def test_a_missed_gate_leaves_out_the_shadow_and_what_builds_on_it_until_it_is_mended(project):
    models = {"trial": TRIAL | STRICT, "main": MAIN, "mix": {"algorithm": "blend", "members": "trial", "shadow": True}}
    with webhook() as hook:
        for _ in range(2):
            run = project.run(models=models, evaluate={"holdout": "link", "fraction": 0.2}, alerts={"to": hook.url})
            Alerter(run.config).after_publishing(run)
    assert project.worked == []
    reasons = failed_shadows(project)
    assert "did not pass its gate" in reasons["trial"]
    assert reasons["mix"] == 'it builds on "trial", which failed'
    [alert] = (each for each in hook.messages if "shadow" in each)
    assert f"{DATE}.1 was published without the shadow trial, mix" in alert
    assert "nothing was published" not in alert
    report = (project.live / "report.html").read_text()
    assert "Shadow model trial was left out: it did not pass its gate" in report
    assert "could not be read" not in report
    with pytest.raises(InputError, match='goes without the shadow model "trial": it did not pass its gate'):
        graphmill.load(project.home, "trial")

    project.run(models={"trial": TRIAL, "main": MAIN})
    assert (project.live.name, failed_shadows(project)) == (f"{DATE}.2", {})


@pytest.mark.parametrize(
    ("function", "error", "reason"),
    [
        ("walks.generate.generate_walks", MemoryError(), "its walks step ran out of memory"),
        ("export.shard.make_state", KeyError("user-77"), "its shadow_export step failed"),
    ],
)
def test_an_exception_leaves_no_file_and_no_id_and_the_next_day_tries_again(project, function, error, reason):
    from graphmill.export.state import make_state

    project.configure(models={"trial": TRIAL | {"warm_start": True}, "main": MAIN})
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(f"graphmill.{function}", failing(error, make_state))
        project.run()
    assert failed_shadows(project) == {"trial": reason}
    assert not [file for file in project.live.rglob("*.*") if file.is_file() and b"user-77" in file.read_bytes()]
    project.run(date="2026-03-06")
    assert (project.live.name, failed_shadows(project)) == ("2026-03-06.1", {})


@pytest.mark.parametrize(
    ("trial", "settings", "words"),
    [
        ({"topk": {"similar": {"where": {"stock": "plenty"}}}}, {}, "no node has 'plenty'"),
        ({"topk": {"similar": {"where": {"stok": "none"}}}}, {}, '"stok"'),
        ({}, {"train": {"gpus": [63]}}, "GPU"),
    ],
)
def test_what_the_checks_before_training_refuse_stops_only_the_shadow(project, trial, settings, words):
    project.write("nodes.csv", "id,stock\n" + "".join(f"{id},none\n" for id in range(40)))
    nodes = {"node": {"path": "nodes.csv", "id": "id"}}
    run = project.run(models={"trial": TRIAL | trial, "main": MAIN}, nodes=nodes, **settings)
    assert failed_shadows(project) == {"trial": "its settings do not fit the data or the devices"}
    assert words in run.failed_shadows()["trial"].detail


def test_a_regular_member_is_published_though_its_training_for_a_shadow_fails(project, monkeypatch):
    from graphmill.train.engines import train

    monkeypatch.setattr(
        "graphmill.train.engines.train", lambda run, *others: 1 / 0 if run.view == "inner" else train(run, *others)
    )
    project.run(models={"main": MAIN, "mix": {"algorithm": "blend", "members": "main", "shadow": True}})
    assert failed_shadows(project) == {"mix": 'it builds on "main", which failed'}


def test_sigterm_is_no_failure_of_the_shadow(project):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("graphmill.walks.generate.generate_walks", failing(Terminated()))
        with pytest.raises(Terminated):
            project.run()
    assert project.live is None
    project.run()
    assert failed_shadows(project) == {}


def test_the_first_attempt_to_publish_decides(project):
    """The shadow's export is lost without a word, as with a killed task."""
    run = project.start()
    with Runner(run, spark=project.spark) as runner, pytest.MonkeyPatch.context() as patched:
        patched.setattr("graphmill.runner.publish.make_manifest", lambda *_: 1 / 0)
        for step in steps_of(run)[:-2]:
            runner.execute(step)
        with pytest.raises(ZeroDivisionError):
            runner.execute(Step("publish"))
    project.run()
    assert project.worked == ["publish"]
    assert failed_shadows(project) == {"trial": "its shadow_export step did not finish"}


@pytest.mark.slow
def test_the_command_outlives_a_shadow_that_is_killed(project, no_forks):
    project.write("crash.py", PLUGIN)
    project.write("crash-1.dist-info/METADATA", "Name: crash\nVersion: 1\n")
    project.write("crash-1.dist-info/entry_points.txt", "[graphmill.algorithms]\ncrash = crash:Crash\n")
    models = {"trial": {"algorithm": "crash", "shadow": True}, "main": MAIN, "other": MAIN | {"shadow": True}}
    done = project.configure(models=models).command("run", project.config_file, "--date", DATE)
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("left out: its train step did not finish", "killed by signal 9"))
    assert list(failed_shadows(project)) == ["trial"]


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ({"trial": TRIAL}, "every model is a shadow"),
        ({"trial": TRIAL, "mix": {"algorithm": "blend", "members": "trial"}}, 'mix: members names "trial", which is a'),
        ({"trial": TRIAL, "net": {"algorithm": "gin", "dim": 8, "init_from": "trial"}}, 'init_from names "trial"'),
    ],
)
def test_no_version_can_depend_on_a_shadow(project, models, words):
    with pytest.raises(InputError, match=words):
        project.configure(models=models).start()
