"""A list's `where`, `max_per` and `same`, as arrays by node index."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.config.topk import TopK
from graphmill.runtime.arrays import Array
from graphmill.store.parts import indices_in, read_table
from graphmill.store.run import Run


class Rules(NamedTuple):
    """A value is numbered from 0. A node without one has -1: no cap counts it, and it is the same as no other."""

    allowed: Array | None  # of the targets
    caps: list[tuple[Array, int]]  # the targets' values, and how many of a list may share one
    groups: tuple[Array, Array] | None  # the sources' and the targets' values in all columns of `same`

    def groups_of(self, sources: Array) -> tuple[Array, Array] | None:
        return (self.groups[0][sources], self.groups[1]) if self.groups else None

    def allows(self, targets: Array) -> Array:
        return np.ones(targets.shape, bool) if self.allowed is None else self.allowed[targets]


def read_rules(run: Run, settings: TopK) -> Rules:
    return make_rules(settings, lambda kind: read_table(run.catalogue.folder, run.catalogue.output.tables[kind]))


def make_rules(settings: TopK, read_catalogue: Callable[[str], pa.Table]) -> Rules:
    """`read_catalogue` gives a type's columns, with a row for each node."""
    table = cache(read_catalogue)

    def cells(kind: str, column: str) -> pa.Array:
        return table(kind)[f"column {column}"].combine_chunks()

    met = [indices_in(cells(settings.to, column), pa.array(values)) >= 0 for column, values in settings.where.items()]
    caps = [(_numbered(cells(settings.to, column)), limit) for column, limit in settings.max_per.items()]
    groups = None
    if settings.same:
        both = [
            _numbered(pa.concat_arrays([cells(settings.from_, each), cells(settings.to, each)]))
            for each in settings.same
        ]
        numbers = np.where(np.min(both, 0) < 0, -1, np.unique(both, axis=1, return_inverse=True)[1])
        groups = numbers[: len(table(settings.from_))], numbers[len(table(settings.from_)) :]
    return Rules(np.all(met, 0) if met else None, caps, groups)


def _numbered(values: pa.Array) -> Array:
    numbers: Array = pc.dictionary_encode(values).indices.fill_null(-1).to_numpy()
    return numbers
