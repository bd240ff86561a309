"""The whole command, killed or interrupted at any point."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from project import DATE

pytestmark = pytest.mark.slow


@pytest.fixture
def walked(project):
    chance = random.Random(0)
    project.write("edges.csv", "".join(f"{chance.randrange(300)},{chance.randrange(300)}\n" for _ in range(1500)))
    train = {"processes": 2, "deterministic": True, "checkpoint_seconds": 0}
    project.run("walks", train=train, export={"shards": 2, "formats": ["npy"]})
    return project


def assert_nothing_left(project):
    deadline = time.monotonic() + 30
    while left := [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(project.folder)]:
        assert time.monotonic() < deadline, [each.cmdline() for each in left]
        time.sleep(0.2)


def published_bytes(project):
    files = sorted(path for path in project.live.glob("**/part-*") if path.is_file())
    return {path.relative_to(project.home): path.read_bytes() for path in files}


def test_a_run_that_is_killed_again_and_again_publishes_the_same_bytes(walked, sabotage):
    shutil.copytree(walked.home, walked.folder / "start")
    walked.run()
    expected = published_bytes(walked)
    shutil.rmtree(walked.home)
    shutil.move(walked.folder / "start", walked.home)

    chance = random.Random(3)
    points = [
        ("step", chance.randrange(3, 12), chance.randrange(2)),
        ("/checkpoints/.*npy", chance.randrange(2, 12), chance.randrange(2)),
        ("/checkpoints/.*manifest", chance.randrange(1, 6), 0),
        ("/stages/train-.*npy", chance.randrange(1, 4), chance.randrange(2)),
        ("/versions/", chance.randrange(1, 8), None),
        ("/stages/export-", chance.randrange(1, 3), None),
        ("/versions/.*manifest", 1, None),
        ("/log/", 1, None),
        ("/current.json", 1, None),
    ]
    for event, count, rank in points:
        struck = sabotage("kill command", event, count, rank)
        assert walked.command("run", "job.yaml", "--date", DATE).returncode == -signal.SIGKILL, event
        assert struck.exists()
        assert walked.live is None
        assert_nothing_left(walked)
    assert walked.command("run", "job.yaml", "--date", DATE).returncode == 0
    assert published_bytes(walked) == expected
    assert len(expected) == 5


def test_ctrl_c_leaves_no_process_even_a_frozen_one(walked, sabotage, no_forks):
    struck = sabotage("freeze")
    command = [sys.executable, "-m", "graphmill", "run", "job.yaml", "--date", DATE]
    # A suite that runs in the background inherits SIGINT as ignored.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, cwd=walked.folder, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=heed
    ) as run:
        while not struck.exists():
            assert run.poll() is None
            time.sleep(0.1)
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == 130
    assert_nothing_left(walked)
