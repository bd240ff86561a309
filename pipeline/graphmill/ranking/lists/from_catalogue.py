"""Making a list's `Rules` from the catalogue."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.config.conditions import Where
from graphmill.config.topk import TopK
from graphmill.dataset.view import Dataset
from graphmill.errors import InputError
from graphmill.ingest.catalogue import rows_meeting
from graphmill.ingest.read.values import Values
from graphmill.ranking.lists.rules import Caps, Rules
from graphmill.runtime.arrays import Array, pair_keys, sorted_distinct
from graphmill.runtime.sparse import entries_of, from_keys, rows_of
from graphmill.store.parts import read_table
from graphmill.store.run import Run

_MAX_MEMBERSHIPS = 100_000_000  # of all nodes in all groups


def read_rules(run: Run, settings: TopK) -> Rules:
    def read(kind: str) -> pa.Table:
        return read_table(run.catalogue.folder, run.catalogue.output.tables[kind])

    return make_rules(Dataset.of(run), settings, read)


def make_rules(dataset: Dataset, settings: TopK, read_catalogue: Callable[[str], pa.Table]) -> Rules:
    """`read_catalogue` gives a type's columns, with a row for each node."""
    table = cache(read_catalogue)

    def meeting(where: Where) -> Array:
        return rows_meeting(table(settings.to), dataset.config.nodes[settings.to], where)

    def values(column: str, *kinds: str) -> sparse.csr_array:
        return _numbered([Values.of(table(kind)[f"column {column}"].combine_chunks()) for kind in kinds])

    allowed = meeting(settings.where) if settings.where else None
    caps = [(values(column, settings.to), limit) for column, limit in settings.max_per.items()]
    factors = [np.where(meeting(each.where), each.by, 1) for each in settings.boost]
    pins = (
        dataset.indices(settings.to, pa.array(list(dict.fromkeys(settings.pin)))) if settings.pin else np.empty(0, int)
    )
    owner_groups = target_groups = None
    if settings.same:
        groups = reduce(_combined, (values(column, settings.from_, settings.to) for column in settings.same))
        owner_groups, target_groups = groups[: dataset.counts[settings.from_]], groups[dataset.counts[settings.from_] :]
    boosts = np.prod(factors, 0).astype(np.float32) if factors else None
    return Rules(allowed, make_caps(caps, allowed), owner_groups, target_groups, boosts, pins[pins >= 0])


def make_caps(columns: list[tuple[sparse.csr_array, int]], allowed: Array | None) -> Caps | None:
    """From each column's values by target, and its limit."""
    if not columns:
        return None
    limits, most = [], []
    for values, limit in columns:
        usable = values if allowed is None else values[allowed]
        limits.append(np.full(values.shape[1], min(limit, values.shape[0])))
        num_without = np.count_nonzero(np.diff(usable.indptr) == 0)
        most.append(num_without + np.minimum(np.bincount(usable.indices, minlength=values.shape[1]), limits[-1]).sum())
    return Caps(sparse.hstack([values for values, _ in columns], "csr"), np.concatenate(limits), int(min(most)))


def _numbered(columns: list[Values]) -> sparse.csr_array:
    """A row for each row of one column after another, and a column for each distinct value."""
    numbers: dict[str, int] = {}
    pairs, first_row = [], 0
    for values in columns:
        keys, places = values.keys()
        of_keys = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        pairs.append(pair_keys(first_row + values.rows, of_keys[places]))
        first_row += values.num_rows
    return from_keys(sorted_distinct(np.concatenate(pairs)), (first_row, max(len(numbers), 1)))


def _combined(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """A column for each pair of values that some row has."""
    if (count := np.diff(first.indptr).astype(np.int64) @ np.diff(second.indptr)) > _MAX_MEMBERSHIPS:
        raise InputError(
            f"same names columns whose values make {count:,} combinations, and the limit is {_MAX_MEMBERSHIPS:,}.\n"
            "Name only one column that has several values in a cell."
        )
    rows = rows_of(first)
    entries, of_second = entries_of(second, rows)
    distinct, numbers = np.unique(pair_keys(first.indices[entries], of_second), return_inverse=True)
    return from_keys(pair_keys(rows[entries], numbers), (first.shape[0], max(len(distinct), 1)))
