import numpy as np
import pytest

from graphmill.train.skipgram.rates import rate_factors


def test_a_rare_row_is_sped_up_and_a_frequent_one_is_left_alone():
    assert rate_factors(np.array([0, 10, 1200, 2400, 10**9]), 0.035).tolist() == [5, 5, 2, 1, 1]


@pytest.mark.parametrize(("learning_rate", "raised"), [(0.001, 0.005), (0.1, 0.2), (0.5, 0.5)])
def test_a_high_learning_rate_leaves_less_room(learning_rate, raised):
    assert learning_rate * rate_factors(np.ones(1), learning_rate) == pytest.approx([raised])
