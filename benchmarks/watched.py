"""`graphmill run`, watched from outside: the time, memory and disk of each stage."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from benchmarks.trial import DATE, Trial
from graphmill.runtime.processes import kill_tree
from graphmill.runtime.usage import repeating

_STAGE_ENDED = re.compile(r"(\w+)(?: main)? +[\d.]+ s")


@dataclass
class Cost:
    seconds: float = 0.0
    memory: int = 0  # of all processes together
    unmapped: int = 0  # of which is not the page cache of mapped files, which the system can take back
    own_memory: int = 0  # of the command's Python process, which is Spark's driver and does the export
    largest_python: int = 0  # of any one Python process, without its mapped files
    largest_resident: int = 0  # the same with them
    disk: int = 0  # on the scratch folder's file system, since the watch began
    scratch: int = 0  # of which in Spark's local folder

    def include(self, other: "Cost") -> None:
        self.seconds += other.seconds
        for name in ("memory", "unmapped", "own_memory", "largest_python", "largest_resident", "disk", "scratch"):
            setattr(self, name, max(getattr(self, name), getattr(other, name)))


class Watchdog:
    """Adds up the runs of one trial. Spark's scratch files go into the trial's folder, so they count."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._used = trial, shutil.disk_usage(trial.folder).used
        self.costs: dict[str, Cost] = defaultdict(Cost)

    def run(self, kill_when: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether the run was killed. That, and the next run's start, count towards `train`."""
        (scratch := self._trial.folder / "scratch").mkdir(exist_ok=True)
        command = self._trial.command("run", f"--date={DATE}")
        environment = {**os.environ, "SPARK_LOCAL_DIRS": str(scratch)}
        current, since, killed = Cost(), time.monotonic(), False

        def sample() -> None:
            nonlocal killed
            with suppress(psutil.Error, FileNotFoundError):
                top = psutil.Process(process.pid)
                sizes = {each: each.memory_info() for each in (top, *top.children(recursive=True))}
                pythons = [size for each, size in sizes.items() if each.name() != "java"]
                cost = Cost(
                    memory=sum(each.rss for each in sizes.values()),
                    unmapped=sum(each.rss - each.shared for each in sizes.values()),
                    own_memory=sizes[top].rss,
                    largest_python=max(each.rss - each.shared for each in pythons),
                    largest_resident=max(each.rss for each in pythons),
                    disk=shutil.disk_usage(scratch).used - self._used,
                )
                current.include(cost)
                current.include(Cost(scratch=sum(file.stat().st_blocks * 512 for file in scratch.rglob("*"))))
            if not killed and kill_when():
                killed = True
                kill_tree(process.pid)

        def end(stage: str) -> None:
            nonlocal current, since
            current.seconds, since = time.monotonic() - since, time.monotonic()
            self.costs[stage].include(current)
            current = Cost()

        with (
            subprocess.Popen(command, env=environment, stdout=sys.stderr, stderr=subprocess.PIPE, text=True) as process,
            repeating(sample, 0.5),
        ):
            for line in process.stderr or ():
                print(line, end="", file=sys.stderr)
                if ended := _STAGE_ENDED.match(line):
                    end(ended[1])
        if process.returncode and not killed:
            raise subprocess.CalledProcessError(process.returncode, command)
        end("train" if killed else "publish")
        return killed
