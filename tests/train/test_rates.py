import numpy as np
import pytest
import torch

import graphmill
from graphmill.store.tables import read_rows
from graphmill.train.skipgram.cpu_kernel import TILE
from graphmill.train.skipgram.rates import context_share, max_length, rate_factors, start_length
from graphmill.train.skipgram.sweep import interleave


def test_a_rare_row_is_sped_up_and_a_frequent_one_is_left_alone():
    assert rate_factors(np.array([0, 10, 2400, 4800, 10**9]), 0.02).tolist() == [8, 8, 2, 1, 1]


@pytest.mark.parametrize(("learning_rate", "raised"), [(0.001, 0.008), (0.1, 0.2), (0.5, 0.5)])
def test_a_high_learning_rate_leaves_less_room(learning_rate, raised):
    assert learning_rate * rate_factors(np.ones(1000), learning_rate) == pytest.approx(raised)


def test_rows_may_be_longer_in_a_larger_graph_and_with_more_negatives():
    lengths = [
        max_length(count, 128, k) for count, k in ((2, 1), (2, 5), (2000, 5), (2000, 64), (10**6, 5), (2**31, 5))
    ]
    assert lengths == pytest.approx([1.61, 2.05, 2.05, 2.6, 4.73, 5.75], abs=0.01)


@pytest.mark.slow
def test_the_rows_of_a_sparse_graph_stop_growing(project):
    project.write("edges.csv", "".join(f"{node},{(node + 1) % 3000}\n" for node in range(3000)))
    run = project.run(models={"main": {"algorithm": "deepwalk", "dim": 32}})
    stage = run.train("main")
    contexts = read_rows(stage.folder, stage.output.tables, "context", 0, 3000)
    inputs = graphmill.load(project.home).vectors() - stage.output.context_share * contexts
    for table in (inputs, contexts):
        assert np.quantile(np.linalg.norm(table, axis=1), [0.5, 1]) == pytest.approx(max_length(3000, 32, 5), rel=1e-4)


@pytest.mark.parametrize("count", [1, 7, 8, 24, 29])
def test_a_tile_takes_a_pair_from_each_stretch_and_none_is_lost(count):
    pairs = torch.arange(2 * count + 2, dtype=torch.int32).view(-1, 2)[1:]
    mixed, stretch = interleave(pairs), count // TILE
    assert sorted(mixed.tolist()) == pairs.tolist()
    for lane in range(TILE):
        assert mixed[lane : stretch * TILE : TILE].tolist() == pairs[lane * stretch : (lane + 1) * stretch].tolist()


def test_no_row_of_a_tiny_graph_is_sped_up():
    assert rate_factors(np.full(20, 3), 0.035).tolist() == [1] * 20


def test_only_a_graph_with_many_nodes_for_each_dimension_gets_a_long_start():
    lengths = [start_length(count, 128) for count in (1, 12_800, 40_000, 128_000, 10**9)]
    assert lengths == pytest.approx([0, 0, 0.74, 1.5, 1.5], abs=0.01)


def test_a_long_start_comes_with_a_larger_share_of_the_context():
    assert [context_share(count, 128) for count in (1, 12_800, 40_000, 10**9)] == [0.2, 0.2, 0.35, 0.5]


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
