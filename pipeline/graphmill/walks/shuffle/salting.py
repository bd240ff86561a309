"""Salting against skew: a busy shard gets several tasks, so that a hub's walkers do not all queue for one."""

from dataclasses import dataclass

import numpy as np

from graphmill.runtime.arrays import Array

_WALKERS_PER_TASK = 2_000_000


@dataclass(frozen=True)
class Salting:
    first_tasks: Array  # [shards + 1]: each shard's first task

    @classmethod
    def for_loads(cls, loads: Array, num_walkers: int, num_cores: int) -> "Salting":
        """Assign tasks in proportion to each shard's expected load, and at least one to each."""
        wanted = max(num_cores, num_walkers / _WALKERS_PER_TASK)
        counts = np.maximum(1, np.round(loads / (loads.sum() or 1) * wanted)).astype(np.int64)
        return cls(np.concatenate([[0], counts.cumsum()]))

    @property
    def num_tasks(self) -> int:
        return int(self.first_tasks[-1])

    def shard_of(self, task: int) -> int:
        return int(np.searchsorted(self.first_tasks, task, "right")) - 1

    def shard_tasks(self, shards: Array, indices: Array) -> Array:
        tasks: Array = self.first_tasks[shards] + indices % np.diff(self.first_tasks)[shards]
        return tasks

    def row_tasks(self, rows: Array, indices: Array) -> Array:
        """A negative row stands for a walker that needs no shard, and any task will do."""
        return np.where(
            rows < 0, indices % self.num_tasks, self.shard_tasks(rows % (len(self.first_tasks) - 1), indices)
        )
