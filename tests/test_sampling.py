import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphmill.walks.sampling import ALIAS_SCALE, fill_alias, shuffled


@given(st.integers(1, 700), st.integers(0, 2**63 - 1))
def test_shuffled_is_a_permutation(count, key):
    assert sorted(shuffled(index, count, key) for index in range(count)) == list(range(count))


@given(st.lists(st.floats(1e-300, 1e290) | st.just(0.0), min_size=1, max_size=40).filter(any))
def test_an_alias_table_gives_each_value_its_share(weights):
    weights, table = np.array(weights), np.empty((len(weights), 2), np.int32)
    fill_alias(weights, np.arange(len(weights), dtype=np.int32), table)
    kept = table[:, 0] / ALIAS_SCALE
    shares = (kept + np.bincount(table[:, 1], 1 - kept, len(weights))) / len(weights)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=1e-8)
