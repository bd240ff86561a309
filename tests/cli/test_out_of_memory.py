"""The allocations really fail: each asks for more than an address space holds."""

import mmap
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from graphmill.config.resources import Devices, InputSize
from graphmill.errors import GraphmillError, InputError
from graphmill.models.recommenders.ease import Ease
from graphmill.runner.preflight.resources import estimate_resources
from graphmill.runtime.memory import explaining_memory
from project import DATE

HUGE = 2**60


def allocate(*_):
    return np.empty(HUGE, np.uint8)


@pytest.fixture
def shop(project):
    project.write("edges.csv", "".join(f"u{user},i{(user + step) % 20}\n" for user in range(40) for step in range(4)))
    edges = {"click": {"path": "edges.csv", "src_type": "user", "dst_type": "item"}}
    return project.configure(edges=edges, models={"main": {"algorithm": "ease"}})


@pytest.mark.parametrize(
    "work", [allocate, lambda: pa.allocate_buffer(HUGE), lambda: mmap.mmap(-1, HUGE), lambda: torch.empty(HUGE // 4)]
)
def test_each_librarys_failure_gets_the_fix(work):
    with pytest.raises(GraphmillError, match=r"(?s)It ran out of memory.*more memory"), explaining_memory("It"):
        work()


def test_other_errors_stay_as_they_are():
    with pytest.raises(RuntimeError, match="a bug"), explaining_memory("It"):
        raise RuntimeError("a bug")


def test_a_model_is_named_and_the_report_has_the_fix(shop, monkeypatch):
    monkeypatch.setattr("graphmill.ranking.neighbors.gram", allocate)
    with pytest.raises(GraphmillError, match=r'(?s)Model "main" \(ease\) ran out of memory.*graph.min_degree.*Report'):
        shop.run()
    assert "graph.min_degree" in shop.start().report_file.read().decode()


def test_ease_stops_before_the_kernel_would_kill_it(monkeypatch):
    monkeypatch.setattr("graphmill.models.recommenders.ease.usable_memory", lambda: 2000)
    with pytest.raises(InputError, match="at least 5 kB of memory for 20 items, and this host has 2 kB"):
        Ease(algorithm="ease").fitter(SimpleNamespace(shape=(40, 20)), 0)


@pytest.mark.slow
def test_any_step_ends_with_the_fix_from_the_command_and_from_a_task(shop):
    run = shop.run("train")
    program = (
        "import runpy, sys, numpy, graphmill.export.shard as shard;"
        f"shard.export_shard = lambda *_: numpy.empty({HUGE}, 'uint8');"
        "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    )
    for arguments in (
        ["graphmill", "run", shop.config_file, "--date", DATE],
        ["graphmill.task", run.folder.url, "export"],
    ):
        done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert (done.returncode, "Traceback" in said) == (1, False)
        assert re.search(r"error: .* ran out of memory.*\nUse a host with more memory", said)


@pytest.mark.parametrize(
    ("short_of", "left", "message"),
    [
        ("usable_memory", 10**8, r"MB of memory, and there are 100.0 MB.\nDrop"),
        ("free_disk", 1000, "disk in the workdir"),
    ],
)
def test_a_recommender_that_cannot_fit_stops_the_run_before_any_fit(shop, monkeypatch, short_of, left, message):
    monkeypatch.setattr(f"graphmill.runner.preflight.counts.{short_of}", lambda *_: left)
    with pytest.raises(InputError, match=f'Model "main" needs about .*{message}'):
        shop.run()
    assert not list(shop.home.glob("stages/train-*"))


def test_a_recommenders_memory_follows_the_items_and_its_disk_and_time_follow_the_rows(shop):
    lists = {"for_user": {"from": "user", "to": "item"}}
    config = shop.configure(models={"main": {"algorithm": "blend", "topk": lists}}).start().config

    def needs(users, items):
        size = InputSize({"user": users, "item": items}, {"click": 20 * users}, rows=20 * users)
        return estimate_resources(config, size, Devices(1, None, False, ""))

    base, more_users, more_items = needs(10**6, 10**5), needs(10**7, 10**5), needs(10**6, 10**6)
    assert more_users.train_memory < 1.3 * base.train_memory < more_items.train_memory
    assert more_users.scratch_disk > 9 * base.scratch_disk > 0
    assert 7 * base.seconds < more_users.seconds < 10 * base.seconds
    assert not base.untimed_models
