"""Pairs made by torch operations are those of the CPU backend, in the same order."""

import numpy as np
import pytest
import torch
from torch import Tensor

from graphmill.train.skipgram.backend import Routing
from graphmill.train.skipgram.cpu import CpuBackend
from graphmill.train.skipgram.gpu_pairs import make_pairs
from graphmill.train.skipgram.layout import BYTES_PER_PAIR

ON_CARD = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")]
NUM_NODES = 1000


def make_walks(count: int, length: int, window: int | None) -> tuple[Tensor, Tensor | None]:
    """About one walk in ten meets a dead end, some of them at their first node."""
    random = np.random.default_rng(length)
    walks = random.integers(NUM_NODES, size=(count, length), dtype=np.int32)
    walks[np.arange(length) >= random.integers(1, 10 * length, size=(count, 1))] = -1
    reach = torch.tensor(random.integers(1, window + 1, walks.shape, dtype=np.uint8)) if window else None
    return torch.tensor(walks), reach


def make_routing(num_partitions: int, type_stops: list[int]) -> Routing:
    blocks = np.random.default_rng(0).permutation(num_partitions**2).reshape(num_partitions, -1)
    return Routing(torch.tensor(blocks * len(type_stops)).int(), torch.tensor(type_stops).int())


def moved(device: str, walks: Tensor, reach: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor | None, Routing]:
    there = Routing(*(each.to(device) for each in routing))
    return walks.to(device), None if reach is None else reach.to(device), there


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_CARD)])
@pytest.mark.parametrize(
    ("num_partitions", "type_stops"), [(1, [NUM_NODES]), (1, [400, NUM_NODES]), (6, [2, 2, 700, NUM_NODES])]
)
@pytest.mark.parametrize(
    ("count", "length", "window"),
    [(200, 40, 5), (200, 4, 100), (200, 2, 1), (200, 2, None), (1, 2, None), (0, 40, 5)],
)
def test_pairs_equal_the_cpu_backends(
    device: str, num_partitions: int, type_stops: list[int], count: int, length: int, window: int | None
) -> None:
    inputs = (*make_walks(count, length, window), make_routing(num_partitions, type_stops))
    for actual, expected in zip(make_pairs(*moved(device, *inputs)), CpuBackend(1).make_pairs(*inputs), strict=True):
        torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0)
        assert actual.is_contiguous()


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_CARD)])
@pytest.mark.parametrize(("count", "length", "window"), [(20_000, 40, 5), (2_000_000, 2, 1), (4_000_000, 2, None)])
def test_making_pairs_stays_within_the_planned_memory(device: str, count: int, length: int, window: int | None) -> None:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    pairs, _ = make_pairs(*moved(device, *make_walks(count, length, window), make_routing(4, [NUM_NODES])))
    assert torch.cuda.max_memory_allocated() - before <= BYTES_PER_PAIR * len(pairs)
