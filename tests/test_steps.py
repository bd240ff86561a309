"""The runner's bookkeeping, on stages that are marked complete and so have no work."""

import re
import time

import pytest

from graphmill.runner.runner import Runner
from graphmill.runner.stages import STAGES, Step


@pytest.fixture
def runner(project):
    project.write("edges.csv", "1,2\n")
    return Runner(project.start(), spark=project.spark)


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage != "publish"])
def test_each_step_finds_its_stage(runner, stage):
    scope = {"run": {}, "model": {"model": "main"}, "shard": {"shard": 0}}[STAGES[stage].scope]
    kind = re.sub("^(inner|refit)_?", "", stage) or "train"  # the same work on another view of the run
    assert Step(stage, **scope).stage_in(runner.run).name.startswith(kind)


def test_the_lease_is_renewed_by_the_clock_and_not_for_each_step(runner, project, monkeypatch):
    runner.run.validate.manifest_file.write(b"{}")
    [lease] = (project.home / "leases").iterdir()

    def renews():
        lease.unlink(missing_ok=True)
        runner.execute(Step("validate"))
        return lease.exists()

    assert renews()
    assert not renews()
    monkeypatch.setattr("graphmill.runner.runner.time.monotonic", lambda now=time.monotonic: now() + 3600)
    assert renews()
