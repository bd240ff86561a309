"""Arrays on a GPU, and what ranking needs done to them. No operation here depends on the order of threads."""

import os
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from graphmill.runtime.arrays import Array

BLOCK_SCORES = 1 << 26
_MAX_BLOCK = 2048  # the host's part of a list's rules grows with the square of this
_SPARE_BYTES = 2 << 30  # for a block of scores, and the masks and sorts beside it


class SparseRows(NamedTuple):
    starts: Tensor  # one more than there are rows
    columns: Tensor
    values: Tensor

    def times(self, right: Tensor, rows: slice = slice(None)) -> Tensor:
        first, stop, _ = rows.indices(len(self.starts) - 1)
        starts = self.starts[first : stop + 1]
        arcs = slice(int(starts[0]), int(starts[-1]))
        return functional.embedding_bag(
            self.columns[arcs], right, starts[:-1] - arcs.start, mode="sum", per_sample_weights=self.values[arcs]
        )


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device, self._kept = device, dict[int, tuple[Array, Tensor]]()

    @classmethod
    def any_of(cls, cards: list[int]) -> Self | None:
        """The tasks of a fan-out spread over the cards by their process IDs."""
        return cls(torch.device("cuda", cards[os.getpid() % len(cards)])) if torch.cuda.is_available() else None

    def has_room(self, num_bytes: int) -> bool:
        try:
            free = torch.cuda.mem_get_info(self.device)[0]
        except RuntimeError:  # the card is too full, or too busy, to take one more process
            return False
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return num_bytes + _SPARE_BYTES <= free + idle

    def release(self) -> None:
        self._kept.clear()
        with suppress(RuntimeError):  # after a fault, every call to the card fails
            torch.cuda.empty_cache()

    def block(self, num_targets: int) -> int:
        """How many queries to score at a time."""
        return min(max(1, BLOCK_SCORES // num_targets), _MAX_BLOCK)

    def put(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def put_sparse(self, matrix: sparse.csr_array) -> SparseRows:
        return SparseRows(
            self.put(matrix.indptr).long(), self.put(matrix.indices).long(), self.put(matrix.data).float()
        )

    def keep(self, array: Array) -> Tensor | None:
        """A copy of an array that never changes, which stays on the card. None if there is no room."""
        if id(array) not in self._kept and self.has_room(2 * array.nbytes):
            self._kept[id(array)] = array, self.put(array)
        return self._kept[id(array)][1] if id(array) in self._kept else None

    def get(self, tensor: Tensor) -> Array:
        return tensor.cpu().numpy()

    def count(self, mask: Tensor) -> Array:
        return self.get(mask.sum(1))

    def largest(self, scores: Tensor, count: int) -> tuple[Array, Array]:
        values, columns = scores.topk(count, sorted=False)
        return self.get(values), self.get(columns)

    def at_least(self, scores: Tensor, floor: float) -> Tensor:
        return scores.nan_to_num_(floor, torch.inf, floor)
