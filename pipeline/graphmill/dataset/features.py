"""Side features as one sparse matrix, with a row for each node and a column for each token or dense position."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import scaled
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


class Column(NamedTuple):
    """One column of the config. Its `matrix` has counts or weights of tokens, or else standardized numbers."""

    matrix: sparse.csr_array
    tokens: Array
    is_dense: bool = False
    is_text: bool = False


def load_features(root: Location, parts: list[Part], num_nodes: int, tick: Callable[[], None]) -> Features | None:
    columns = [Features(_unit_rows(each), each.tokens) for each in load_columns(root, parts, num_nodes, tick)]
    if not columns:
        return None
    tokens = np.concatenate([each.tokens for each in columns])
    order = np.argsort(tokens)
    return Features(sparse.hstack([each.matrix for each in columns], "csr", np.float32)[:, order], tokens[order])


def load_columns(root: Location, parts: list[Part], num_nodes: int, tick: Callable[[], None]) -> Iterator[Column]:
    """In the same order every day."""
    by_name: dict[int, list[pa.Table]] = {}
    for part in parts:
        table = read_table(root, part)
        for name in table["name"].unique().to_pylist():
            by_name.setdefault(name, []).append(table.filter(pc.field("name") == name))
        tick()
    for name in sorted(by_name):
        table = pa.concat_tables(by_name.pop(name)).sort_by("row")
        yield (_dense if table["dense"][0].as_py() else _categorical)(table, num_nodes)
        tick()


def tf_idf(column: Column) -> sparse.csr_array:
    """A token counts by how few of the rows have it, and a repeated word by the logarithm of its count."""
    matrix = column.matrix
    num_rows, num_having = np.count_nonzero(np.diff(matrix.indptr)), np.bincount(matrix.indices)
    frequencies = 1 + np.log(matrix.data) if column.is_text else matrix.data
    weights = frequencies * np.log((num_rows + 1) / num_having[matrix.indices])
    return sparse.csr_array((weights, matrix.indices, matrix.indptr), matrix.shape)


def row_lengths(matrix: sparse.csr_array) -> Array:
    lengths: Array = np.sqrt(matrix.power(2).sum(1))
    return lengths


def _unit_rows(column: Column) -> sparse.csr_array:
    if column.is_dense:
        return column.matrix
    matrix = tf_idf(column) if column.is_text else column.matrix
    return scaled(matrix, rows=1 / row_lengths(matrix).clip(1e-100))


def _entries(table: pa.Table, column: str) -> Array:
    entries: Array = pc.list_flatten(table[column]).to_numpy()
    return entries


def _rows(table: pa.Table) -> Array:
    return np.repeat(table["row"].to_numpy(), pc.list_value_length(table["values"]).to_numpy())


def _categorical(table: pa.Table, num_nodes: int) -> Column:
    """The tokens of a node's several rows add up."""
    tokens, columns = np.unique(_entries(table, "tokens"), return_inverse=True)
    values = _entries(table, "values").astype(np.float64)
    matrix = sparse.csr_array((values, (_rows(table), columns)), (num_nodes, len(tokens)))
    matrix.eliminate_zeros()
    return Column(matrix, tokens, is_text=table["text"][0].as_py())


def _dense(table: pa.Table, num_nodes: int) -> Column:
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
    tokens = _entries(table, "tokens")[0] + np.arange(width)
    return Column(sparse.csr_array(entries, (num_nodes, width)), tokens, is_dense=True)
