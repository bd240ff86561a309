"""The items' features as vectors, whose dot product says how alike two items are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.dataset.features import Column, row_lengths, tf_idf
from graphmill.ranking.similarity import power
from graphmill.runtime.arrays import Array
from graphmill.runtime.sparse import keep_largest, rows_of, scaled, with_data

MAX_TOKENS = 64  # of an item in one column. Its rarest are kept
MAX_WIDTH = 64  # of a dense column. A wider one is cut to its principal components
_USERS_AT_ONCE = 16


class Vectors(NamedTuple):
    """A row for each item, in a sparse and a dense part. No row is longer than 1."""

    tokens: sparse.csr_array
    numbers: Array

    @classmethod
    def of(cls, column: Column) -> "Vectors":
        num_items = column.matrix.shape[0]
        if column.is_dense:
            return cls(sparse.csr_array((num_items, 0), dtype=np.float32), _directions(column.matrix))
        return cls(_token_weights(column), np.empty((num_items, 0), np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Vectors"], weights: Array) -> "Vectors":
        """Their dot products are the weighted sums of those of the parts."""
        factors = [(part, np.float32(weight**0.5)) for part, weight in zip(parts, weights, strict=True) if weight]
        tokens = sparse.hstack([part.tokens * factor for part, factor in factors], "csr")
        return cls(tokens, np.hstack([part.numbers * factor for part, factor in factors]))

    def at(self, items: Array) -> "Vectors":
        return Vectors(self.tokens[items], self.numbers[items])

    def with_all(self, others: "Vectors") -> Array:
        """The dot product of each row with each of the others."""
        # Only the others' tokens are numbered, so that the cost does not grow with the vocabulary.
        shared, places = np.unique(others.tokens.indices, return_inverse=True)
        by_token = sparse.csc_array(
            (others.tokens.data, places, others.tokens.indptr), (len(shared) + 1, len(others.numbers))
        )
        places = np.searchsorted(shared, self.tokens.indices)
        places[np.append(shared, -1)[places] != self.tokens.indices] = len(shared)
        own = sparse.csr_array((self.tokens.data, places, self.tokens.indptr), (len(self.numbers), len(shared) + 1))
        products: Array = (own @ by_token).toarray()
        return products + self.numbers @ others.numbers.T if self.numbers.size else products

    def between(self, first: Array, second: Array) -> Array:
        """The dot product of each pair of items."""
        of_tokens = self.tokens[first].multiply(self.tokens[second]).sum(1)
        products: Array = of_tokens + np.vecdot(self.numbers[first], self.numbers[second])
        return products

    def with_histories(self, spans: Sequence[sparse.csr_array], users: Array, items: Array) -> Array:
        """For each span of the histories, and each pair: the item's product with the direction of the span's sum.

        The pairs' users ascend.
        """
        sums = [Vectors(span @ self.tokens, span @ self.numbers) for span in spans]
        products = np.zeros((len(spans), len(users)), np.float32)
        places = np.zeros(self.tokens.shape[1], np.int32)  # of each token in `table`
        for first in range(0, spans[0].shape[0], _USERS_AT_ONCE):
            # A few users' sums are laid out densely, over the tokens that any of them has. Column 0 is for the rest.
            own = [each.tokens[first : first + _USERS_AT_ONCE] for each in sums]
            tokens = np.unique(np.concatenate([each.indices for each in own]))
            places[tokens], width = 1 + np.arange(len(tokens)), 1 + len(tokens)
            table = np.zeros((_USERS_AT_ONCE * width, len(spans)), np.float32)
            for span, each in enumerate(own):
                table[rows_of(each) * width + places[each.indices], span] = each.data

            pairs = slice(*np.searchsorted(users, [first, first + _USERS_AT_ONCE]))
            rows, numbers = self.at(items[pairs])
            cells = ((users[pairs] - first) * width).repeat(np.diff(rows.indptr)) + places[rows.indices]
            by_cell = sparse.csr_array((rows.data, cells, rows.indptr), (len(numbers), len(table)))
            products[:, pairs] = (by_cell @ table).T
            if numbers.size:
                products[:, pairs] += [np.vecdot(numbers, each.numbers[users[pairs]]) for each in sums]
            places[tokens] = 0
        cosines: Array = products * [power(each.squared_lengths(), -0.5)[users] for each in sums]
        return cosines

    def squared_lengths(self) -> Array:
        squares: Array = self.tokens.power(2).sum(1) + np.vecdot(self.numbers, self.numbers)
        return squares


def _token_weights(column: Column) -> sparse.csr_array:
    """TF-IDF of the tokens that several items have.

    A row that is shorter than usual is not stretched, so to share only a common brand or word counts for little.
    """
    matrix = tf_idf(column)
    matrix = matrix[:, np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1]
    lengths = row_lengths(matrix)
    usual = np.median(lengths[lengths > 0]) if matrix.nnz else 1
    matrix = scaled(matrix, rows=1 / np.maximum(lengths, usual))
    strongest = keep_largest(abs(matrix), MAX_TOKENS)
    return matrix.multiply(with_data(strongest, np.ones(strongest.nnz))).tocsr()


def _directions(matrix: sparse.csr_array) -> Array:
    """Unit vectors, and zeros for the items that lack the column."""
    from scipy.stats import rankdata

    present = np.flatnonzero(np.diff(matrix.indptr))
    values = matrix[present].toarray()
    if values.shape[1] == 1:
        # A lone number, such as a price, becomes an angle by its rank. The lowest and the highest are opposite.
        angles = np.pi * rankdata(values[:, 0]) / len(values)
        values = np.column_stack([np.cos(angles), np.sin(angles)]) * values.any()
    elif values.shape[1] > MAX_WIDTH:
        _, components = np.linalg.eigh(values.T @ values)
        values = values @ components[:, -MAX_WIDTH:]
    directions = np.zeros((matrix.shape[0], values.shape[1]), np.float32)
    directions[present] = values * power(np.vecdot(values, values), -0.5)[:, None]
    return directions
