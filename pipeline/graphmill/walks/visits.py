"""Counting how often walks meet each row."""

from graphmill.runtime.arrays import Array
from graphmill.runtime.compiler import kernel


@kernel
def count_rows(walks: Array, counts: Array) -> None:
    """`counts` has one column for all steps, or one for each of two."""
    stride = counts.shape[1] - 1
    for walk in range(len(walks)):
        if walks[walk, 1] >= 0:  # a walk of one node makes no pair
            for step in range(walks.shape[1]):
                row = walks[walk, step]
                if row >= 0:
                    counts[row, step * stride] += 1
