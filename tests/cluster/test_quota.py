"""A container's limits, as each version of cgroups shows them on a host with 64 cores."""

import os
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from graphmill.runtime import usage
from graphmill.train.neural import threads


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
        ({"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}, 1),
    ],
)
def test_the_quota_limits_the_cores(cgroup, files, cores):
    cgroup(files)
    assert usage.usable_cores() == cores


@pytest.mark.parametrize("file", ["memory.max", "memory/memory.limit_in_bytes"])
def test_the_limit_on_memory_is_read(cgroup, file):
    cgroup({file: 1 << 20})
    assert usage.usable_memory() == 1 << 20


def test_libraries_are_held_to_the_quota(cgroup, monkeypatch):
    cgroup({"cpu.max": "100000 100000"})
    monkeypatch.setattr(os, "environ", {})
    with threadpool_limits(2):
        usage.limit_threads()
        assert {each["num_threads"] for each in threadpool_info()} == {1}
    assert os.environ == {"OMP_NUM_THREADS": "1"}


def test_torch_takes_only_the_cores_that_others_leave(monkeypatch):
    clock, chosen = SimpleNamespace(now=0, busy=0, own=0), []
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.own))
    monkeypatch.setattr(threads, "torch", SimpleNamespace(get_num_threads=lambda: 0, set_num_threads=chosen.append))
    monkeypatch.setattr(threads.psutil.Process, "cpu_affinity", lambda _: range(8))
    monkeypatch.setattr(
        threads.psutil, "cpu_times", lambda percpu: [SimpleNamespace(user=clock.busy / 8, system=0)] * 8
    )
    budget = threads.ThreadBudget(6, 1)
    for busy, own in [(6, 6), (8, 4), (8, 0.2), (1, 1)]:
        clock.now, clock.busy, clock.own = clock.now + 1, clock.busy + busy, clock.own + own
        budget.adjust()
    assert chosen == [6, 4, 1, 6]
