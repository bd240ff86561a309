"""Time and memory of this process and its children, and the cores that they may use."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController, threadpool_limits

CGROUP = Path("/sys/fs/cgroup")

_limits: list[Any] = []
_limiting = threading.Lock()


@dataclass
class Usage:
    seconds: float = 0.0
    peak_memory: int = 0


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` now and then, on a thread, for as long as the block runs."""
    stop = threading.Event()

    def loop() -> None:
        while not stop.wait(seconds):
            action()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def measure_usage() -> Iterator[Usage]:
    """Time the block, and sample the resident memory of the process tree twice a second."""
    usage, started = Usage(), time.monotonic()

    def sample() -> None:
        total, this = 0, psutil.Process()
        for process in (this, *this.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        usage.peak_memory = max(usage.peak_memory, total)

    with repeating(sample, 0.5):
        yield usage
    sample()
    usage.seconds = round(time.monotonic() - started, 2)


def _container_limit(*files: str) -> list[int]:
    """The numbers in some files of the container's cgroup. There are none if it sets no limit."""
    with suppress(OSError, ValueError):  # the other version of cgroups, or "max"
        numbers = [int(word) for name in files for word in (CGROUP / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max") or _container_limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def usable_memory() -> int:
    limits = _container_limit("memory.max") or _container_limit("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def limit_threads() -> None:
    """BLAS, OpenMP and Arrow start a thread for each of the host's cores, whatever the container's quota."""
    if "OMP_NUM_THREADS" not in os.environ and (cores := usable_cores()) < (os.cpu_count() or 1):
        os.environ["OMP_NUM_THREADS"] = str(cores)  # for the libraries that are not loaded yet
        threadpool_limits(cores)


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Around a pool of threads, since BLAS's own would spin on the cores that those need.

    It holds for the process, until the last thread that has asked for it is done.
    """
    with _limiting:
        _limits.append(_thread_pools().limit(limits=1))
    try:
        yield
    finally:
        with _limiting:
            _limits.pop().restore_original_limits()  # the newest, so that the one which found no limit is undone last


@cache
def _thread_pools() -> ThreadpoolController:
    """Those of the libraries that are loaded by the first call, and so NumPy's BLAS. Finding them is slow."""
    return ThreadpoolController()


def format_seconds(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
