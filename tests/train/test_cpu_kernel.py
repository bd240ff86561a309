import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

from graphmill.train.skipgram.backend import Rates, Routing
from graphmill.train.skipgram.cpu import CpuBackend
from graphmill.train.skipgram.cpu_kernel import TILE, draw_negatives, train_pairs
from train.reference import train_tile


def assert_matches_reference(sources, targets, pairs, negatives, rate=0.001):
    before = sources.copy(), targets.copy()
    theirs = [torch.tensor(sources)]
    theirs.append(theirs[0] if targets is sources else torch.tensor(targets))
    factors = np.random.default_rng(1).uniform(0.2, 1.5, (2, len(sources))).astype(np.float32)
    rates = Rates(rate, *torch.tensor(factors))
    tiles = zip(torch.tensor(pairs).split(TILE), torch.tensor(negatives), strict=True)
    losses = [float(train_tile(*theirs, tile, shared, rates)) for tile, shared in tiles]
    assert train_pairs((sources, targets), factors, pairs, negatives, rate) == pytest.approx(
        (losses[0], min(TILE, len(pairs))), rel=1e-4
    )
    for start, ours, expected in zip(before, (sources, targets), theirs, strict=True):
        change = expected.numpy() - start
        assert np.abs(ours - start - change).max() < 0.02 * np.abs(change).max() + 3e-7


@pytest.mark.parametrize(("width", "num_negatives"), [(16, 5), (48, 1), (112, 7), (128, 5)])
@pytest.mark.parametrize("num_pairs", [1, 8, 29])
@pytest.mark.parametrize("scale", [0.1, 3])
def test_the_kernel_matches_the_reference(width, num_pairs, num_negatives, scale):
    random = np.random.default_rng(0)
    sources, targets = random.normal(0, scale / width**0.25, (2, 6, width)).astype(np.float32)
    # With six rows, sources, targets and negatives all repeat, and negatives meet their pair's own target.
    pairs = random.integers(6, size=(num_pairs, 2), dtype=np.int32)
    negatives = random.integers(6, size=(-(num_pairs // -TILE), num_negatives), dtype=np.int32)
    assert_matches_reference(sources, targets, pairs, negatives)


def test_a_pair_that_repeats_in_a_tile_does_not_feed_on_its_own_step():
    random = np.random.default_rng(0)
    hub, leaves = random.normal(0, 3, (1, 16)).astype(np.float32), np.zeros((2, 16), np.float32)
    before = hub.copy()
    train_pairs(
        (hub, leaves), np.ones((2, 2), np.float32), np.zeros((TILE, 2), np.int32), np.ones((1, 5), np.int32), 0.05
    )
    assert np.array_equal(hub, before)  # the leaves were zero when the scores were taken
    assert leaves[0] == pytest.approx(TILE * 0.05 * 0.5 * before[0], rel=1e-4)


def test_one_table_can_be_both_source_and_target():
    """The kernel may then read a source that it has just moved as a target, so the two agree to first order."""
    random = np.random.default_rng(0)
    table = random.normal(0, 0.3, (10, 16)).astype(np.float32)
    pairs = random.integers(10, size=(16, 2), dtype=np.int32)
    assert_matches_reference(table, table, pairs, random.integers(10, size=(2, 5), dtype=np.int32))


@pytest.mark.slow
def test_the_kernel_for_a_cpu_with_narrow_registers_matches_too(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "matches_the_reference and 112"]
    done = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_negatives_follow_their_alias_table():
    aliases, drawn = np.array([[2**29, 11], [2**31 - 1, 11]], np.int32), np.empty((20_000, 5), np.int32)
    draw_negatives(aliases, 10, 0, drawn)
    assert set(np.unique(drawn)) == {10, 11}
    assert (drawn == 10).mean() == pytest.approx(1 / 8, abs=0.005)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("edges", [False, True])
@pytest.mark.parametrize("count", [1, 3])
def test_each_pair_lands_in_its_blocks_bucket(threads, edges, count):
    random = np.random.default_rng(1)
    walks = random.integers(20, size=(7, 2 if edges else 9), dtype=np.int32)
    walks[0, 1:] = walks[3, 4:] = -1
    reach = random.integers(1, 4, walks.shape, dtype=np.uint8)
    first_buckets = 2 * random.permutation(count**2).reshape(count, count).astype(np.int32)
    expected = Counter(
        (first_buckets[src % count, dst % count] + (dst >= 12), src // count, dst // count)
        for walk, reaches in zip(walks, reach, strict=True)
        for here, dst in enumerate(walk)
        for there, src in enumerate(walk)
        if min(src, dst) >= 0 and ((there, here) == (0, 1) if edges else 0 < abs(here - there) <= reaches[here])
    )
    routing = Routing(torch.tensor(first_buckets), torch.tensor([12, 20], dtype=torch.int32))
    pairs, counts = CpuBackend(threads).make_pairs(torch.tensor(walks), None if edges else torch.tensor(reach), routing)
    assert Counter(zip(np.repeat(np.arange(2 * count**2), counts), *pairs.numpy().T, strict=True)) == expected
