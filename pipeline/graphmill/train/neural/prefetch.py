"""Making the coming steps' batches on the host's threads, while a GPU trains on this one's."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from graphmill.train.distributed.group import Group

Batch = TypeVar("Batch")

_MAX_THREADS = 8


def count_samplers(group: Group) -> int:
    """A CPU has none to spare: they would take the cores that torch's threads wait for."""
    return min(group.threads, _MAX_THREADS) if group.device.type == "cuda" else 0


def prefetched(sample: Callable[[int], Batch], num_steps: int, group: Group) -> Callable[[int], Batch]:
    """`sample` must depend on the step alone."""
    if not (threads := count_samplers(group)):
        return sample
    pool, coming = ThreadPoolExecutor(threads), dict[int, Future[Batch]]()

    def take(step: int) -> Batch:
        for later in range(step, min(step + threads + 1, num_steps)):
            if later not in coming:
                coming[later] = pool.submit(sample, later)
        return coming.pop(step).result()

    return take
