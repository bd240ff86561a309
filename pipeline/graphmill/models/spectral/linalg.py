"""Sparse products on threads, and what is done to tall matrices between them. Nothing here copies a tall matrix."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel, leaf
from graphmill.runtime.gpu.choice import gpu_for
from graphmill.runtime.usage import one_blas_thread, usable_cores
from graphmill.walks.sampling import mix

Result = TypeVar("Result")

_CHUNK_ROWS = 1 << 13
_MAX_CHUNKS = 256


def by_rows(count: int, work: Callable[[slice], Result]) -> list[Result]:
    """Call `work` for each chunk of rows, on threads that take the next when they are free, and so never spin."""
    bounds = np.linspace(0, count, 1 + min(max(min(count, 16), count // _CHUNK_ROWS), _MAX_CHUNKS)).astype(int).tolist()
    with one_blas_thread(), ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, (slice(*each) for each in pairwise(bounds))))


@leaf
def _multiply(offsets: Array, columns: Array, values: Array, right: Array, out: Array, keep: float) -> None:
    width = out.shape[1]
    for row in range(len(out)):
        for place in range(width):
            out[row, place] = out[row, place] * np.float32(keep) if keep else 0
        arc, stop = offsets[row], offsets[row + 1]
        while arc + 4 <= stop:  # four rows at once, so that their loads from memory overlap
            a, b, c, d = columns[arc], columns[arc + 1], columns[arc + 2], columns[arc + 3]
            u, v, w, x = values[arc], values[arc + 1], values[arc + 2], values[arc + 3]
            for place in range(width):
                out[row, place] += u * right[a, place] + v * right[b, place] + w * right[c, place] + x * right[d, place]
            arc += 4
        for rest in range(arc, stop):
            a, u = columns[rest], values[rest]
            for place in range(width):
                out[row, place] += u * right[a, place]


def multiply(matrix: sparse.csr_array, right: Array, out: Array, keep: float = 0.0) -> Array:
    """Set `out` to `matrix @ right + keep * out`, and return it. It must be another array than `right`."""
    offsets, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False).view(np.uint32)

    def work(rows: slice) -> None:
        _multiply(offsets[rows.start : rows.stop + 1], columns, matrix.data, right, out[rows], float(keep))

    by_rows(len(out), work)
    return out


@kernel
def _fill_signs(keys: Array, out: Array) -> None:
    for row in range(len(out)):
        for first in range(0, out.shape[1], 64):
            bits = mix(keys[row], first)
            for place in range(min(64, out.shape[1] - first)):
                out[row, first + place] = np.float32(bits >> np.uint64(place) & np.uint64(1)) * 2 - 1


def random_signs(keys: Array, width: int) -> Array:
    """A row of 1 and -1 for each key. It depends on that key alone."""
    out = np.empty((len(keys), width), np.float32)
    by_rows(len(out), lambda rows: _fill_signs(keys[rows], out[rows]))
    return out


def compile_kernels() -> None:
    one = random_signs(np.ones(1, np.uint64), 1)
    multiply(sparse.csr_array((1, 1), dtype=np.float32), one, one.copy())
    normalize_rows(one)


@leaf
def _normalize(matrix: Array) -> None:
    for row in range(len(matrix)):
        square = np.float32(0)
        for place in range(matrix.shape[1]):
            square += matrix[row, place] * matrix[row, place]
        factor = np.float32(1 / np.sqrt(max(float(square), 1e-30)))
        for place in range(matrix.shape[1]):
            matrix[row, place] *= factor


def normalize_rows(matrix: Array) -> Array:
    by_rows(len(matrix), lambda rows: _normalize(matrix[rows]))
    return matrix


def add_normalized(total: Array, matrix: Array, weight: float) -> None:
    def work(rows: slice) -> None:
        _normalize(chunk := matrix[rows].copy())
        chunk *= weight
        total[rows] += chunk

    by_rows(len(total), work)


def turn(matrix: Array, small: Array) -> Array:
    """Set `matrix` to `matrix @ small`."""
    small = small.astype(np.float32)
    by_rows(len(matrix), lambda rows: np.copyto(matrix[rows], matrix[rows] @ small))
    return matrix


def gram(matrix: Array) -> Array:
    return np.asarray(sum(by_rows(len(matrix), lambda rows: (matrix[rows].T @ matrix[rows]).astype(np.float64))))


# The operations that `GpuAlgebra` has too.
ON_HOST = SimpleNamespace(
    put=np.asarray,
    put_sparse=sparse.csr_array,
    get=np.asarray,
    zeros_like=lambda matrix: np.zeros(matrix.shape, np.float32),  # whose pages are not touched until they are used
    multiply=multiply,
    normalize_rows=normalize_rows,
    add_normalized=add_normalized,
    turn=turn,
    gram=gram,
)


def choose_algebra(adjacency: sparse.csr_array, dim: int) -> Any:
    """A GPU's, if it can hold three tall matrices and two sparse ones."""
    count = adjacency.shape[0]
    if gpu := gpu_for(count * dim, 3 * 4 * count * dim + 2 * 16 * (adjacency.nnz + count)):
        from graphmill.runtime.gpu.linalg import GpuAlgebra

        return GpuAlgebra(gpu.device)
    return ON_HOST


def principal_axes(on: Any, matrix: Any, exponent: float) -> Any:
    """Set `matrix`, which is U S V', to U S^exponent, largest first. It goes through the small Gram matrix."""
    products = on.gram(matrix)
    with one_blas_thread():
        squares, axes = (each[..., ::-1] for each in np.linalg.eigh(products))
    real = squares > 1e-6 * squares[0]  # the rest is rounding, as when there are fewer nodes than columns
    return on.turn(matrix, axes * np.power(squares, (exponent - 1) / 2, out=np.zeros_like(squares), where=real))
