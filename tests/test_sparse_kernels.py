"""The compiled work on sparse rows gives what the plain form does. Small whole numbers make many ties and zeros."""

import math
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graphmill.dataset.interactions import Interactions
from graphmill.models.recommenders.signals import Signals, fit_signals
from graphmill.ranking.similarity import gram, times_own_transpose
from graphmill.runtime import sparse as sparse_rows
from graphmill.runtime.arrays import split_keys
from graphmill.runtime.products import Columns, Product, score_candidates, strongest_in_rows
from graphmill.runtime.sparse import keep_largest, kernels_for, keys_of
from in_memory import log_from

SEEDS, SIZES, KS = st.integers(0, 10**6), st.integers(0, 12), st.integers(1, 6)


@contextmanager
def compiling(wanted):
    with patch.object(sparse_rows, "MIN_COMPILED_SHAPE", (0, 0) if wanted else (math.inf, math.inf)):
        assert bool(kernels_for((1, 1))) == wanted
        yield


def both_ways(work):
    with compiling(False):
        plain = work()
    with compiling(True):
        return plain, work()


def thin(random, *shape):
    """Some of its stored entries are 0."""
    matrix = sparse.csr_array(random.random(shape) < 0.5, dtype=np.float32)
    matrix.data[:] = random.integers(-2, 4, matrix.nnz)
    return matrix


@given(SEEDS, SIZES, SIZES, KS)
def test_the_largest_entries_are_the_same(seed, rows, columns, k):
    matrix = thin(np.random.default_rng(seed), rows, columns)
    np.testing.assert_array_equal(*both_ways(lambda: keep_largest(matrix, k).toarray()))


@given(SEEDS, SIZES, SIZES, SIZES, KS, st.integers(0, 3))
def test_a_products_strongest_entries_are_those_of_the_dense_one(seed, rows, middle, columns, k, first):
    random = np.random.default_rng(seed)
    left, right = thin(random, rows, middle), thin(random, middle, columns)
    dense = left.toarray() @ right.toarray() * (1 - np.eye(rows, columns, first, np.float32))
    expected = keep_largest(sparse.csr_array(dense), k).toarray()
    for found in both_ways(lambda: strongest_in_rows(left, right, k, first)):
        np.testing.assert_array_equal(found.toarray(), expected)


@given(SEEDS, SIZES, SIZES, SIZES)
def test_dense_products_of_sparse_matrices_are_exact(seed, rows, columns, width):
    random = np.random.default_rng(seed)
    left, right = thin(random, rows, columns), thin(random, rows, width)
    dense = thin(random, columns, width).toarray()
    for found in both_ways(lambda: gram(left, right)):
        np.testing.assert_array_equal(found, left.T.toarray() @ right.toarray())
    for found in both_ways(lambda: times_own_transpose(left, dense, 2)):
        np.testing.assert_array_equal(found, left.T.toarray() @ left.toarray() @ dense)


@given(SEEDS, SIZES, SIZES, KS)
def test_the_candidates_and_their_scores_are_the_same(seed, users, items, k):
    random = np.random.default_rng(seed)
    own, allowed = thin(random, users, items), random.random(items) < 0.7
    columns = Columns.of(np.flatnonzero(random.random(items) < 0.6), items)
    # Any item may win a tie in a dense product, so that has no ties but at 0.
    dense = random.standard_normal((5, len(columns.items)), np.float32)
    left, right, factors = thin(random, users, 5), thin(random, 5, items), random.integers(3, size=items)
    products = [
        Product(left, right, k),
        Product(left, dense, k, columns),
        Product(thin(random, users, 5), right, k, factors=factors),
        *(Product(left, right, exponent=each) for each in (0, 2)),
    ]
    proposed = keys_of(thin(random, users, items))[::3]
    (keys, plain), (compiled_keys, compiled) = both_ways(lambda: score_candidates(products, own, allowed, proposed))
    np.testing.assert_array_equal(keys, compiled_keys)
    for product, expected, found in zip(products, plain, compiled, strict=True):
        for field in range(4 if product.depth else 1):
            np.testing.assert_allclose(found[field], expected[field], rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(plain[0].values, (left.toarray() @ right.toarray())[split_keys(keys)])


def test_a_blend_has_the_same_candidates_and_columns():
    random, count = np.random.default_rng(0), 6000
    users, ones = random.integers(300, size=count), np.ones(count, np.float32)
    items, times = (users + random.geometric(0.03, count)) % 400, np.arange(count)
    log = Interactions(users, items, ones, times, times > 5400, ones, (300, 400))
    plain_arrays, arrays = both_ways(lambda: fit_signals(log_from(log), 0, timed=True))
    for name in ("similar", "trending", "two_steps", "transitions"):
        np.testing.assert_allclose(arrays[name].toarray(), plain_arrays[name].toarray(), rtol=1e-5)
    allowed, signals = random.random(400) < 0.8, Signals(arrays, [])
    plain, compiled = both_ways(lambda: signals.candidates(log.histories, [], allowed, 10))
    np.testing.assert_array_equal((plain.users, plain.items), (compiled.users, compiled.items))
    np.testing.assert_allclose(plain.features, compiled.features, rtol=1e-4, atol=1e-4)
