"""How many threads torch gets on a host that other work is using too.

Its threads spin at a barrier after each operation. While one of them waits for a core, the others burn theirs, and
sharing then costs ten times and not two. Sleeping at the barriers would cost half as much again on an idle host.
"""

import time

import psutil
import torch

_PERIOD_SECONDS = 0.5


class ThreadBudget:
    def __init__(self, most: int, ranks_on_host: int) -> None:
        self._most, self._ranks, process = most, ranks_on_host, psutil.Process()
        self._cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(psutil.cpu_count() or 1)
        self._since, self._by_others = time.monotonic(), self._seconds_by_others()

    def adjust(self) -> None:
        """Take as many threads as other processes have lately left cores."""
        if self._most > 1 and (seconds := time.monotonic() - self._since) > _PERIOD_SECONDS:
            before, self._by_others, self._since = self._by_others, self._seconds_by_others(), time.monotonic()
            free = len(self._cores) - (self._by_others - before) / seconds
            if (threads := max(1, min(self._most, round(free / self._ranks)))) != torch.get_num_threads():
                torch.set_num_threads(threads)

    def _seconds_by_others(self) -> float:
        times = psutil.cpu_times(percpu=True)
        busy = sum(times[core].user + times[core].system for core in self._cores if core < len(times))
        return busy - self._ranks * time.process_time()
