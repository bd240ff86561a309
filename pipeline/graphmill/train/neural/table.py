"""A table of learnt rows. A step updates only the rows that it used."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from graphmill.runtime.arrays import Array
from graphmill.store.tables import rows_in
from graphmill.train.distributed.group import Group

_DECAY = 0.999
_START_SCALE = 0.06
_CHUNK_ROWS = 1 << 16


class Table:
    """Every rank has all of it. It is updated by RMSprop with one moment for each row, a third of Adam's memory.

    The moments of unused rows decay too. So a rare row moves as far as dense Adam would move it, in one step.
    With `adagrad_from` it is updated by Adagrad, whose moments are a sum for each value that starts at this number.
    """

    def __init__(
        self, num_rows: int, width: int, group: Group, shards: int = 1, adagrad_from: float | None = None
    ) -> None:
        self._adagrad_from, self.start_scale = adagrad_from, _START_SCALE
        self.num_rows, self.shard, self.shards, self._group = num_rows, group.rank % shards, shards, group
        count = len(rows_in(self.shard, shards, 0, num_rows))
        self.values = torch.empty((count, width), device=group.device)
        self.moments = torch.zeros(count if adagrad_from is None else (count, width), device=group.device)
        self.used = torch.zeros(count, dtype=torch.bool, device=group.device)
        self._taken: tuple[Tensor | None, Tensor] | None = None

    def state(self) -> dict[str, Tensor]:
        return {"values": self.values, "moments": self.moments, "used": self.used}

    def own(self, by_row: Array) -> Tensor:
        """From a value for each row to one for each of `values`."""
        return torch.from_numpy(np.ascontiguousarray(by_row[self.shard :: self.shards])).to(self.values.device)

    def overlap(self, start: int, stop: int) -> tuple[Tensor, slice]:
        """Those of `values` that are among the rows `start:stop`, and which of that range they are."""
        mine = rows_in(self.shard, self.shards, start, stop)
        return self.values[mine.start : mine.stop], slice((self.shard - start) % self.shards, None, self.shards)

    def was_used(self) -> Array:
        """For each row of the whole table."""
        return self.used.cpu().numpy()

    def initialize(self, key: int) -> None:
        """Drawn on the host, so that the start is the same whatever the ranks and their cards."""
        random = torch.Generator().manual_seed(key)
        for start in range(0, self.num_rows, _CHUNK_ROWS):
            stop = min(start + _CHUNK_ROWS, self.num_rows)
            values, chosen = self.overlap(start, stop)
            values.copy_(
                torch.empty(stop - start, values.shape[1]).normal_(0, self.start_scale, generator=random)[chosen]
            )
        self.moments.fill_(self._adagrad_from or 0)
        self.used.zero_()

    def take(self, rows: Tensor | None) -> Tensor:
        """Some distinct rows, or all. A training step takes from each table once."""
        values = self.values.detach() if rows is None else self._read(rows)
        if torch.is_grad_enabled():
            self._taken = rows, values.requires_grad_()
        return values

    @torch.no_grad()
    def update(self, step: int, rate: float, weight_decay: float) -> None:
        assert self._taken
        (rows, values), self._taken = self._taken, None
        gradient = torch.zeros_like(values) if values.grad is None else values.grad
        if rows is None:
            self._group.sum(gradient)
        elif self._group.size > 1:
            rows, gradient = _summed(*self._collect(rows, gradient))
            values = self.values.index_select(0, rows)
        if weight_decay:
            gradient.add_(values, alpha=weight_decay)
        which = slice(None) if rows is None else rows
        if self._adagrad_from is None:
            squares = torch.linalg.vector_norm(gradient, dim=1).square_() / gradient.shape[1]
            moments = self.moments.mul_(_DECAY)[which] + (1 - _DECAY) * squares
            sizes = (moments / (1 - _DECAY ** (step + 1))).sqrt_()[:, None]
        else:
            moments = torch.addcmul(self.moments[which], gradient, gradient)
            sizes = moments.sqrt()
        self.moments[which], self.used[which] = moments, True
        values.addcdiv_(gradient, sizes.add_(1e-12), value=-rate)
        if rows is not None:
            self.values.index_copy_(0, rows, values)

    def _read(self, rows: Tensor) -> Tensor:
        return self.values.index_select(0, rows)

    def _collect(self, rows: Tensor, gradient: Tensor) -> Sequence[Sequence[Tensor]]:
        """The places in `values` that each rank has used, and each rank's gradients for them."""
        return self._group.gather_rows(rows, gradient)


class ShardedTable(Table):
    """A rank has the rows `rank`, `rank + size`, and so on. All ranks must take from it together, if only no rows."""

    def __init__(self, num_rows: int, width: int, group: Group, adagrad_from: float | None = None) -> None:
        super().__init__(num_rows, width, group, group.size, adagrad_from)

    def was_used(self) -> Array:
        used = np.zeros(self.num_rows, np.uint8)
        used[self.shard :: self.shards] = super().was_used()
        return self._group.sum_array(used) > 0

    def _read(self, rows: Tensor) -> Tensor:
        order, sent, received, places = self._route = self._ask(rows)
        answers = self._group.all_to_all(self.values.index_select(0, places), received, sent)
        return torch.empty_like(answers).index_copy_(0, order, answers)

    def _collect(self, rows: Tensor, gradient: Tensor) -> Sequence[Sequence[Tensor]]:
        order, sent, received, places = self._route  # of the step's one take
        return places.split(received), self._group.all_to_all(gradient[order], sent, received).split(received)

    def _ask(self, rows: Tensor) -> tuple[Tensor, list[int], list[int], Tensor]:
        """Tell the rows' owners. Returns the order of sending, the counts each way, and the places that were asked."""
        group, ones = self._group, [1] * self.shards
        group.synchronize()  # or the copy below would wait for a lost rank, and look like this one's stall
        owners, order = (rows % self.shards).sort(stable=True)
        counts = owners.bincount(minlength=self.shards).cpu()
        sent, received = counts.tolist(), group.all_to_all(counts, ones, ones).tolist()
        return order, sent, received, group.all_to_all(rows[order] // self.shards, sent, received)


def _summed(all_rows: Sequence[Tensor], gradients: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Adding them a rank at a time gives the same bits everywhere, on a GPU too."""
    union, places = torch.cat(list(all_rows)).unique(return_inverse=True)
    total = gradients[0].new_zeros(len(union), gradients[0].shape[1])
    for its_places, its_gradient in zip(places.split([len(each) for each in all_rows]), gradients, strict=True):
        total.index_add_(0, its_places, its_gradient)
    return union, total
