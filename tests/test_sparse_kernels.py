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
from graphmill.runtime import sparse as sparse_rows
from graphmill.runtime.products import Product
from graphmill.runtime.sparse import keep_largest, kernels_for, largest_in_rows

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


@given(SEEDS, SIZES, SIZES, SIZES, KS, st.sampled_from([bool, np.float32]))
def test_a_product_has_the_same_best_entries_and_sums(seed, rows, middle, columns, k, dtype):
    random = np.random.default_rng(seed)
    left, right, left_out = thin(random, rows, middle), thin(random, middle, columns), thin(random, rows, columns)
    factors = random.integers(3, size=columns).astype(dtype)
    plain, compiled = both_ways(lambda: Product(left, right).summarize(left_out, factors, k))
    np.testing.assert_array_equal(plain.best.toarray(), compiled.best.toarray())
    np.testing.assert_allclose(plain[1:], compiled[1:], rtol=1e-6)


@given(SEEDS, SIZES, SIZES, SIZES, st.integers(0, 2))
def test_a_product_has_the_dense_ones_values_in_given_cells(seed, rows, middle, columns, exponent):
    random = np.random.default_rng(seed)
    left, right, cells = thin(random, rows, middle), thin(random, middle, columns), thin(random, rows, columns)
    raised = sparse.csr_array((right.data**exponent, right.indices, right.indptr), right.shape)
    expected = (left.toarray() @ raised.toarray())[cells.tocoo().coords]
    for found in both_ways(lambda: Product(left, right, exponent).at(cells)):
        np.testing.assert_array_equal(found, expected)


@given(SEEDS, SIZES, SIZES, KS)
def test_dense_rows_give_the_same_values_from_allowed_columns(seed, rows, columns, k):
    random = np.random.default_rng(seed)
    scores, allowed = thin(random, rows, columns).toarray(), random.random(columns) < 0.7
    plain, compiled = both_ways(lambda: largest_in_rows(scores, allowed, k).toarray())
    np.testing.assert_array_equal(np.sort(plain), np.sort(compiled))
    np.testing.assert_array_equal(compiled, np.where((compiled != 0) & allowed, scores, 0))


def test_a_blend_has_the_same_candidates_and_columns():
    random, count = np.random.default_rng(0), 6000
    users, ones = random.integers(300, size=count), np.ones(count, np.float32)
    items, times = (users + random.geometric(0.03, count)) % 400, np.arange(count)
    log = Interactions(users, items, ones, times, times > 5400, ones, (300, 400))
    plain_arrays, arrays = both_ways(lambda: fit_signals(log, 0, timed=True))
    for name in ("similar", "trending", "two_steps", "transitions"):
        np.testing.assert_allclose(arrays[name].toarray(), plain_arrays[name].toarray(), rtol=1e-5)
    allowed, signals = random.random(400) < 0.8, Signals(arrays, [])
    plain, compiled = both_ways(lambda: signals.candidates(log.histories, [], allowed, 10))
    np.testing.assert_array_equal((plain.users, plain.items), (compiled.users, compiled.items))
    np.testing.assert_allclose(plain.features, compiled.features, rtol=1e-4, atol=1e-4)
