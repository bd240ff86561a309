"""Blocks of scores against one part of the targets, on the CPU or on the task's GPU."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from graphmill.errors import InputError
from graphmill.ranking.scorers import BatchScorer, GpuScorer, Nodes, Scorer
from graphmill.runtime.arrays import Array

if TYPE_CHECKING:
    from graphmill.runtime.gpu.device import Gpu

BLOCK = 256  # queries that a CPU scores at a time


class Host:
    """What a `Gpu` does to dense scores, in numpy."""

    def put(self, array: Array) -> Array:
        return array

    def get(self, array: Array) -> Array:
        return array

    def count(self, mask: Array) -> Array:
        """The true cells of each row."""
        return np.asarray(np.count_nonzero(mask, axis=1))

    def largest(self, scores: Array, count: int) -> tuple[Array, Array]:
        """Each row's highest values and their columns, in any order."""
        columns = np.argpartition(scores, -count, axis=1)[:, -count:]
        return np.take_along_axis(scores, columns, 1), columns

    def at_least(self, scores: Array, floor: float) -> Array:
        """In place. What is not a number gets the floor too."""
        raised: Array = np.fmax(scores, floor, out=scores)
        return raised


HOST = Host()
Device: TypeAlias = "Host | Gpu"


class Blocks(NamedTuple):
    device: Device
    size: int
    score: Callable[[Nodes], Any]  # gives the device's array, which may be changed. The host's may be sparse


def score(scorer: Scorer, queries: Nodes, targets: Nodes) -> Any:
    """A scorer's result as floats that may be changed: an array, or a sparse one by rows."""
    scores = scorer.score(queries, targets)
    if np.shape(scores) != (shape := (len(queries), len(targets))):
        raise InputError(f"{type(scorer).__name__}.score returned the shape {np.shape(scores)}, not {shape}. Fix it.")
    return (
        sparse.csr_array(scores, dtype=np.float32)
        if sparse.issparse(scores)
        else np.require(scores, np.float32, ["W", "O"])
    )


def blocks_of(scorer: Scorer, query_type: str, num_queries: int, targets: Nodes, dense: bool = False) -> Blocks:
    """The blocks are small if the caller makes them `dense`."""
    if _scores_on_gpu(scorer) and (blocks := scorer.blocks_on_gpu(query_type, num_queries, targets)):
        return Blocks(*blocks)
    size = scorer.block_size(query_type, targets.type) if isinstance(scorer, BatchScorer) else BLOCK
    return Blocks(HOST, min(size, BLOCK) if dense else size, lambda queries: score(scorer, queries, targets))


def _scores_on_gpu(scorer: Scorer) -> TypeGuard[GpuScorer]:
    """A subclass that changes `score` alone would otherwise get its parent's scores."""
    defining = (vars(each) for each in type(scorer).__mro__ if "score" in vars(each) or "blocks_on_gpu" in vars(each))
    return "blocks_on_gpu" in next(defining, {})
