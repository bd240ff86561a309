"""Products of a log with itself, as sums over its shards."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from graphmill.dataset.interactions import Evidence
from graphmill.dataset.log import Log
from graphmill.ranking.item_blocks import ItemBlocks
from graphmill.ranking.similarity import MAX_ITEMS_PER_USER, gram, singular_vectors, times_own_transpose
from graphmill.runtime.arrays import Array
from graphmill.runtime.products import strongest_in_rows
from graphmill.runtime.sparse import keep_largest, rows_of
from graphmill.runtime.usage import usable_cores
from graphmill.spark.outputs import Output

# From a shard's evidence and the shared arrays, to matrices with a row for each of its users.
Matrix = Callable[..., sparse.csr_array]
Matrices = Callable[..., tuple[sparse.csr_array, sparse.csr_array]]


def log_neighbors(log: Log, matrices: Matrices, k: int, **shared: Any) -> sparse.csr_array:
    """The `k` largest entries of each row of `left.T @ right`, without the diagonal."""

    def send(shard: Evidence, starts: Array, shares: Array, **arrays: Any) -> dict[str, Any]:
        left, right = (keep_largest(each, MAX_ITEMS_PER_USER) for each in matrices(shard, **arrays))
        users = rows_of(left)
        counts = np.diff(right.indptr)[users] > 0
        entries = left.indices[counts], users[counts], left.data[counts], shard.first_user + users[counts]
        return ItemBlocks(starts, shares).send(*entries) | {"right": right}

    blocks = ItemBlocks.of(log)
    sent = log.map(send, **blocks._asdict(), **shared)
    return blocks.finish(
        log, sent, "right", lambda left, first: strongest_in_rows(left, sent.mapped("right"), k, first)
    )


def log_gram(log: Log, matrices: Matrices, num_columns: int, **shared: Any) -> Array:
    """`left.T @ right`, dense."""
    products: Array = log.total(lambda shard, **arrays: gram(*matrices(shard, **arrays)), 4 * num_columns**2, **shared)
    return products


def log_singular_vectors(log: Log, matrix: Matrix, num_columns: int, rank: int, seed: int, **shared: Any) -> Array:
    """The top right singular vectors. Each power step is one pass over the log."""
    stored = log.map(lambda shard, **arrays: {"matrix": matrix(shard, **arrays)}, **shared)
    threads = usable_cores() if len(stored.parts) == 1 else 1  # one task has all the cores

    def of_shard(part: Output, columns: Array) -> Array:
        return times_own_transpose(part.get("matrix"), columns, threads)

    def multiply(columns: Array) -> Array:
        total: Array = log.workers.total(stored.parts, of_shard, operator.iadd, columns.nbytes, columns=columns)
        return total

    return singular_vectors(multiply, (log.shape[0], num_columns), rank, seed)
