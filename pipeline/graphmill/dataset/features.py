"""Side features as one sparse matrix, with a row for each node and a column for each token or dense position."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.store.location import Location
from graphmill.store.outputs import Part
from graphmill.store.parts import read_table


class Features(NamedTuple):
    """Each column of the config adds about 1 to a row's squared length, whatever its kind or scale."""

    matrix: sparse.csr_array
    tokens: Array  # the hash of each column, ascending

    @property
    def present(self) -> Array:
        """Which nodes have any."""
        present: Array = np.diff(self.matrix.indptr) > 0
        return present


def load_features(root: Location, parts: list[Part], num_nodes: int, tick: Callable[[], None]) -> Features | None:
    by_name: dict[int, list[pa.Table]] = {}
    for part in parts:
        table = read_table(root, part)
        for name in table["name"].unique().to_pylist():
            by_name.setdefault(name, []).append(table.filter(pc.field("name") == name))
        tick()
    columns = []
    for name in sorted(by_name):
        table = pa.concat_tables(by_name.pop(name)).sort_by("row")
        columns.append((_dense if table["dense"][0].as_py() else _categorical)(table, num_nodes))
        tick()
    if not columns:
        return None
    tokens = np.concatenate([each.tokens for each in columns])
    order = np.argsort(tokens)
    return Features(sparse.hstack([each.matrix for each in columns], "csr", np.float32)[:, order], tokens[order])


def _entries(table: pa.Table, column: str) -> Array:
    entries: Array = pc.list_flatten(table[column]).to_numpy()
    return entries


def _rows(table: pa.Table) -> Array:
    return np.repeat(table["row"].to_numpy(), pc.list_value_length(table["values"]).to_numpy())


def _categorical(table: pa.Table, num_nodes: int) -> Features:
    """The tokens of a node's several rows add up."""
    tokens, columns = np.unique(_entries(table, "tokens"), return_inverse=True)
    values = _entries(table, "values").astype(np.float64)
    matrix = sparse.csr_array((values, (_rows(table), columns)), (num_nodes, len(tokens)))
    matrix.eliminate_zeros()
    matrix.data /= np.sqrt(matrix.power(2).sum(1)).repeat(np.diff(matrix.indptr))
    return Features(matrix.astype(np.float32), tokens)


def _dense(table: pa.Table, num_nodes: int) -> Features:
    """A node's several rows are averaged. Each position is standardized, so a missing vector is the mean."""
    rows, starts, counts = np.unique(table["row"].to_numpy(), return_index=True, return_counts=True)
    values = np.add.reduceat(_entries(table, "values").reshape(len(table), -1), starts)
    values /= counts[:, None]
    values -= values.mean(0, np.float64)
    width, deviations = values.shape[1], np.sqrt(np.einsum("nd,nd->d", values, values, dtype=np.float64) / len(rows))
    values /= np.where(deviations > 0, deviations, 1) * np.sqrt(width)
    offsets = width * np.searchsorted(rows, np.arange(num_nodes + 1))
    offsets = offsets.astype(np.int32 if values.size < 2**31 else np.int64)
    entries = values.ravel(), np.tile(np.arange(width, dtype=np.int32), len(rows)), offsets
    return Features(sparse.csr_array(entries, (num_nodes, width)), _entries(table, "tokens")[0] + np.arange(width))
