"""What the skip-gram trainer reads of a model: its settings and its tables. Imports no torch."""

import math
from typing import NamedTuple

from pydantic import Field

from graphmill.config.base import Amount, Repeats
from graphmill.train.algorithm import DistributedAlgorithm

COLUMNS = 16  # floats in a cache line


class Component(NamedTuple):
    """Tables that are trained against each other. A node's embedding is its source rows, side by side."""

    sources: str
    targets: str
    dim: int

    @property
    def width(self) -> int:
        """The columns in memory: whole cache lines. The extra ones stay zero."""
        return math.ceil(self.dim / COLUMNS) * COLUMNS

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys((self.sources, self.targets)))


class SkipGramSettings(DistributedAlgorithm):
    negatives: int = Field(5, ge=1, le=64)  #: Negative samples for each pair.
    learning_rate: Amount = 0.035  #: The first learning rate, which falls linearly to 0.
    weighted: bool = True  #: Follow the edges' weights. With false, every neighbour is equally likely.
    epochs: Repeats = 1  #: Passes over the walks.

    @property
    def context_window(self) -> int | None:
        """None means that a sample is one pair, from its first node to its second."""
        return None

    @property
    def components(self) -> list[Component]:
        return [Component("input", "context", self.dim)]
