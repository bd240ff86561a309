"""Which task takes a walker. A busy shard has several, its lanes, so that a hub's walkers do not queue for one."""

from dataclasses import dataclass

import numpy as np

from graphmill.kernels.sampling import Array

_WALKERS_PER_TASK = 2_000_000


@dataclass(frozen=True)
class Lanes:
    firsts: Array  # [shards + 1]: each shard's first task

    @classmethod
    def share(cls, loads: Array, num_walkers: int, num_cores: int) -> "Lanes":
        """Deal out tasks in proportion to each shard's expected load, and at least one to each."""
        wanted = max(num_cores, num_walkers / _WALKERS_PER_TASK)
        counts = np.maximum(1, np.round(loads / (loads.sum() or 1) * wanted)).astype(np.int64)
        return cls(np.concatenate([[0], counts.cumsum()]))

    @property
    def num_tasks(self) -> int:
        return int(self.firsts[-1])

    def shard_of(self, task: int) -> int:
        return int(np.searchsorted(self.firsts, task, "right")) - 1

    def to_shards(self, shards: Array, places: Array) -> Array:
        tasks: Array = self.firsts[shards] + places % np.diff(self.firsts)[shards]
        return tasks

    def to_rows(self, rows: Array, places: Array) -> Array:
        """A negative row stands for a walker that needs no shard, and any task will do."""
        return np.where(rows < 0, places % self.num_tasks, self.to_shards(rows % (len(self.firsts) - 1), places))
