"""Histories with a request's items after them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphmill.models.recommenders.added import histories_with_added
from graphmill.models.recommenders.members import session_histories

SESSIONS = st.lists(st.lists(st.integers(0, 7), max_size=6), min_size=3, max_size=3)


def padded(sessions):
    return np.array([[-1] * (12 - len(each)) + each for each in sessions])


@given(SESSIONS, SESSIONS)
def test_adding_items_gives_the_history_that_has_them_all(past, added):
    stored = session_histories(padded([*past, [0]]), 8)
    found = histories_with_added(stored, np.array([2, -1, 0]), padded(added))
    expected = session_histories(padded([past[2] + added[0], added[1], past[0] + added[2], [0]]), 8).of(np.arange(3))
    np.testing.assert_array_equal(found.weights.toarray(), expected.weights.toarray())
    np.testing.assert_array_equal(found[1:], expected[1:])
