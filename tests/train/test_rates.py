import numpy as np
import pytest

import graphmill
from graphmill.train.skipgram.rates import context_factor, rate_factors, start_length


def test_a_rare_row_is_sped_up_and_a_frequent_one_is_left_alone():
    assert rate_factors(np.array([0, 10, 1200, 2400, 10**9]), 0.035).tolist() == [5, 5, 2, 1, 1]


@pytest.mark.parametrize(("learning_rate", "raised"), [(0.001, 0.005), (0.1, 0.2), (0.5, 0.5)])
def test_a_high_learning_rate_leaves_less_room(learning_rate, raised):
    assert learning_rate * rate_factors(np.ones(1000), learning_rate) == pytest.approx(raised)


def test_the_context_is_slowed_only_at_rates_that_are_high_enough_to_be_noisy():
    rates = [0.001, 0.01, 0.025, 0.035, 0.1]
    assert [each * context_factor(each) for each in rates] == pytest.approx([0.001, 0.01, 0.014, 0.014, 0.04])


def test_no_row_of_a_tiny_graph_is_sped_up():
    assert rate_factors(np.full(20, 3), 0.035).tolist() == [1] * 20


def test_only_a_graph_with_many_nodes_for_each_dimension_gets_a_long_start():
    lengths = [start_length(count, 128) for count in (1, 12_800, 40_000, 128_000, 10**9)]
    assert lengths == pytest.approx([0, 0, 0.74, 1.5, 1.5], abs=0.01)


@pytest.mark.slow
def test_a_warm_start_takes_the_context_out_of_the_embedding_before_it_adds_it_again(project):
    project.write("edges.csv", "".join(f"{node},{(7 * node + 1) % 4000}\n" for node in range(4000)))
    model = {"algorithm": "deepwalk", "dim": 4, "walks_per_node": 1, "warm_start": True}
    project.run(date="2026-03-04", models={"main": model})
    before = graphmill.load(project.home)
    run = project.run(models={"main": model | {"learning_rate": 1e-9}}, evaluate={"holdout": "link"})
    assert run.final.train("main").output.context_share == 0.5
    after = graphmill.load(project.home).vectors(ids=before.ids())
    assert after == pytest.approx(before.vectors(), abs=1e-3)
