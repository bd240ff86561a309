"""The spectral models' operations on tall matrices, on a GPU. `spectral.linalg` says what each does."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphmill.runtime.arrays import Array
from graphmill.runtime.gpu.device import Gpu, SparseRows

_CHUNK_VALUES = 1 << 25
_SHORTEST = 1e-15


def _chunks(matrix: Tensor) -> list[slice]:
    step = max(1, _CHUNK_VALUES // matrix.shape[1])
    return [slice(start, start + step) for start in range(0, len(matrix), step)]


class GpuAlgebra(Gpu):
    def zeros_like(self, matrix: Tensor) -> Tensor:
        return torch.zeros_like(matrix)

    def multiply(self, matrix: SparseRows, right: Tensor, out: Tensor, keep: float = 0.0) -> Tensor:
        for rows in _chunks(out):
            out[rows] = matrix.times(right, rows).add_(out[rows], alpha=keep)
        return out

    def normalize_rows(self, matrix: Tensor) -> Tensor:
        return functional.normalize(matrix, eps=_SHORTEST, out=matrix)

    def add_normalized(self, total: Tensor, matrix: Tensor, weight: float) -> None:
        for rows in _chunks(total):
            total[rows].add_(functional.normalize(matrix[rows], eps=_SHORTEST), alpha=weight)

    def gram(self, matrix: Tensor) -> Array:
        return np.asarray(sum(self.get(matrix[rows].double().T @ matrix[rows].double()) for rows in _chunks(matrix)))

    def turn(self, matrix: Tensor, small: Array) -> Tensor:
        factor = self.put(small.astype(np.float32))
        for rows in _chunks(matrix):
            matrix[rows] = matrix[rows] @ factor
        return matrix
