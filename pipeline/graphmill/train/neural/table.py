"""A table of learnt rows. Every rank has all of it, and a step updates only the rows that it used."""

import torch
from torch import Tensor

from graphmill.train.distributed.group import Group

_DECAY = 0.999
_START_SCALE = 0.06
_CHUNK_ROWS = 1 << 16


class Table:
    """Updates by RMSprop with one second moment for each row, which takes a third of Adam's memory.

    The moments of unused rows decay too. So a rare row moves as far as dense Adam would move it, in one step.
    """

    def __init__(self, num_rows: int, width: int, device: torch.device) -> None:
        self.values = torch.empty((num_rows, width), device=device)
        self.moments = torch.zeros(num_rows, device=device)
        self.used = torch.zeros(num_rows, dtype=torch.bool, device=device)
        self._taken: tuple[Tensor | None, Tensor] | None = None

    def state(self) -> dict[str, Tensor]:
        return {"values": self.values, "moments": self.moments, "used": self.used}

    def initialize(self, key: int) -> None:
        """Drawn on the host, so that all ranks start alike whatever their cards."""
        random = torch.Generator().manual_seed(key)
        for chunk in self.values.split(_CHUNK_ROWS):
            chunk.copy_(torch.empty(chunk.shape).normal_(0, _START_SCALE, generator=random))
        self.moments.zero_()
        self.used.zero_()

    def take(self, rows: Tensor | None) -> Tensor:
        """Some distinct rows, or all. A training step takes from each table once."""
        values = self.values.detach() if rows is None else self.values.index_select(0, rows)
        if torch.is_grad_enabled():
            self._taken = rows, values.requires_grad_()
        return values

    @torch.no_grad()
    def update(self, group: Group, step: int, rate: float, weight_decay: float) -> None:
        assert self._taken
        (rows, values), self._taken = self._taken, None
        gradient = torch.zeros_like(values) if values.grad is None else values.grad
        if rows is None:
            group.sum(gradient)
        elif group.size > 1:
            rows, gradient = _summed(rows, gradient, group)
            values = self.values.index_select(0, rows)
        if weight_decay:
            gradient.add_(values, alpha=weight_decay)
        which = slice(None) if rows is None else rows
        squares = torch.linalg.vector_norm(gradient, dim=1).square_() / gradient.shape[1]
        moments = self.moments.mul_(_DECAY)[which] + (1 - _DECAY) * squares
        self.moments[which], self.used[which] = moments, True
        values.addcdiv_(gradient, (moments / (1 - _DECAY ** (step + 1))).sqrt_().add_(1e-12)[:, None], value=-rate)
        if rows is not None:
            self.values.index_copy_(0, rows, values)


def _summed(rows: Tensor, gradient: Tensor, group: Group) -> tuple[Tensor, Tensor]:
    """All ranks' rows and gradients. Adding them a rank at a time gives the same bits everywhere, on a GPU too."""
    all_rows, gradients = group.gather_rows(rows, gradient)
    union, places = torch.cat(all_rows).unique(return_inverse=True)
    total = gradient.new_zeros(len(union), gradient.shape[1])
    for its_places, its_gradient in zip(places.split([len(each) for each in all_rows]), gradients, strict=True):
        total.index_add_(0, its_places, its_gradient)
    return union, total
